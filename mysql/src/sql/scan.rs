//! One pass over a statement or a stored definition, which gathers its effects.

use super::{
    builtins,
    catalog::Catalog,
    effects::Effects,
    tokens::{END, Token, Tokens},
};

/// What kind of text is scanned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Statement,
    /// The body of a routine or trigger, or the query of a view.
    Definition,
    /// A definition with its strings laid bare. Most of that is prose, so only what is known to be harmful counts.
    BareDefinition,
}

/// What a scan found.
#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    pub effects: Effects,
    /// What the triggers of the named tables would add. Part of `effects` when the text writes.
    pub trigger_effects: Effects,
    /// The text itself has an `INSERT`, `UPDATE`, `DELETE` or `REPLACE`.
    pub writes: bool,
    pub selects: bool,
    pub reaches_table: bool,
    /// The text could not be followed, so the other findings may be incomplete.
    pub is_ambiguous: bool,
}

/// Scans one reading of a text. `None` if no server would parse it.
pub(super) fn scan(tokens: Tokens<'_>, source: Source, catalog: &Catalog) -> Option<Findings> {
    let mut scan = Scan {
        tokens,
        source,
        catalog,
        found: Findings::default(),
        previous: END,
        clause: Clause::Other,
        depth: 0,
        combines_queries: false,
    };
    let mut buffer = String::new();
    while let Some(token) = scan.tokens.next() {
        match token {
            Token::Invalid => return None,
            Token::Ambiguous => scan.found.is_ambiguous = true,
            Token::Word(_) | Token::Quoted(_) => scan.name(token, fold(token, &mut buffer)),
            Token::UserVariable => scan.user_variable(),
            Token::SystemVariable => scan.system_variable(&mut buffer),
            Token::Symbol(symbol) => scan.symbol(symbol),
            Token::Literal | Token::Parameter(_) => {}
        }
        scan.found.selects |= token.is("select");
        scan.previous = token;
    }
    let mut found = scan.found;
    if found.writes {
        found.effects |= Effects::ONCE | found.trigger_effects;
    }
    if found.is_ambiguous {
        found.effects |= Effects::UNKNOWN;
    }
    Some(found)
}

/// The name that `token` spells, unquoted and in lower case.
fn fold<'b>(token: Token<'_>, buffer: &'b mut String) -> &'b str {
    buffer.clear();
    match token {
        Token::Word(word) => buffer.push_str(word),
        Token::Quoted(quoted) => {
            let (quote, name) = (&quoted[..1], &quoted[1..quoted.len() - 1]);
            buffer.push_str(name);
            if name.contains(quote) {
                *buffer = name.replace(&quote.repeat(2), quote);
            }
        }
        _ => {}
    }
    if buffer.is_ascii() {
        buffer.make_ascii_lowercase();
    } else {
        *buffer = buffer.to_lowercase();
    }
    buffer
}

/// The parts of a statement in which a name or a variable means something special.
#[derive(Clone, Copy, PartialEq)]
enum Clause {
    /// Between `INSERT` or `REPLACE` and the end of the table's name.
    InsertTarget,
    /// Between `CALL` and the end of the procedure's name.
    CallTarget,
    /// After `INTO` or a procedure's name, where variables receive values.
    Outputs,
    Other,
}

struct Scan<'a> {
    tokens: Tokens<'a>,
    source: Source,
    catalog: &'a Catalog,
    found: Findings,
    previous: Token<'a>,
    clause: Clause,
    depth: usize,
    /// A `UNION` or the like was seen. MariaDB then counts found rows before it applies a `LIMIT`.
    combines_queries: bool,
}

impl<'a> Scan<'a> {
    fn add(&mut self, effects: Effects) {
        self.found.effects |= effects;
    }

    fn add_unknown(&mut self) {
        if self.source != Source::BareDefinition {
            self.add(Effects::UNKNOWN);
        }
    }

    fn symbol(&mut self, symbol: u8) {
        match symbol {
            b'(' => self.depth += 1,
            b')' => self.depth = self.depth.saturating_sub(1),
            b';' => {
                self.clause = Clause::Other;
                self.found.is_ambiguous |= self.source == Source::Statement && self.tokens.peek() != END;
            }
            _ => {}
        }
    }

    fn user_variable(&mut self) {
        let is_assigned = self.clause == Clause::Outputs || matches!(self.tokens.peek(), Token::Symbol(b':' | b'='));
        self.add(Effects::VARIABLES | if is_assigned { Effects::STATE } else { Effects::ONCE });
    }

    fn system_variable(&mut self, buffer: &mut String) {
        let mut ahead = self.tokens.clone();
        let mut name = ahead.next_or_end();
        if ahead.peek() == Token::Symbol(b'.') {
            name = ahead.nth(1).unwrap_or(END);
        }
        // MariaDB's trackers miss `SET @@name = ...` in a function.
        if self.source != Source::Statement && matches!(ahead.peek(), Token::Symbol(b':' | b'=')) {
            self.add(Effects::STATE);
        }
        self.add(match fold(name, buffer) {
            "warning_count" | "error_count" | "last_insert_id" | "identity" | "insert_id" | "last_gtid" => {
                Effects::DIAGNOSTICS
            }
            _ => Effects::EXCLUSIVE,
        });
    }

