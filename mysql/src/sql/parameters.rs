//! Finds a statement's placeholders, and turns PDO's `:name` into the server's `?`.

use std::{collections::HashMap, ops::Range};

use super::tokens::{Escapes, Token, Tokens, readings};

/// A token, and where it is in the text.
pub(crate) type Located<'a> = (Token<'a>, Range<usize>);

/// What is around a placeholder.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    /// Alone in `IN (?)`.
    List {
        /// All of `column IN (?)`, where that is a condition of its own.
        column_test: Option<Range<usize>>,
    },
    /// A whole value of `VALUES (?, ?)` or of `column = ?`.
    Value,
    Operand,
}

pub(crate) struct Placeholder {
    /// The offset of its `?`.
    pub at: usize,
    pub place: Place,
    /// It is a whole item of an `IN (..)`, alone or among others.
    is_item: bool,
}

#[derive(Default)]
pub(crate) struct Placeholders {
    all: Vec<Placeholder>,
    /// The placeholders of each name, which has no colon.
    by_name: HashMap<String, Vec<usize>>,
    /// The settings under which a server might see other placeholders than these.
    misread_under: Vec<Escapes>,
    is_misread_in_double_bytes: bool,
    /// Where the last token ends, leaving out semicolons. `None` if it cannot be cut off there.
    pub end: Option<usize>,
    /// A placeholder is a whole key of `ORDER BY`, `GROUP BY` or `PARTITION BY`.
    pub has_sort_key: bool,
}

impl Placeholders {
    /// Also returns the text with a `?` for each `:name`.
    pub fn find(text: &str) -> Result<(String, Self), String> {
        let (sql, by_name) = number_names(text)?;
        let tokens = locate(&sql).unwrap_or_default();
        let all = places(&tokens);
        let agrees = |mut reading: Tokens<'_>| {
            let mut expected = all.iter().map(|placeholder| placeholder.at + 1);
            while let Some(token) = reading.next() {
                let is_other = token == Token::Symbol(b'?') && expected.next() != Some(reading.position());
                if is_other || matches!(token, Token::Invalid | Token::Ambiguous) {
                    return false;
                }
            }
            expected.next().is_none()
        };
        let misreadings = readings(&sql).filter(|reading| !agrees(reading.clone()));
        let misread_under = match misreadings.map(|reading| reading.escapes()).collect::<Vec<_>>() {
            // Text without a backslash has one reading for all modes.
            misread if !misread.is_empty() && !sql.contains('\\') => Escapes::ALL.into(),
            misread => misread,
        };
        let is_misread_in_double_bytes =
            sql.as_bytes().array_windows().any(|pair| matches!(pair, [0x80..=0xFF, b'\\' | b'`']));
        let last = tokens.iter().rfind(|(token, _)| *token != Token::Symbol(b';'));
        let end = last.map(|(_, span)| span.end).filter(|&end| locate(&sql[..end]).is_some());
        let has_sort_key = has_sort_key(&tokens);
        Ok((sql, Self { all, by_name, misread_under, is_misread_in_double_bytes, end, has_sort_key }))
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Placeholder> {
        self.all.iter()
    }

    pub fn place(&self, index: usize) -> Option<&Place> {
        self.all.get(index).map(|placeholder| &placeholder.place)
    }

    pub fn is_item(&self, index: usize) -> bool {
        self.all.get(index).is_some_and(|placeholder| placeholder.is_item)
    }

    pub fn name(&self, index: usize) -> Option<&str> {
        self.by_name.iter().find(|(_, indexes)| indexes.contains(&index)).map(|(name, _)| name.as_str())
    }

    pub fn indexes_of(&self, name: &str) -> &[usize] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether every server with these settings sees just these placeholders. A literal must go nowhere else: inside
    /// quotes or a comment, its text could end them.
    pub fn holds_under(&self, escapes: Escapes, is_double_byte: bool) -> bool {
        !self.misread_under.contains(&escapes) && !(is_double_byte && self.is_misread_in_double_bytes)
    }

    pub fn always_holds(&self) -> bool {
        self.misread_under.is_empty() && !self.is_misread_in_double_bytes
    }
}

/// The tokens of the first reading under which `sql` is valid, if there is one.
pub(crate) fn locate(sql: &str) -> Option<Vec<Located<'_>>> {
    readings(sql).find_map(|mut reading| {
        let located = std::iter::from_fn(|| Some((reading.next()?, reading.span())));
        located.map(|(token, span)| (token != Token::Invalid).then_some((token, span))).collect()
    })
}

