//! Derives from a `SELECT` the statements that give one page of its rows, and their number.

use super::{parameters::locate, tokens::Token};

/// The options of a `SELECT` that a derived table must not have.
const OUTERMOST_OPTIONS: &[&str] =
    &["sql_calc_found_rows", "sql_cache", "sql_no_cache", "sql_buffer_result", "high_priority"];

pub(crate) struct Paging {
    /// Has two more placeholders at its end, for the limit and the offset.
    pub page: String,
    /// Counts through a derived table, whose columns must have different names.
    pub count: Option<String>,
    /// Leaves the count in `FOUND_ROWS()`. It takes any columns, but MySQL has deprecated it and it is slower. Only a lone
    /// `SELECT` has this, since MariaDB refuses or miscounts one in parentheses.
    pub calculate: Option<String>,
}

impl Paging {
    pub fn of(sql: &str) -> Result<Self, &'static str> {
        const NO_SELECT: &str = "only a valid SELECT can be paged";
        let tokens = locate(sql).ok_or(NO_SELECT)?;
        let first = tokens.iter().map(|(token, _)| *token).find(|token| *token != Token::Symbol(b'('));
        let has_with = first.filter(|first| first.is_any(&["select", "with"])).ok_or(NO_SELECT)?.is("with");
        let (mut depth, mut columns_at, mut end) = (0, None, 0);
        let (mut is_lone, mut has_option, mut calculates) = (true, false, false);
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
                _ if depth == 0 && (token.is("limit") || (token.is("fetch") && next.is_any(&["first", "next"]))) => {
                    return Err("a statement that is paged must have no LIMIT or FETCH");
                }
                _ if token.is_any(OUTERMOST_OPTIONS) => {
                    has_option = true;
                    calculates |= token.is("sql_calc_found_rows");
                }
                _ if token.is("select") && (depth == 0 || !has_with) => {
                    is_lone &= depth == 0 || columns_at.is_some();
                    columns_at = columns_at.or(Some(next_span.start))
                }
                _ if depth == 0 && token.is_any(&["union", "except", "intersect"]) => is_lone = false,
                _ => {}
            }
            end = span.end;
        }
        let (select, rest) = sql.split_at(end);
        let (head, tail) = columns_at.and_then(|at| select.split_at_checked(at)).ok_or(NO_SELECT)?;
        let option = if calculates { "" } else { "SQL_CALC_FOUND_ROWS" };
        Ok(Self {
            page: format!("{select} LIMIT ? OFFSET ?{rest}"),
            count: (!has_option).then(|| format!("SELECT COUNT(*) FROM ({select}) AS paged")),
            calculate: is_lone.then(|| format!("{head} {option} {tail} LIMIT 1")),
        })
    }
}