    fn name(&mut self, token: Token<'a>, name: &str) {
        let next = self.tokens.peek();
        let is_qualifier = next == Token::Symbol(b'.');
        let is_bare = matches!(token, Token::Word(_)) && self.previous != Token::Symbol(b'.');
        self.table(name, is_qualifier);
        match self.clause {
            Clause::InsertTarget => {
                let is_modifier = token.is_any(&["low_priority", "high_priority", "delayed", "ignore", "into"]);
                if !(is_qualifier || (is_bare && is_modifier)) {
                    self.clause = Clause::Other;
                }
                return;
            }
            Clause::CallTarget if is_qualifier => return,
            Clause::CallTarget => {
                match self.catalog.procedure(name) {
                    Some(effects) => self.add(effects),
                    None => self.add_unknown(),
                }
                self.clause = Clause::Outputs;
                return;
            }
            _ => {}
        }
        if is_bare {
            self.keyword(name, next);
        } else if self.previous == Token::Symbol(b'.') {
            // Sequences in MariaDB's Oracle mode.
            match name {
                "nextval" => self.add(Effects::STATE),
                "currval" => self.add(Effects::DIAGNOSTICS | Effects::VARIABLES),
                _ => {}
            }
        }
        if next == Token::Symbol(b'(') {
            self.call(name, is_bare);
        }
    }

    /// Any name might be that of a table or view; taking a column for one only errs on the safe side.
    fn table(&mut self, name: &str, is_qualifier: bool) {
        let (read, written) = self.catalog.table(name);
        self.add(read);
        self.found.trigger_effects |= written;
        match name {
            // Its views and functions keep their settings in user variables.
            "sys" if is_qualifier => self.add(Effects::STATE),
            "information_schema" | "performance_schema" | "processlist" | "session_status" | "session_variables"
            | "optimizer_trace" => self.add(Effects::EXCLUSIVE),
            "user_variables" | "user_variables_by_thread" => self.add(Effects::EXCLUSIVE | Effects::VARIABLES),
            // A reset keeps the profiles of earlier statements.
            "profiling" => self.add(Effects::EXCLUSIVE | Effects::LASTING),
            _ => {}
        }
    }

    fn keyword(&mut self, word: &str, next: Token<'a>) {
        let in_definition = self.source != Source::Statement;
        match word {
            "insert" | "replace" if next.is_name() => {
                self.found.writes = true;
                self.clause = Clause::InsertTarget;
            }
            "update" | "share" if self.previous.is("for") => self.add(Effects::ONCE),
            "update" | "delete" => self.found.writes = true,
            "lock" | "outfile" | "dumpfile" => self.add(Effects::ONCE),
            "into" => self.clause = Clause::Outputs,
            "from" | "table" => {
                self.found.reaches_table = true;
                if self.clause == Clause::Outputs && self.depth == 0 {
                    self.clause = Clause::Other;
                }
            }
            "next" if next.is("value") => self.add(Effects::STATE),
            "previous" if next.is("value") => self.add(Effects::DIAGNOSTICS | Effects::VARIABLES),
            "diagnostics" if self.previous.is_any(&["get", "current", "stacked"]) => self.add(Effects::DIAGNOSTICS),
            "rowcount" if self.previous == Token::Symbol(b'%') => self.add(Effects::DIAGNOSTICS),
            // The default of a column can be any expression, such as the next value of a sequence.
            "default" if next == Token::Symbol(b'(') => self.add(Effects::STORED_CODE),
            // After these, FOUND_ROWS() is not the number of rows returned.
            "sql_calc_found_rows" | "offset" | "examined" | "values" => self.add(Effects::EXCLUSIVE),
            "fetch" if next.is_any(&["first", "next"]) => self.add(Effects::EXCLUSIVE),
            "limit" if self.combines_queries || self.tokens.clone().nth(1) == Some(Token::Symbol(b',')) => {
                self.add(Effects::EXCLUSIVE);
            }
            "union" | "except" | "intersect" | "minus" => self.combines_queries = true,
            "call" => self.clause = Clause::CallTarget,
            "role" if self.previous.is("set") && next.is_name() => self.add(Effects::STATE),
            "temporary" if self.previous.is_any(&["create", "replace"]) => self.add(Effects::STATE),
            "create" | "drop" | "alter" | "rename" | "grant" | "revoke" | "load" | "kill" | "prepare" | "execute"
            | "savepoint" | "rollback" | "xa"
                if in_definition =>
            {
                self.add_unknown();
            }
            _ => {}
        }
    }

    /// A name before a parenthesis. A stored function may bear the name of the other server's built-in, so both count.
    fn call(&mut self, name: &str, is_bare: bool) {
        let has_arguments = self.tokens.clone().nth(1) != Some(Token::Symbol(b')'));
        let built_in = builtins::effects(name, has_arguments);
        let stored = self.catalog.function(name);
        self.add(built_in.unwrap_or_default() | stored.unwrap_or_default());
        let is_known = stored.is_some() || (is_bare && built_in.is_some());
        if !is_known && !self.previous.is("as") && !self.names_columns() {
            self.add_unknown();
        }
    }

    /// Whether the parenthesis ahead lists the columns of a common table expression or a derived table.
    fn names_columns(&self) -> bool {
        let mut ahead = self.tokens.clone().skip(1);
        ahead.find(|&token| !token.is_name() && token != Token::Symbol(b',')) == Some(Token::Symbol(b')'))
            && (self.previous == Token::Symbol(b')')
                || (ahead.next().is_some_and(|token| token.is("as")) && ahead.next() == Some(Token::Symbol(b'('))))
    }
}
