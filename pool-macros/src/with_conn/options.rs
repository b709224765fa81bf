//! The options of the attribute.

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Expr, Ident, Token,
    ext::IdentExt,
    parse::{ParseStream, Parser},
};

use crate::errors::Errors;

const OPTIONS: &str = "`pool = <expression>`, `transaction`, `isolation = <level>`, `read_only` and `retry = <count>`";

#[derive(Default)]
pub struct Options {
    pub pool: Option<Expr>,
    /// Also set by `retry`, since only a transaction is safe to run again.
    pub is_transaction: bool,
    /// A variant of `Isolation`.
    pub isolation: Option<Ident>,
    pub is_read_only: bool,
    pub retries: Option<Expr>,
    given: Vec<Ident>,
}

impl Options {
    pub fn parse(tokens: TokenStream, errors: &mut Errors) -> Options {
        let mut options = Options::default();
        let parse_all = |input: ParseStream<'_>| {
            while !input.is_empty() {
                if errors.check(options.parse_one(input)).is_none() {
                    while !input.is_empty() && !input.peek(Token![,]) {
                        input.parse::<TokenTree>()?;
                    }
                }
                input.parse::<Option<Token![,]>>()?;
            }
            Ok(())
        };
        let parsed = parse_all.parse2(tokens);
        errors.check(parsed);
        options
    }

    fn parse_one(&mut self, input: ParseStream<'_>) -> syn::Result<()> {
        let name = input
            .call(Ident::parse_any)
            .map_err(|error| syn::Error::new(error.span(), format!("expected an option; the options are {OPTIONS}")))?;
        let error = |message| syn::Error::new(name.span(), message);
        if self.given.contains(&name) {
            return Err(error(format!("`{name}` is given twice; remove one")));
        }
        self.given.push(name.clone());
        let value = |example| match input.parse::<Option<Token![=]>>()? {
            Some(_) if !input.is_empty() && !input.peek(Token![,]) => input.parse::<Expr>(),
            _ => Err(error(format!("`{name}` needs a value, as in `{name} = {example}`"))),
        };
        match name.to_string().as_str() {
            "pool" => self.pool = Some(value("self.pool")?),
            "isolation" => self.isolation = Some(isolation(&value("read_committed")?)?),
            "retry" => self.retries = Some(value("3")?),
            "transaction" | "read_only" if input.peek(Token![=]) => {
                return Err(error(format!("`{name}` takes no value; write it alone, or leave it out")));
            }
            "transaction" => {}
            "read_only" => self.is_read_only = true,
            _ => return Err(error(format!("unknown option `{name}`; the options are {OPTIONS}"))),
        }
        self.is_transaction |= name == "transaction" || name == "retry";
        if input.is_empty() || input.peek(Token![,]) {
            Ok(())
        } else {
            Err(input.error("expected `,` between options"))
        }
    }
}

fn isolation(level: &Expr) -> syn::Result<Ident> {
    let name = match level {
        Expr::Group(group) => return isolation(&group.expr),
        Expr::Path(level) => level.path.get_ident(),
        _ => None,
    };
    let variant = match name.map(Ident::to_string).as_deref() {
        Some("read_uncommitted") => "ReadUncommitted",
        Some("read_committed") => "ReadCommitted",
        Some("repeatable_read") => "RepeatableRead",
        Some("serializable") => "Serializable",
        _ => {
            let message = "expected `read_uncommitted`, `read_committed`, `repeatable_read` or `serializable`";
            return Err(syn::Error::new_spanned(level, message));
        }
    };
    Ok(Ident::new(variant, proc_macro2::Span::call_site()))
}
