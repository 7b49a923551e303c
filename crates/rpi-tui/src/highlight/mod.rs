//! Syntax colours, a line at a time.
//!
//! One small lexer reads a table of each language's comments, strings and keywords. There is nothing to load or
//! compile, and a line costs a few microseconds, so code is coloured as it streams.

mod languages;

use languages::{Flavor, LANGUAGES, Language, Region};

use crate::text::Line;
use crate::theme::Token;

/// Colours the lines of one piece of code, in order.
#[derive(Clone, Copy, Default)]
pub struct Lexer {
    language: Option<&'static Language>,
    /// The comment or string that the last line left open.
    open: Option<&'static Region>,
}

impl Lexer {
    /// For a code fence's info string, such as `rust,ignore`. An unknown language stays plain.
    pub fn for_name(info: &str) -> Self {
        let name = info.split([' ', ',', ':', '{']).next().unwrap_or_default();
        let known = |language: &&Language| language.names.split(' ').any(|known| known.eq_ignore_ascii_case(name));
        Self { language: LANGUAGES.iter().find(known), open: None }
    }

    pub fn for_path(path: &str) -> Self {
        Self::for_name(path.rsplit(['.', '/', '\\']).next().unwrap_or_default())
    }

    /// Adds `code` to `line`.
    pub fn color(&mut self, mut line: Line, code: &str) -> Line {
        let Some(language) = self.language else { return line.with(code, Token::MdCodeBlock) };
        if language.flavor == Flavor::Diff {
            return line.with(code, diff_color(code));
        }
        let mut at = 0;
        while at < code.len() {
            let (length, token) = self.next(language, &code[..at], &code[at..]);
            line.push(&code[at..at + length], token);
            at += length;
        }
        self.open = self.open.filter(|region| region.multiline);
        line
    }

    /// The length and colour of what starts `rest`.
    fn next(&mut self, language: &'static Language, before: &str, rest: &str) -> (usize, Token) {
        if let Some(region) = self.open {
            let end = region.end(rest);
            self.open = self.open.filter(|_| end.is_none());
            return (end.unwrap_or(rest.len()), region.token);
        }
        if let Some(region) = language.regions.iter().find(|region| region.starts(before, rest)) {
            let end = region.end(&rest[region.open.len()..]).map(|end| end + region.open.len());
            self.open = end.is_none().then_some(region);
            let is_key = end.is_some_and(|end| language.flavor == Flavor::Data && is_assigned(&rest[end..]));
            return (end.unwrap_or(rest.len()), if is_key { Token::SyntaxVariable } else { region.token });
        }
        let hyphens = language.flavor != Flavor::Code;
        let in_word = |char: char| char.is_alphanumeric() || char == '_' || hyphens && char == '-';
        let word = |text: &str| text.find(|char| !in_word(char)).unwrap_or(text.len());
        match (word(rest), rest.strip_prefix('$').map(word)) {
            (0, Some(name @ 1..)) => (1 + name, Token::SyntaxVariable),
            (0, _) => (rest.chars().next().map_or(1, char::len_utf8), Token::MdCodeBlock),
            (length, _) => (length, language.word_color(before, &rest[..length], &rest[length..])),
        }
    }
}

impl Language {
    fn word_color(&self, before: &str, word: &str, after: &str) -> Token {
        let same = |keyword: &str| if self.any_case { keyword.eq_ignore_ascii_case(word) } else { keyword == word };
        match self.flavor {
            Flavor::Markup if before.ends_with('<') || before.ends_with("</") => Token::SyntaxKeyword,
            Flavor::Markup | Flavor::Shell if after.starts_with('=') => Token::SyntaxVariable,
            Flavor::Markup => Token::MdCodeBlock,
            Flavor::Data if is_assigned(after) => Token::SyntaxVariable,
            Flavor::Code | Flavor::Data if word.starts_with(|char: char| char.is_ascii_digit()) => Token::SyntaxNumber,
            _ if !before.ends_with('.') && self.keywords.split(' ').any(same) => Token::SyntaxKeyword,
            Flavor::Shell if starts_command(before.trim_end()) => Token::SyntaxFunction,
            Flavor::Code if word.starts_with(char::is_uppercase) => Token::SyntaxType,
            Flavor::Code if after.starts_with('(') || after.starts_with("!(") => Token::SyntaxFunction,
            Flavor::Code | Flavor::Data | Flavor::Shell | Flavor::Diff => Token::MdCodeBlock,
        }
    }
}

impl Region {
    fn starts(&self, before: &str, rest: &str) -> bool {
        let Some(inner) = rest.strip_prefix(self.open) else { return false };
        match self.open {
            // `$#` and `a#b` are no comments.
            "#" => before.is_empty() || before.ends_with(char::is_whitespace),
            // A lifetime or a prime opens no character literal.
            "'" if self.one_character => inner.starts_with('\\') || inner.chars().nth(1) == Some('\''),
            // Nor does an apostrophe open a string, though a one-letter prefix such as Python's `f` may come first.
            "'" => before.chars().rev().take(2).take_while(|char| char.is_alphabetic()).count() < 2,
            _ => true,
        }
    }

    /// Where the region ends in `text`, past its closing mark.
    fn end(&self, text: &str) -> Option<usize> {
        let close = self.close?;
        let mut chars = text.char_indices();
        while let Some((at, char)) = chars.next() {
            if text[at..].starts_with(close) {
                return Some(at + close.len());
            } else if char == '\\' && self.escapes {
                chars.next();
            }
        }
        None
    }
}

fn starts_command(before: &str) -> bool {
    before.is_empty() || before.ends_with(['|', '&', ';', '(']) && !before.ends_with(">&")
}

fn is_assigned(after: &str) -> bool {
    let after = after.trim_start();
    after.starts_with([':', '=']) && !after.starts_with("://")
}

fn diff_color(line: &str) -> Token {
    match line.chars().next() {
        Some('+') => Token::ToolDiffAdded,
        Some('-') => Token::ToolDiffRemoved,
        Some('@') => Token::Accent,
        _ => Token::MdCodeBlock,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `expected` lists what is coloured, each piece after the first letter of its role.
    fn check(language: &str, code: &str, expected: &[&str]) {
        let mut lexer = Lexer::for_name(language);
        let mut colored = Vec::new();
        for line in code.lines().map(|code| lexer.color(Line::verbatim(), code)) {
            for span in line.spans(0..line.text().len()) {
                if let Some(role) = format!("{:?}", span.style.color.unwrap()).strip_prefix("Syntax") {
                    colored.push(format!("{} {}", &role[..1], span.text));
                }
            }
        }
        assert_eq!(colored, expected);
    }

    #[test]
    fn each_flavor_colours_its_own_parts() {
        check("rust", "fn f(c: &'a Vec) { '\"' } // é", &["K fn", "F f", "T Vec", "S '\"'", "C // é"]);
        check("py", "x = \"\"\"a\nb\"\"\" if f'c' # d", &["S \"\"\"a", "S b\"\"\"", "K if", "S 'c'", "C # d"]);
        check("sh", "echo $HOME a#b | wc", &["F echo", "V $HOME", "F wc"]);
        check("json", r#"{"a": "b\"", "c": 1}"#, &["V \"a\"", r#"S "b\"""#, "V \"c\"", "N 1"]);
        check("html", "<a href=\"x\">don't</a>", &["K a", "V href", "S \"x\"", "K a"]);
        check("SQL", "Select 1 -- one", &["K Select", "N 1", "C -- one"]);
        check("unknown", "fn 1", &[]);
    }
}
