//! `#[with_conn]`: parses, validates, and expands to one call of the pool's closure API.

mod function;
mod options;

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Ident, PatType, ReturnType, Token, TypeImplTrait,
    parse::{ParseStream, Parser},
    spanned::Spanned,
};

use self::{function::Function, options::Options};
use crate::errors::Errors;

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let options = Options::parse(options, &mut errors);
    let Some(mut function) = errors.check(syn::parse2::<Function>(item.clone())) else {
        return quote!(#errors #item);
    };
    function.validate(&mut errors);
    if options.retries.is_some() {
        function.validate_for_retry(&mut errors);
    }
    match function.take_conn(&mut errors) {
        Some(conn) if errors.is_empty() => function.with_statements(call(&function, &conn, &options)),
        // Callers and the body still get the signature that they expect, so that one mistake gives one error.
        conn => {
            function.signature.constness = None;
            let (conn, body) = (conn.iter(), &function.body);
            let stub = function.with_statements(quote!(#(let #conn = ::core::unreachable!();)* #body));
            quote!(#errors #[allow(unused)] #stub)
        }
    }
}

fn call(function: &Function, conn: &PatType, options: &Options) -> TokenStream {
    let scope = Ident::new("scope", Span::mixed_site());
    // The pool reports holders by the line of these calls, and a wrong return type should get the error.
    let ReturnType::Type(_, result) = &function.signature.output else { unreachable!("it was validated") };
    let span = result.span();
    let declared = function::referent(&conn.ty);
    let scope_type = quote_spanned!(declared.span()=> ::may_swoole::pool::generic::Scope::<#declared>);
    let start = match &options.pool {
        Some(pool) => {
            let pool = quote_spanned!(Span::call_site().located_at(pool.span())=> &(#pool));
            quote_spanned!(declared.span()=> #scope_type::on(#pool))
        }
        None => quote_spanned!(declared.span()=> #scope_type::on_default_pool()),
    };
    let transaction = options.is_transaction.then(|| quote!(.transaction()));
    let isolation =
        options.isolation.as_ref().map(|level| quote!(.isolation(::may_swoole::pool::generic::Isolation::#level)));
    let read_only = options.is_read_only.then(|| quote!(.read_only()));

    // With its return type stated, the closure's type errors land in the body.
    let result = infer_opaque_types.parse2(result.to_token_stream()).unwrap_or_else(syn::Error::into_compile_error);
    let body = &function.body;
    let closure = quote!(|#conn| -> #result #body);
    let returned = quote_spanned!(span=> <#result as ::may_swoole::pool::generic::Returned<_>>);
    let run = match &options.retries {
        Some(retries) => quote_spanned!(span=> #returned::run_with_retry(#scope, #retries, #closure)),
        None => quote_spanned!(span=> #returned::run(#scope, #closure)),
    };
    // A statement of its own ends whatever the pool's expression borrows or locks before the body runs.
    quote! {
        let #scope = #start #transaction #isolation #read_only;
        #run
    }
}

/// Replaces each `impl Trait`, which a closure may not return, by `_`.
fn infer_opaque_types(input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut output = TokenStream::new();
    while !input.is_empty() {
        if input.peek(Token![impl]) {
            let span = input.parse::<TypeImplTrait>()?.span();
            output.extend(quote_spanned!(span=> _));
            continue;
        }
        match input.parse()? {
            TokenTree::Group(group) if group.delimiter() != Delimiter::Brace => {
                let mut replaced = Group::new(group.delimiter(), infer_opaque_types.parse2(group.stream())?);
                replaced.set_span(group.span());
                replaced.to_tokens(&mut output);
            }
            token => token.to_tokens(&mut output),
        }
    }
    Ok(output)
}
