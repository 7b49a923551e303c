//! Completion of commands, `@` mentions and paths.
//!
//! Candidates come from the session while typing goes on. Each set belongs to the [`Query`] that asked for it, and can
//! be accepted only while the text at the caret still makes that query.

use crate::dialog::Row;
use crate::editor::Editor;

/// How many bytes before the caret are looked at.
const LONGEST: usize = 2_000;

/// What the text before the caret asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub kind: Kind,
    pub text: String,
    /// The bytes before the caret that a candidate replaces.
    length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Command,
    Mention,
    Path,
}

impl Query {
    /// A word is a path only if the user asked for one.
    pub fn at_caret(editor: &Editor, paths: bool) -> Option<Self> {
        let before = editor.around_caret().0;
        let near = &before[before.ceil_char_boundary(before.len().saturating_sub(LONGEST))..];
        let word = near.rsplit(char::is_whitespace).next().filter(|word| word.len() < LONGEST / 2)?;
        let query = |kind, text: &str, length| Some(Self { kind, text: text.to_owned(), length });
        let quoted = near.rsplit_once("@\"").filter(|(_, name)| !name.contains(['"', '\n']));
        if let Some((_, name)) = quoted {
            query(Kind::Mention, name, name.len() + 2)
        } else if let Some(name) = word.trim_start_matches('(').strip_prefix('@').filter(|name| !name.contains('"')) {
            query(Kind::Mention, name, name.len() + 1)
        } else if paths {
            let path = word.trim_start_matches(['!', '"', '\'', '`', '(']);
            query(Kind::Path, path, path.len())
        } else {
            let name = before.strip_prefix('/').filter(|name| word == before && !name.contains('/'))?;
            query(Kind::Command, name, word.len())
        }
    }

    /// Puts a candidate in the place of the query. Returns whether it is whole, and not a folder to go on in.
    pub fn fill_in(&self, editor: &mut Editor, candidate: &str) -> bool {
        let whole = !candidate.ends_with('/');
        let (close, space) = if whole { ("\"", " ") } else { ("", "") };
        let space = if editor.around_caret().1.starts_with(' ') { "" } else { space };
        let text = match self.kind {
            Kind::Mention if candidate.contains(char::is_whitespace) => format!("@\"{candidate}{close}{space}"),
            Kind::Mention => format!("@{candidate}{space}"),
            Kind::Command | Kind::Path => format!("{candidate}{space}"),
        };
        editor.replace_before_caret(self.length, text);
        whole
    }
}

#[derive(Default)]
pub struct Completion {
    /// What the caret asks for now.
    pub query: Option<Query>,
    /// Until the answer to `query` comes, these are the last query's, so that the list does not blink.
    pub rows: Vec<Row>,
    pub selected: usize,
    pub answered: bool,
    /// The user accepted before the answer came.
    pub awaited: bool,
}

impl Completion {
    pub fn ask(&mut self, query: Option<Query>) {
        let same_kind = self.query.as_ref().zip(query.as_ref()).is_some_and(|(old, new)| old.kind == new.kind);
        let rows = if same_kind { std::mem::take(&mut self.rows) } else { Vec::new() };
        *self = Self { query, rows, ..Self::default() };
    }

    /// The selected candidate, if it answers the current query.
    pub fn choice(&self) -> Option<(Query, String)> {
        let row = self.rows.get(self.selected).filter(|_| self.answered)?;
        Some((self.query.clone()?, row.label.clone()))
    }

    /// What all candidates start with.
    pub fn common_start(&self) -> &str {
        let mut labels = self.rows.iter().map(|row| row.label.as_str());
        let first = labels.next().unwrap_or_default();
        labels.fold(first, |common, label| {
            let same = common.chars().zip(label.chars()).take_while(|(a, b)| a == b);
            &common[..same.map(|(char, _)| char.len_utf8()).sum()]
        })
    }
}
