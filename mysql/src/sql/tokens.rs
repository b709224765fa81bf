//! Splits SQL into tokens as the servers do, without allocating.

/// One piece of a statement. Comments and white space yield none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a str),
    /// Text in backticks or double quotes, with its quotes. `ANSI_QUOTES` makes the latter a name too.
    Quoted(&'a str),
    /// A number, or a string in single quotes.
    Literal,
    /// `@name`.
    UserVariable,
    /// The `@@` before the name of a system variable.
    SystemVariable,
    /// `:name`, without the colon.
    Parameter(&'a str),
    Symbol(u8),
    /// No server parses the text under this reading.
    Invalid,
    /// The server's version or mode decides where the tokens from here on start.
    Ambiguous,
}

impl Token<'_> {
    /// Whether this is one of `keywords`, in any case.
    pub fn is_any(self, keywords: &[&str]) -> bool {
        matches!(self, Token::Word(word) if keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)))
    }

    pub fn is(self, keyword: &str) -> bool {
        self.is_any(&[keyword])
    }

    pub fn is_name(self) -> bool {
        matches!(self, Token::Word(_) | Token::Quoted(_))
    }
}

/// What stands for the end of the text, and for the token before the first.
pub(super) const END: Token<'static> = Token::Symbol(b';');

/// Where a backslash escapes: by default, under `ANSI_QUOTES`, and under `NO_BACKSLASH_ESCAPES`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Escapes {
    #[default]
    InBothQuotes,
    InSingleQuotes,
    Nowhere,
}

impl Escapes {
    pub(super) const ALL: [Self; 3] = [Self::InBothQuotes, Self::InSingleQuotes, Self::Nowhere];
}

/// The tokens of one reading of a text. Clone it to look ahead.
#[derive(Clone)]
pub(super) struct Tokens<'a> {
    text: &'a str,
    position: usize,
    /// Where the last token starts.
    start: usize,
    escapes: Escapes,
    runs_conditional_comments: bool,
    /// The opening of the first conditional comment, such as `/*!50700`.
    condition: Option<&'a str>,
    /// Where the conditional comment that we are in closes.
    conditional_end: Option<usize>,
}

