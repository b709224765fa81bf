//! The annotated function.

use proc_macro2::{Delimiter, Group, TokenStream};
use quote::quote;
use syn::{
    AttrStyle, Attribute, FnArg, PatType, ReturnType, Signature, Token, Type, Visibility,
    parse::{Parse, ParseStream, Parser},
};

use crate::errors::Errors;

pub struct Function {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    pub signature: Signature,
    /// Left unparsed, so that an editor's completion works while the body is half written.
    pub body: Group,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> syn::Result<Function> {
        let mut attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        let start = input.span();
        let signature = input
            .parse()
            .map_err(|_| syn::Error::new(start, "`#[with_conn]` goes on a function or a method; move it to one"))?;
        if input.peek(Token![;]) {
            return Err(input.error(
                "`#[with_conn]` needs a body; declare the method without `&Conn`, and annotate its implementations",
            ));
        }
        let mut body: Group = input.parse()?;
        let split = |body: ParseStream<'_>| Ok((body.call(Attribute::parse_inner)?, body.parse()?));
        let (inner_attributes, statements) = split.parse2(body.stream())?;
        // A new group loses the spans of its two braces, so make one only when needed.
        if !inner_attributes.is_empty() {
            let span = body.span();
            body = Group::new(Delimiter::Brace, statements);
            body.set_span(span);
            attributes.extend(inner_attributes);
        }
        Ok(Function { attributes, visibility, signature, body })
    }
}

impl Function {
    pub fn validate(&self, errors: &mut Errors) {
        let Signature { asyncness, constness, ident, output, .. } = &self.signature;
        if let Some(keyword) = asyncness {
            errors.add(keyword, "remove `async`: a `#[with_conn]` function suspends its coroutine by itself");
        }
        if let Some(keyword) = constness {
            errors.add(keyword, "remove `const`: a `#[with_conn]` function talks to a database at run time");
        }
        if matches!(output, ReturnType::Default) {
            errors.add(ident, "getting a connection can fail, so return a `Result`, such as `pool::Result<()>`");
        }
    }

    pub fn validate_for_retry(&self, errors: &mut Errors) {
        for input in &self.signature.inputs {
            if let syn::FnArg::Typed(typed) = input
                && let syn::Pat::Ident(syn::PatIdent { mutability: Some(keyword), ident, .. }) = &*typed.pat
            {
                errors.add(
                    keyword,
                    format_args!("a retry would see the changed value: remove `mut`, and copy `{ident}` in the body"),
                );
            }
        }
    }

    /// Removes the connection's parameter from the signature: the one whose type is called `Conn`, or else the
    /// reference that is called `conn`.
    pub fn take_conn(&mut self, errors: &mut Errors) -> Option<PatType> {
        let mut conn = None;
        let has_conn_type = |input: &FnArg| matches!(input, FnArg::Typed(parameter) if is_conn(&parameter.ty));
        let goes_by_name = !self.signature.inputs.iter().any(has_conn_type);
        for input in std::mem::take(&mut self.signature.inputs) {
            match input {
                FnArg::Typed(parameter) if goes_by_name && is_named_conn(&parameter) => conn = Some(parameter),
                FnArg::Typed(parameter) if is_conn(&parameter.ty) && conn.is_none() => conn = Some(parameter),
                FnArg::Typed(ref parameter) if is_conn(&parameter.ty) => {
                    errors.add(parameter, "only one `&Conn` is lent; remove this one, or use `Pool::acquire` for it");
                    self.signature.inputs.push(input);
                }
                _ => self.signature.inputs.push(input),
            }
        }
        match conn.as_ref().map(|conn| ungrouped(&conn.ty)) {
            None => errors.add(&self.signature.ident, "add a parameter for the connection: `conn: &Conn`"),
            Some(Type::Reference(reference))
                if reference.mutability.is_none()
                    && reference.lifetime.as_ref().is_none_or(|name| name.ident == "_") => {}
            Some(ty) => errors.add(ty, "write `&Conn`: the connection is lent for this call, and needs no `mut`"),
        }
        conn
    }

    /// The function with `statements` in place of its body.
    pub fn with_statements(&self, statements: TokenStream) -> TokenStream {
        let Function { attributes, visibility, signature, body } = self;
        let (outer, inner): (Vec<_>, Vec<_>) =
            attributes.iter().partition(|attribute| matches!(attribute.style, AttrStyle::Outer));
        // With the user's braces, lints such as `missing_docs` still take the function for the user's own.
        let mut block = Group::new(Delimiter::Brace, quote!(#(#inner)* #statements));
        block.set_span(body.span());
        quote!(#(#outer)* #visibility #signature #block)
    }
}

/// A type that came through a `macro_rules!` argument is wrapped in an invisible group.
fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        _ => ty,
    }
}

/// The `T` of `&T`.
pub fn referent(ty: &Type) -> &Type {
    match ungrouped(ty) {
        Type::Reference(reference) => &reference.elem,
        ty => ty,
    }
}

fn is_named_conn(parameter: &PatType) -> bool {
    matches!((&*parameter.pat, ungrouped(&parameter.ty)), (syn::Pat::Ident(name), Type::Reference(_)) if name.ident == "conn")
}

fn is_conn(ty: &Type) -> bool {
    match ungrouped(ty) {
        Type::Reference(reference) => is_conn(&reference.elem),
        Type::Path(ty) => ty.path.segments.last().is_some_and(|last| last.ident == "Conn"),
        _ => false,
    }
}
