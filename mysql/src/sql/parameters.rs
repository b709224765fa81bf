//! Turns PDO's `:name` parameters into the server's `?`.

use super::tokens::{Token, readings};

/// Replaces each `:name` by `?`, and lists the names in order, without their colons and with repeats.
pub(crate) fn positional(sql: &str) -> Result<(String, Vec<Vec<u8>>), String> {
    // Text that is no valid SQL goes to the server as it is, for the server's own error.
    let Some(mut tokens) = readings(sql).find(|tokens| tokens.clone().all(|token| token != Token::Invalid)) else {
        return Ok((sql.to_owned(), Vec::new()));
    };
    let mut rewritten = String::with_capacity(sql.len());
    let mut names = Vec::new();
    let mut copied = 0;
    let mut has_positional = false;
    while let Some(token) = tokens.next() {
        match token {
            Token::Symbol(b'?') => has_positional = true,
            Token::Parameter(name) => {
                rewritten.push_str(&sql[copied..tokens.position() - name.len() - 1]);
                rewritten.push('?');
                copied = tokens.position();
                names.push(name.as_bytes().to_vec());
            }
            _ => {}
        }
    }
    if has_positional && let Some(name) = names.first() {
        let name = String::from_utf8_lossy(name);
        return Err(format!("the statement mixes `?` with named parameters such as `:{name}`; use only one kind"));
    }
    rewritten.push_str(&sql[copied..]);
    Ok((rewritten, names))
}