/// Every way in which a server might read `text`, with that of the default settings first.
pub(super) fn readings(text: &str) -> impl Iterator<Item = Tokens<'_>> {
    let modes = if text.contains('\\') { &Escapes::ALL[..] } else { &Escapes::ALL[..1] };
    let has_conditional_comment = text.contains('!') && (text.contains("/*!") || text.contains("/*M!"));
    let versions: &[bool] = if has_conditional_comment { &[true, false] } else { &[true] };
    versions.iter().flat_map(move |&runs_conditional_comments| {
        modes.iter().map(move |&escapes| Tokens {
            text,
            position: 0,
            start: 0,
            escapes,
            runs_conditional_comments,
            condition: None,
            conditional_end: None,
        })
    })
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl<'a> Tokens<'a> {
    /// The offset just after the last token.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Where the last token is.
    pub fn span(&self) -> std::ops::Range<usize> {
        self.start..self.position
    }

    pub fn escapes(&self) -> Escapes {
        self.escapes
    }

    pub fn next_or_end(&mut self) -> Token<'a> {
        self.next().unwrap_or(END)
    }

    pub fn peek(&self) -> Token<'a> {
        self.clone().next_or_end()
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.position += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn stop(&mut self, token: Token<'a>) -> Token<'a> {
        self.position = self.text.len();
        self.conditional_end = None;
        token
    }

    /// Passes a comment or enters a conditional one. Returns a token only when it cannot.
    fn block_comment(&mut self) -> Option<Token<'a>> {
        let start = self.position;
        let Some(length) = self.text[start + 2..].find("*/") else { return Some(self.stop(Token::Invalid)) };
        let end = start + 2 + length;
        let inside = &self.text[start + 2..end];
        let Some(conditional) = inside.strip_prefix('!').or_else(|| inside.strip_prefix("M!")) else {
            self.position = end + 2;
            return None;
        };
        let code = conditional.trim_start_matches(|c: char| c.is_ascii_digit());
        let code_start = end - code.len();
        let condition = &self.text[start..code_start];
        // With two conditions, a server could run one comment and skip the other.
        if code.contains("/*") || *self.condition.get_or_insert(condition) != condition {
            return Some(self.stop(Token::Ambiguous));
        }
        if self.runs_conditional_comments {
            self.position = code_start;
            self.conditional_end = Some(end);
        } else {
            self.position = end + 2;
        }
        None
    }

    fn quoted(&mut self, quote: u8) -> Token<'a> {
        let start = self.position;
        let escapes =
            matches!((self.escapes, quote), (Escapes::InBothQuotes, b'"' | b'\'') | (Escapes::InSingleQuotes, b'\''));
        self.position += 1;
        loop {
            self.skip_while(|byte| byte != quote && byte != b'\\');
            match *self.rest() {
                [] => return self.stop(Token::Invalid),
                [b'\\', _, ..] if escapes => self.position += 2,
                [b'\\', ..] => self.position += 1,
                [_, second, ..] if second == quote => self.position += 2,
                _ => break,
            }
        }
        self.position += 1;
        if quote == b'\'' { Token::Literal } else { Token::Quoted(&self.text[start..self.position]) }
    }

    /// A name may start with digits, but a fraction or an exponent ends a number: `1.5INTO` is two tokens.
    fn number_or_word(&mut self) -> Token<'a> {
        let start = self.position;
        self.skip_while(|byte| byte.is_ascii_digit());
        let has_fraction = self.rest().starts_with(b".");
        if has_fraction {
            self.position += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        match *self.rest() {
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
                self.position += 2;
                self.skip_while(|byte| byte.is_ascii_digit());
                Token::Literal
            }
            [next, ..] if !has_fraction && is_word_byte(next) => self.word(start),
            _ => Token::Literal,
        }
    }

    fn word(&mut self, start: usize) -> Token<'a> {
        self.skip_while(is_word_byte);
        Token::Word(&self.text[start..self.position])
    }

    fn user_variable(&mut self) -> Token<'a> {
        self.position += 1;
        self.skip_while(|byte| byte == b' ');
        if let [quote @ (b'\'' | b'"' | b'`'), ..] = *self.rest() {
            return if self.quoted(quote) == Token::Invalid { Token::Invalid } else { Token::UserVariable };
        }
        self.skip_while(|byte| is_word_byte(byte) || byte == b'.');
        Token::UserVariable
    }

    fn advance(&mut self, length: usize, token: Token<'a>) -> Token<'a> {
        self.position += length;
        token
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            self.skip_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r'));
            match self.conditional_end {
                Some(end) if self.position == end => {
                    self.position += 2;
                    self.conditional_end = None;
                    continue;
                }
                Some(end) if self.position > end => return Some(self.stop(Token::Ambiguous)),
                _ => {}
            }
            let start = self.position;
            self.start = start;
            let before = &self.text.as_bytes()[..start];
            let follows_word = || before.last().is_some_and(|&byte| is_word_byte(byte));
            return Some(match *self.rest() {
                [] => return None,
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ' | 0x7f, ..] => {
                    self.skip_while(|byte| byte != b'\n');
                    continue;
                }
                [b'/', b'*', ..] => match self.block_comment() {
                    Some(token) => token,
                    None => continue,
                },
                [quote @ (b'\'' | b'"' | b'`'), ..] => self.quoted(quote),
                [b'0'..=b'9', ..] if before.ends_with(b".") => self.word(start),
                [b'0'..=b'9', ..] => self.number_or_word(),
                [b'.', b'0'..=b'9', ..] if !follows_word() => self.number_or_word(),
                [first, ..] if is_word_byte(first) => self.word(start),
                [b'@', b'@', ..] => self.advance(2, Token::SystemVariable),
                [b'@', ..] => self.user_variable(),
                // A colon straight after a word ends a label.
                [b':', first, ..] if is_word_byte(first) && !follows_word() => {
                    self.position += 1;
                    self.skip_while(is_word_byte);
                    Token::Parameter(&self.text[start + 1..self.position])
                }
                [b'\\', b'N', ..] => self.advance(2, Token::Literal),
                [b'\\', ..] => self.stop(Token::Invalid),
                // MariaDB's MSSQL mode quotes names in brackets.
                [b'[', ..] => self.advance(1, Token::Ambiguous),
                [symbol, ..] => self.advance(1, Token::Symbol(symbol)),
            });
        }
    }
}