fn number_names(text: &str) -> Result<(String, HashMap<String, Vec<usize>>), String> {
    let (mut sql, mut by_name) = (String::with_capacity(text.len()), HashMap::<_, Vec<_>>::new());
    let (mut copied, mut count, mut has_positional) = (0, 0, false);
    // Text that is no valid SQL goes to the server as it is, for the server's own error.
    for (token, span) in text.contains(':').then(|| locate(text)).flatten().unwrap_or_default() {
        has_positional |= token == Token::Symbol(b'?');
        if let Token::Parameter(name) = token {
            sql.extend([&text[copied..span.start], "?"]);
            by_name.entry(name.to_owned()).or_default().push(count);
            (copied, count) = (span.end, count + 1);
        }
    }
    if has_positional && let Some(name) = by_name.keys().min() {
        return Err(format!("the statement mixes `?` with named parameters such as `:{name}`; use only one kind"));
    }
    Ok((sql + &text[copied..], by_name))
}

fn places(tokens: &[Located<'_>]) -> Vec<Placeholder> {
    use Token::{Symbol, Word};
    let token = |index: usize| tokens.get(index).map_or(Symbol(b';'), |(token, _)| *token);
    // For each open parenthesis, whether it holds a row of `VALUES`.
    let (mut open, mut all) = (Vec::new(), Vec::new());
    // And whether it holds the items of an `IN`.
    let mut lists = Vec::new();
    for (index, (current, span)) in tokens.iter().enumerate() {
        let before = |distance| token(index.wrapping_sub(distance));
        let place = match (before(1), *current, token(index + 1)) {
            (previous, Symbol(b'('), next) => {
                let is_list = previous.is("in") || (previous == Symbol(b'(') && lists.last() == Some(&true));
                lists.push(is_list && !next.is_any(&["select", "with"]));
                open.push(open.is_empty() && (previous.is_any(&["values", "value"]) || previous == Symbol(b',')));
                continue;
            }
            (_, Symbol(b')'), _) => {
                open.pop();
                lists.pop();
                continue;
            }
            (Symbol(b'('), Symbol(b'?'), Symbol(b')')) if before(2).is("in") => {
                let start = column_before(&tokens[..index - 2]);
                Place::List { column_test: start.map(|start| start..tokens[index + 1].1.end) }
            }
            (Symbol(b'(' | b','), Symbol(b'?'), Symbol(b',' | b')')) if open == [true] => Place::Value,
            (Symbol(b'='), Symbol(b'?'), next @ (Symbol(b',' | b';') | Word(_))) if !next.is_any(&["div", "mod"]) => {
                Place::Value
            }
            (_, Symbol(b'?'), _) => Place::Operand,
            _ => continue,
        };
        let is_whole = matches!((before(1), token(index + 1)), (Symbol(b'(' | b','), Symbol(b',' | b')')));
        all.push(Placeholder { at: span.start, place, is_item: is_whole && lists.last() == Some(&true) });
    }
    all
}

fn has_sort_key(tokens: &[Located<'_>]) -> bool {
    use Token::Symbol;
    // Whether a comma would start a key, here and outside each open parenthesis.
    let (mut in_keys, mut outer) = (false, Vec::new());
    let mut starts_key = false;
    for (index, (token, _)) in tokens.iter().enumerate() {
        match token {
            Symbol(b'?') if starts_key => match tokens.get(index + 1) {
                Some((Symbol(operator), _)) if !b",);".contains(operator) => {}
                _ => return true,
            },
            Symbol(b'(') => outer.push(std::mem::take(&mut in_keys)),
            Symbol(b')') => in_keys = outer.pop().unwrap_or(false),
            _ if token.is("by") => in_keys = true,
            _ if token.is_any(&["limit", "select", "update"]) => in_keys = false,
            _ => {}
        }
        starts_key = match token {
            Symbol(b'(' | b'+') => starts_key,
            Symbol(b',') => in_keys,
            _ if token.is("select") => starts_key,
            _ => token.is("by"),
        };
    }
    false
}

/// Where the column starts that `tokens` end with, if a condition starts there too.
fn column_before(tokens: &[Located<'_>]) -> Option<usize> {
    match tokens {
        [.., (word, _)] if word.is("not") => None,
        [.., (_, _), (Token::Symbol(b'.'), _), (name, _)] if name.is_name() => {
            column_before(&tokens[..tokens.len() - 2])
        }
        [.., (opening, _), (name, span)] if name.is_name() => {
            (*opening == Token::Symbol(b'(') || opening.is_any(&["where", "and", "or", "on"])).then_some(span.start)
        }
        _ => None,
    }
}

/// Whether running `sql` could change how its session reads quoted text. Stored code cannot: the server puts the mode
/// and the character set back when it returns.
pub(crate) fn may_change_quoting(sql: &str) -> bool {
    let is_plain = |mut reading: Tokens<'_>| reading.next_or_end().is_any(&["select", "insert", "update", "delete"]);
    !readings(sql).all(is_plain) && {
        let sql = sql.to_ascii_lowercase();
        ["sql_mode", "names", "charset", "char set", "character", "execute"].iter().any(|word| sql.contains(word))
    }
}
