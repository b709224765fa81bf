//! `#[derive(FromRow)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Data, DataStruct, DeriveInput, Field, Fields, Ident, LitStr, ext::IdentExt, parse_quote, spanned::Spanned};

use crate::errors::Errors;

pub fn expand(input: &DeriveInput) -> TokenStream {
    let mut errors = Errors::default();
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("row")) {
        errors.add(attribute, "`#[row(..)]` belongs on a field");
    }
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) => fields.named.iter().collect(),
        _ => {
            errors.add(&input.ident, "`FromRow` needs a struct with named fields; to read by position, use a tuple");
            Vec::new()
        }
    };

    let row = Ident::new("row", Span::mixed_site());
    let mut generics = input.generics.clone();
    let mut columns = Vec::new();
    let mut values = Vec::new();
    for field in fields {
        let Some(column) = errors.check(column(field)) else { continue };
        if columns.contains(&column.value()) {
            errors.add(&column, format!("another field already reads the column `{}`", column.value()));
        }
        columns.push(column.value());
        let Field { ident, ty, .. } = field;
        if input.generics.type_params().next().is_some() {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: ::may_swoole::pool::FromValue));
        }
        values.push(quote_spanned!(Span::call_site().located_at(ty.span())=> #ident: #row.take::<#ty>(#column)?));
    }

    // The implementation is there even after a mistake, so that its users add no errors of their own.
    let body = if errors.is_empty() {
        quote!(::core::result::Result::Ok(Self { #(#values),* }))
    } else {
        quote!(::core::unreachable!())
    };
    let name = &input.ident;
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    quote! {
        #errors
        #[automatically_derived]
        impl #impl_generics ::may_swoole::pool::FromRow for #name #type_generics #where_clause {
            fn from_row(
                mut #row: ::may_swoole::pool::Row,
            ) -> ::core::result::Result<Self, ::may_swoole::pool::RowError> {
                #body
            }
        }
    }
}

fn column(field: &Field) -> syn::Result<LitStr> {
    let mut renamed = None;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("row")) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("rename") {
                return Err(option.error("unknown option; the only one is `rename = \"column\"`"));
            }
            match renamed.replace(option.value()?.parse()?) {
                Some(_) => Err(option.error("`rename` is given twice; remove one")),
                None => Ok(()),
            }
        })?;
    }
    let own_name = field.ident.as_ref().map(|name| LitStr::new(&name.unraw().to_string(), name.span()));
    renamed.or(own_name).ok_or_else(|| syn::Error::new_spanned(field, "the field needs a name"))
}
