//! Derives from a `SELECT` the statements that give one page of its rows, and their number.

use super::{parameters::locate, tokens::Token};

pub(crate) struct Paging {
    /// Has two more placeholders at its end, for the limit and the offset.
    pub page: String,
    /// Counts through a derived table, whose columns must have different names.
    pub count: String,
    /// Leaves the count in `FOUND_ROWS()`. It takes any columns, but MySQL has deprecated it and it is slower.
    pub calculate: String,
}

impl Paging {
    pub fn of(sql: &str) -> Result<Self, &'static str> {
        const NO_SELECT: &str = "only a valid SELECT can be paged";
        let tokens = locate(sql).ok_or(NO_SELECT)?;
        let first = tokens.iter().map(|(token, _)| *token).find(|token| *token != Token::Symbol(b'('));
        let has_with = first.filter(|first| first.is_any(&["select", "with"])).ok_or(NO_SELECT)?.is("with");
        let (mut depth, mut columns_at, mut end) = (0, None, 0);
        for (index, (token, span)) in tokens.iter().enumerate() {
            let (next, next_span) = tokens.get(index + 1).cloned().unwrap_or((Token::Symbol(b';'), 0..0));
            let is_lock = (token.is("for") && next.is_any(&["update", "share"])) || (token.is("lock") && next.is("in"));
            let is_field = index > 0 && tokens[index - 1].0 == Token::Symbol(b'.');
            match *token {
                Token::Symbol(b'(') => depth += 1,
                Token::Symbol(b')') => depth -= 1,
                Token::Symbol(b';') => break,
                _ if is_field => {}
                _ if depth == 0 && is_lock => break,
                _ if depth == 0 && token.is("limit") => return Err("a statement that is paged must have no LIMIT"),
                _ if token.is("select") && (depth == 0 || !has_with) => {
                    columns_at = columns_at.or(Some(next_span.start))
                }
                _ => {}
            }
            end = span.end;
        }
        let (select, rest) = sql.split_at(end);
        let (head, tail) = columns_at.and_then(|at| select.split_at_checked(at)).ok_or(NO_SELECT)?;
        Ok(Self {
            page: format!("{select} LIMIT ? OFFSET ?{rest}"),
            count: format!("SELECT COUNT(*) FROM ({select}) AS paged"),
            calculate: format!("{head} SQL_CALC_FOUND_ROWS {tail} LIMIT 1"),
        })
    }
}
