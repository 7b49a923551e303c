//! Keys and headers that stand for something else: `$NAME`, `${NAME}`, or `!command`.

use std::process::{Command, Stdio};

pub(super) fn command_in(value: &str) -> Option<&str> {
    value.trim_start().strip_prefix('!')
}

/// Fills in variables. `$$` and `$!` stand for `$` and `!`. The error is the name of a variable that is unset.
pub(super) fn expand<'v>(value: &str, mut variable: impl FnMut(&str) -> Option<&'v str>) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), value.trim());
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        let bare =
            after.split_at(after.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(after.len()));
        let (name, after_name) = after.strip_prefix('{').and_then(|inside| inside.split_once('}')).unwrap_or(bare);
        let (text, remaining) = match after.chars().next() {
            Some('$' | '!') => after.split_at(1),
            _ if name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') => {
                (variable(name).ok_or(name)?, after_name)
            }
            _ => ("$", after),
        };
        out.push_str(text);
        rest = remaining;
    }
    Ok(out + rest)
}

/// A command's trimmed output. The error says what went wrong, without that output.
pub(super) fn run(command: &str) -> Result<String, String> {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let output =
        Command::new(shell).args([flag, command]).stdin(Stdio::null()).output().map_err(|error| error.to_string())?;
    let [text, complaint] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
    match output.status.success() {
        true if text.is_empty() => Err("it printed nothing".to_owned()),
        true => Ok(text),
        false => Err(format!("{} {}", output.status, complaint.lines().last().unwrap_or_default()).trim().to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_anywhere() {
        let check = |value| expand(value, |name| (name == "A").then_some("1"));
        assert_eq!(check("x$A-${A}y A $$A $!z $5 $").as_deref(), Ok("x1-1y A $A !z $5 $"));
        assert_eq!(check("x$A$AB"), Err("AB".to_owned()));
    }
}
