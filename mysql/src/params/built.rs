//! The text and parameters of a statement that `sea-query` has built.

use sea_query::{EscapeBuilder, MysqlQueryBuilder, QueryBuilder, QueryStatementWriter, Value};

use super::{Argument, IntoParam, Param, Params};
use crate::sql::{Token, locate};

/// Each `IN (?, ?, ?)` becomes one list, so that all lengths share a statement. Each string that the builder wrote into
/// the text with backslashes becomes a parameter, since not every `sql_mode` reads those.
pub(crate) fn from_built(statement: &impl QueryStatementWriter) -> (String, Params) {
    let (text, values) = statement.build(MysqlQueryBuilder);
    let mut values = values.0.into_iter().map(Value::into_param);
    let (mut sql, mut params, mut copied) = (String::with_capacity(text.len()), Vec::new(), 0);
    let tokens = locate(&text).unwrap_or_default();
    for (index, (token, span)) in tokens.iter().enumerate() {
        let written = &text[span.clone()];
        let (param, end) = match token {
            _ if span.start < copied => continue,
            Token::Symbol(b'?') if let Some(length) = list_length(&tokens, index) => {
                (Some(Param::list(values.by_ref().take(length))), tokens[index + 2 * length - 2].1.end)
            }
            Token::Symbol(b'?') => (values.next(), span.end),
            Token::Literal
                if written.contains('\\')
                    && let Some(string) = unquote(written) =>
            {
                (Some(string.into_param()), span.end)
            }
            _ => continue,
        };
        sql.extend([&text[copied..span.start], "?"]);
        params.extend(param);
        copied = end;
    }
    params.extend(values);
    (sql + &text[copied..], params.into())
}

/// How many placeholders from `first` on are all that an `IN (..)` holds.
fn list_length<T>(tokens: &[(Token<'_>, T)], first: usize) -> Option<usize> {
    use Token::Symbol;
    let [.., (keyword, _), (Symbol(b'('), _)] = &tokens[..first] else { return None };
    let pairs = tokens[first..].as_chunks().0;
    let others = pairs.iter().take_while(|pair| matches!(pair, [(Symbol(b'?'), _), (Symbol(b','), _)])).count();
    let is_closed = matches!(pairs.get(others), Some([(Symbol(b'?'), _), (Symbol(b')'), _)]));
    (keyword.is("in") && is_closed).then_some(others + 1)
}

/// Undoes the builder's quoting. Text that it would not have written so is from a custom expression, and is left alone.
fn unquote(literal: &str) -> Option<String> {
    let quoted = literal.strip_prefix('\'')?.strip_suffix('\'')?;
    let string = MysqlQueryBuilder.unescape_string(quoted);
    (MysqlQueryBuilder.escape_string(&string) == quoted).then_some(string)
}

impl IntoParam for Value {
    fn into_param(self) -> Param {
        macro_rules! convert {
            ($($(#[$gate:meta])* $variant:ident $(by $map:expr)?),*) => {
                match self {
                    $($(#[$gate])* Value::$variant(value) => value$(.map($map))?.into_param(),)*
                    other => from_literal(&MysqlQueryBuilder.value_to_string(&other)),
                }
            };
        }
        convert! {
            Bool, TinyInt, SmallInt, Int, BigInt, TinyUnsigned, SmallUnsigned, Unsigned, BigUnsigned,
            Float, Double, String, Char, Bytes, Uuid, Json by |json| *json,
            #[cfg(feature = "rust_decimal")] Decimal,
            #[cfg(feature = "chrono")] ChronoDate,
            #[cfg(feature = "chrono")] ChronoTime,
            #[cfg(feature = "chrono")] ChronoDateTime,
            #[cfg(feature = "chrono")] ChronoDateTimeUtc by |at| at.naive_utc(),
            #[cfg(feature = "chrono")] ChronoDateTimeLocal by |at| at.naive_utc(),
            #[cfg(feature = "chrono")] ChronoDateTimeWithTimeZone by |at| at.naive_utc(),
            #[cfg(feature = "time")] TimeDate,
            #[cfg(feature = "time")] TimeTime,
            #[cfg(feature = "time")] TimeDateTime,
            #[cfg(feature = "time")] TimeDateTimeWithTimeZone by |at| {
                let at = at.to_offset(time::UtcOffset::UTC);
                time::PrimitiveDateTime::new(at.date(), at.time())
            }
        }
    }
}

/// For enums, and the types of those features of `sea-query` that the application has turned on itself.
fn from_literal(literal: &str) -> Param {
    match unquote(literal) {
        Some(string) => string.into_param(),
        None if literal == "NULL" => Param::of(Argument::Null),
        None if literal.parse().is_ok_and(f64::is_finite) => Param::of(Argument::Decimal(literal.into())),
        None => Param(super::param::Kind::Unfit("of a type that MySQL does not have")),
    }
}
