//! `#[derive(Params)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Data, DataStruct, DeriveInput, Field, Fields, Ident, LitStr, ext::IdentExt, parse_quote, spanned::Spanned};

use crate::errors::Errors;

pub fn expand(input: &DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("param")) {
        errors.add(attribute, "`#[param(..)]` belongs on a field");
    }
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) => fields.named.iter().collect(),
        _ => {
            errors.add(&input.ident, "`Params` needs a struct with named fields; to bind by position, use a tuple");
            Vec::new()
        }
    };

    let given = Ident::new("given", Span::mixed_site());
    let mut generics = input.generics.clone();
    let (mut names, mut pairs) = (Vec::new(), Vec::new());
    for field in fields {
        let Some(name) = errors.check(name(field)).flatten() else { continue };
        if names.contains(&name.value()) {
            errors.add(&name, format!("another field is already the parameter `{}`", name.value()));
        }
        names.push(name.value());
        let Field { ident, ty, .. } = field;
        if input.generics.type_params().next().is_some() {
            let bound = parse_quote!(#ty: ::may_swoole::pool::IntoParam + ::core::clone::Clone);
            generics.make_where_clause().predicates.push(bound);
        }
        pairs.push(quote_spanned! {Span::call_site().located_at(ty.span())=>
            (#name, <#ty as ::may_swoole::pool::IntoParam>::into_param(::core::clone::Clone::clone(&#given.#ident)))
        });
    }

    // The implementations are there even after a mistake, so that their users add no errors of their own.
    let name = &input.ident;
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    quote! {
        #errors
        #[automatically_derived]
        impl #impl_generics ::core::convert::From<&#name #type_generics> for ::may_swoole::pool::Params #where_clause {
            fn from(#given: &#name #type_generics) -> Self {
                Self::named::<&str, ::may_swoole::pool::Param>([#(#pairs),*])
            }
        }

        #[automatically_derived]
        impl #impl_generics ::core::convert::From<#name #type_generics> for ::may_swoole::pool::Params #where_clause {
            fn from(#given: #name #type_generics) -> Self {
                Self::from(&#given)
            }
        }
    }
}

/// `None` for a field that is skipped.
fn name(field: &Field) -> syn::Result<Option<LitStr>> {
    let mut chosen = None;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("param")) {
        attribute.parse_nested_meta(|option| {
            let name = match option.path.get_ident() {
                Some(word) if word == "rename" => Some(option.value()?.parse()?),
                Some(word) if word == "skip" => None,
                _ => return Err(option.error("unknown option; the options are `rename = \"name\"` and `skip`")),
            };
            chosen.replace(name).map_or(Ok(()), |_| Err(option.error("a field takes one option; remove one")))
        })?;
    }
    Ok(chosen.unwrap_or_else(|| field.ident.as_ref().map(|name| LitStr::new(&name.unraw().to_string(), name.span()))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_mistake_gives_one_error_and_still_the_conversions() {
        for (input, cause) in [
            ("struct A(u32);", "named fields"),
            ("#[param(skip)] struct A { a: u8 }", "belongs on a field"),
            (r#"struct A { #[param(name = "b")] a: u8 }"#, "unknown option"),
            (r#"struct A { #[param(skip, rename = "b")] a: u8 }"#, "one option"),
            (r#"struct A { a: u8, #[param(rename = "a")] b: u8 }"#, "already the parameter `a`"),
        ] {
            let output = super::expand(&syn::parse_str(input).unwrap()).to_string();
            let counts = ["compile_error", cause, "fn from"].map(|part| output.matches(part).count());
            assert_eq!(counts, [1, 1, 2], "{output}");
        }
    }
}
