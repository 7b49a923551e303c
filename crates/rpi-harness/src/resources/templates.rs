//! Prompt templates: `/name arguments` stands for a file's text, with the arguments filled in.

use std::path::Path;

use super::{Resources, front_matter, is_markdown};

#[derive(Clone, Debug)]
pub struct Template {
    pub name: String,
    pub description: String,
    pub body: String,
}

impl Template {
    /// Arguments are inserted as they are, never expanded again. If the body has no place for them, they follow it.
    pub(super) fn fill(&self, typed: &str) -> String {
        let arguments = split_arguments(typed);
        let (mut out, mut rest, mut used) = (String::new(), self.body.as_str(), false);
        while let Some((before, after)) = rest.split_once('$') {
            out.push_str(before);
            // Nobody numbers ten arguments, but prices look like that.
            let found = placeholder(after).filter(|(first, ..)| *first < 10 || *first <= arguments.len());
            used |= found.is_some();
            match found {
                // Pasted lines keep their shape.
                Some((1, usize::MAX, _)) if typed.contains('\n') => out.push_str(typed),
                Some((first, count, _)) => {
                    let chosen = arguments.iter().copied().skip(first.saturating_sub(1)).take(count);
                    out.push_str(&chosen.collect::<Vec<_>>().join(" "));
                }
                None => out.push('$'),
            }
            rest = found.map_or(after, |(.., rest)| rest);
        }
        out.push_str(rest);
        if used || typed.is_empty() { out } else { format!("{out}\n\n{typed}") }
    }
}

/// Reads what follows a `$`: the first argument that it stands for (from 1), how many, and the text after it.
fn placeholder(text: &str) -> Option<(usize, usize, &str)> {
    if let Some(rest) = text.strip_prefix('@').or_else(|| text.strip_prefix("ARGUMENTS")) {
        return Some((1, usize::MAX, rest));
    }
    if let Some((range, rest)) = text.strip_prefix("{@:").and_then(|inside| inside.split_once('}')) {
        let (first, count) =
            range.split_once(':').map_or((range, Ok(usize::MAX)), |(first, count)| (first, count.parse()));
        return Some((first.parse().ok()?, count.ok()?, rest));
    }
    let (digits, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok().filter(|number| *number > 0)?, 1, rest))
}

/// Splits at blanks. A quote groups only if it starts a word and is closed, so an apostrophe is just text.
fn split_arguments(typed: &str) -> Vec<&str> {
    let (mut arguments, mut rest) = (Vec::new(), typed.trim_start());
    while !rest.is_empty() {
        let quoted = ['"', '\''].into_iter().find_map(|mark| rest.strip_prefix(mark)?.split_once(mark));
        let (argument, after) = quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        arguments.push(argument);
        rest = after.trim_start();
    }
    arguments
}

impl Resources {
    /// Adds the templates at `path`, a file or a folder. A name that is already taken stays with its first owner.
    pub fn load_templates(&mut self, path: &Path) {
        let mut files: Vec<_> = match path.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![path.to_owned()],
        };
        files.sort();
        for file in files {
            if file != path && !is_markdown(&file) {
                self.warn_if_saved_as_txt(&file.with_extension(""));
                continue;
            }
            let name = file.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_whitespace, "-");
            let is_new = !name.starts_with('.') && self.templates.iter().all(|template| template.name != name);
            let Some(text) = is_new.then(|| self.read(&file)).flatten() else { continue };
            match front_matter::split(&text) {
                Ok((_, "")) => self.warn(&file, "the template is empty"),
                Ok((matter, body)) => {
                    let first_line = || body.lines().next().unwrap_or_default().chars().take(60).collect();
                    let description = matter.description.unwrap_or_else(first_line);
                    self.templates.push(Template { name, description, body: body.to_owned() });
                }
                Err(problem) => self.warn(&file, problem),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(body: &str, typed: &str, filled: &str) {
        assert_eq!(Template { name: String::new(), description: String::new(), body: body.into() }.fill(typed), filled);
    }

    #[test]
    fn placeholders_are_filled_once() {
        check("$2/$1/$3.", "a 'b c'", "b c/a/.");
        check("$@ = $ARGUMENTS", "don't  stop", "don't stop = don't stop");
        check("${@:2} | ${@:2:1}", "a b c", "b c | b");
        check("Why $@ under $100?", "if a:\n  'b'", "Why if a:\n  'b' under $100?");
        check("$1 $2", "$2 x", "$2 x");
        check("Costs $HOME, $0 and $", "more", "Costs $HOME, $0 and $\n\nmore");
    }
}
