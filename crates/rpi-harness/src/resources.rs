//! What a user and a project teach the agent: instructions, skills and prompt templates.
//!
//! Loading never fails. A file that cannot be used costs a warning that names it.

mod front_matter;
mod instructions;
mod skills;
mod templates;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rpi_protocol::{CommandInfo, CommandSource};

pub use self::instructions::Instructions;
pub use self::skills::Skill;
pub use self::templates::Template;
use crate::files::read_text;

const BASE_PROMPT: &str = include_str!("resources/system.md");

#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// Replaces the built-in system prompt.
    pub system_prompt: Option<String>,
    pub appended: Vec<String>,
    pub instructions: Vec<Instructions>,
    pub skills: Vec<Skill>,
    pub templates: Vec<Template>,
    pub warnings: Vec<String>,
}

impl Resources {
    /// The system prompt in its parts, each with a label. It holds no clock and nothing else that changes by itself,
    /// because prompt caches and thinking signatures depend on its staying the same.
    pub(crate) fn system_parts(&self, cwd: &Path, can_read: bool) -> Vec<(String, String)> {
        let base = self.system_prompt.as_deref().unwrap_or(BASE_PROMPT);
        let mut parts = vec![("Base prompt".to_owned(), base.trim().to_owned())];
        parts.extend(self.appended.iter().map(|text| ("Appended text".to_owned(), text.trim().to_owned())));
        parts.extend(self.instructions.iter().map(|file| (file.path.display().to_string(), file.for_model())));
        parts.extend(skills::listing(&self.skills).filter(|_| can_read).map(|list| ("Skills".to_owned(), list)));
        let place = format!("Working folder: {} ({})", cwd.display(), std::env::consts::OS);
        parts.push(("Working folder".to_owned(), place));
        parts.retain(|(_, text)| !text.is_empty());
        parts
    }

    pub(crate) fn commands(&self) -> Vec<CommandInfo> {
        let command =
            |name: String, description: &str, source| CommandInfo { name, description: description.to_owned(), source };
        let templates =
            self.templates.iter().map(|it| command(it.name.clone(), &it.description, CommandSource::Template));
        let skills =
            self.skills.iter().map(|it| command(format!("skill:{}", it.name), &it.description, CommandSource::Skill));
        templates.chain(skills).collect()
    }

    /// What `/template arguments` or `/skill:name text` stands for. `None` for any other text.
    pub(crate) fn expand(&self, typed: &str) -> Result<Option<String>, String> {
        let Some(command) = typed.strip_prefix('/') else { return Ok(None) };
        let (name, rest) = first_word(command);
        let skill = match name.strip_prefix("skill:") {
            Some(name) => Some((name, rest)),
            None => (name == "skills" && !rest.is_empty()).then(|| first_word(rest)),
        };
        let Some((name, rest)) = skill else {
            return Ok(self
                .templates
                .iter()
                .find(|template| template.name == name)
                .map(|template| template.fill(rest)));
        };
        let skill = self.skills.iter().find(|skill| skill.name == name).ok_or_else(|| {
            let names: Vec<_> = self.skills.iter().map(|skill| skill.name.as_str()).collect();
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            format!("there is no skill named `{name}`. The skills are: {known}")
        })?;
        skill.invoke(rest).map(Some)
    }

    /// The text of the first of `paths` that holds any.
    pub fn first_of(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> Option<String> {
        paths.into_iter().find_map(|path| self.read(&path).filter(|text| !text.trim().is_empty()))
    }

    /// `None` for a file that is absent or, with a warning, unreadable.
    fn read(&mut self, path: &Path) -> Option<String> {
        match read_text(path) {
            Ok(text) => {
                if let Some(at) = text.find([char::REPLACEMENT_CHARACTER, '\0']) {
                    let line = text[..at].matches('\n').count() + 1;
                    self.warn(path, format!("line {line} is garbled, or not UTF-8; save the file as UTF-8"));
                }
                return Some(text);
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => self.warn_if_saved_as_txt(path),
            Err(error) => self.warn(path, error),
        }
        None
    }

    /// Notepad adds `.txt` to a name, and Explorer then hides it.
    fn warn_if_saved_as_txt(&mut self, markdown: &Path) {
        let saved = markdown.with_extension("md.txt");
        if is_markdown(markdown) && saved.exists() && !markdown.exists() {
            self.warn(&saved, "it is not read; take `.txt` off its name");
        }
    }

    fn warn(&mut self, path: &Path, problem: impl std::fmt::Display) {
        self.warnings.push(format!("{}: {problem}", path.display()));
    }
}

pub(crate) fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"))
}

/// Text for an attribute or element of the XML-like tags in a prompt.
pub(crate) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// A text file as part of a prompt.
pub fn file_block(path: &Path, text: &str) -> String {
    format!("<file name=\"{}\">\n{text}\n</file>\n", escape(&path.to_string_lossy()))
}
