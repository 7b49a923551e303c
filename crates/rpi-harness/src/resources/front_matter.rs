//! The YAML between two `---` lines at the top of a Markdown file.

use serde::Deserialize;
use yaml_serde::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct FrontMatter {
    pub name: Option<String>,
    pub description: Option<String>,
    #[serde(alias = "disable_model_invocation", alias = "disableModelInvocation")]
    disable_model_invocation: Value,
}

impl FrontMatter {
    pub fn hides_from_model(&self) -> bool {
        let says_yes = |word: &str| ["true", "yes", "on"].iter().any(|yes| word.eq_ignore_ascii_case(yes));
        self.disable_model_invocation == true || self.disable_model_invocation.as_str().is_some_and(says_yes)
    }
}

/// The front matter, which may be absent, and the text after it.
pub(super) fn split(text: &str) -> Result<(FrontMatter, &str), String> {
    let text = text.trim_start();
    let mut lines = text.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim_end() == "---") else {
        return Ok((FrontMatter::default(), text.trim_end()));
    };
    let length: usize = lines.take_while(|line| line.trim_end() != "---").map(str::len).sum();
    let (yaml, rest) = text[opening.len()..].split_at(length);
    let body = rest.strip_prefix("---").ok_or("its front matter has no closing `---` line")?;
    // The leading line break stands for the opening line, so that an error's line number is the file's.
    let parse = |yaml: &str| yaml_serde::from_str::<Option<FrontMatter>>(&format!("\n{yaml}"));
    let matter = parse(&with_prose_quoted(&yaml.replace('\u{a0}', " ")))
        .map_err(|error| format!("its front matter is not valid: {error}"))?;
    Ok((matter.unwrap_or_default(), body.trim()))
}

/// People write prose after a key without quotes, and YAML trips over its colons and brackets or drops what follows
/// a `#`. So each unquoted top-level value, with its indented continuation, is turned into a folded block.
fn with_prose_quoted(yaml: &str) -> String {
    let quote = |line: &str| {
        let (key, value) = line.split_once(": ").filter(|(key, _)| !key.starts_with([' ', '\t', '-', '#']))?;
        let value = value.trim();
        let quoted =
            ['"', '\''].iter().any(|mark| value.starts_with(*mark) && !value[1..].contains(&format!("{mark} ")));
        let is_prose = key == "description" || value.contains(": ") || value.starts_with(['[', '<', '`', '*', '@']);
        let is_marked = value.is_empty() || quoted || value.starts_with(['|', '>']);
        (is_prose && !is_marked).then(|| format!("{key}: >-\n {value}"))
    };
    let mut folding = false;
    let lines = yaml.lines().map(|line| {
        if line.starts_with([' ', '\t']) || line.is_empty() {
            return if folding { format!(" {}", line.trim()) } else { line.to_owned() };
        }
        let folded = quote(line);
        folding = folded.is_some();
        folded.unwrap_or_else(|| line.to_owned())
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(yaml: &str, description: &str) {
        let text = format!("---\n{yaml}\n---\nBody\n");
        let (matter, body) = split(&text).unwrap();
        assert_eq!((matter.description.as_deref(), body), (Some(description), "Body"));
    }

    #[test]
    fn descriptions_load_as_people_write_them() {
        check("description: Use when: tests fail", "Use when: tests fail");
        check("description: Use colour #12 [fast]\n  and: more\nname: x", "Use colour #12 [fast] and: more");
        check("description: \"Quoted: \\\"yes\\\"\"", "Quoted: \"yes\"");
        check("description: \"Ship\" means deploy", "\"Ship\" means deploy");
        check("description: |\n  One\n  Two\nmeta:\n  a: [1]", "One\nTwo\n");
        check("description:\u{a0}Pasted from a page", "Pasted from a page");
        check("argument-hint: [file] [mode]\ndescription: 2024", "2024");
    }

    #[test]
    fn a_skill_is_hidden_however_the_key_is_spelled() {
        for line in ["disable-model-invocation: Yes", "disable_model_invocation: true", "disableModelInvocation: true"]
        {
            assert!(split(&format!("---\n{line}\n---")).unwrap().0.hides_from_model(), "{line}");
        }
    }

    #[test]
    fn front_matter_that_never_ends_is_an_error() {
        assert!(split("---\nname: x\n").unwrap_err().contains("closing"));
    }
}
