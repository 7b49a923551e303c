//! JSON files that people edit, so with comments and trailing commas. A change keeps their layout and comments.

use std::io::{self, Write};
use std::path::Path;

use fs4::FileExt;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use rpi_harness::files::{MAX_TEXT_BYTES, create_private_folder, private_file, read_text};
use rpi_protocol::{Error, ErrorCode};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error as _};
use serde_json::Value;

use super::bad_config;

/// A file's content, and the keys in it that `T` does not know.
#[derive(Default)]
pub(crate) struct Loaded<T> {
    pub value: T,
    pub unknown_keys: Vec<String>,
}

/// An absent or empty file gives the default. An error names the file, the line and the key.
pub(crate) fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<Loaded<T>, Error> {
    let text = text(path)?;
    // Serde would take a list for a struct's fields in order.
    if text.trim_start().starts_with('[') {
        return Err(bad_config(format!("{}: it holds a list, and must hold an object in {{ }}", path.display())));
    }
    let loaded: Option<Loaded<T>> =
        jsonc_parser::parse_to_serde_value(&text, &options()).map_err(|error| invalid(path, &text, &error))?;
    Ok(loaded.unwrap_or_default())
}

/// Sets the value under these nested keys, or with `null` removes it. Returns whether there was one before.
///
/// The file is private and replaced in one step, and writers take turns. A damaged file is left as it is.
pub(crate) fn set(path: &Path, keys: &[&str], value: &Value) -> Result<bool, Error> {
    let failed = |error: io::Error| Error::new(ErrorCode::Storage, format!("cannot write {}: {error}", path.display()));
    if value.is_null() && !path.exists() {
        return Ok(false);
    }
    // A file that is a link into the user's dotfiles stays one.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let _turn = take_turn(path).map_err(failed)?;
    let text = text(path)?;
    let root = CstRootNode::parse(&text, &options()).map_err(|error| invalid(path, &text, &error))?;
    let (last, parents) = keys.split_last().expect("a key is given");
    let object = root
        .object_value_or_create()
        .and_then(|top| parents.iter().try_fold(top, |it, key| it.object_value_or_create(key)));
    let object = object
        .ok_or_else(|| bad_config(format!("{}: `{last}` cannot be set, as it is in no object", path.display())))?;
    let existed = object.get(last).is_some();
    while let Some(old) = object.get(last).filter(|_| value.is_null()) {
        old.remove();
    }
    match object.get(last) {
        _ if value.is_null() && !existed => return Ok(false),
        _ if value.is_null() => {}
        Some(old) => old.set_value(input(value)),
        None => _ = object.append(last, input(value)),
    }
    replace(&target, &root.to_string()).map_err(failed)?;
    Ok(existed)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Loaded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown_keys = Vec::new();
        let mut note = |key: serde_ignored::Path<'_>| unknown_keys.push(key.to_string().replace(".?", ""));
        let value = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(deserializer, &mut note));
        Ok(Self { value: value.map_err(D::Error::custom)?, unknown_keys })
    }
}

fn options() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, allow_extended_string_escapes: false, ..ParseOptions::default() }
}

fn text(path: &Path) -> Result<String, Error> {
    match read_text(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        result => result.map_err(|error| bad_config(format!("cannot read {}: {error}", path.display()))),
    }
}

fn invalid(path: &Path, text: &str, error: &ParseError) -> Error {
    // An error that passed through `Loaded` already ends with its own, more exact, position.
    let problem = if let ParseErrorKind::Custom(problem) = error.kind() { problem.clone() } else { error.to_string() };
    // A string in the wrong place may well be a key.
    let quoted = problem.split_once("string \"").and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?)));
    let shown =
        quoted.filter(|(_, (text, _))| text.len() >= 16).map(|(before, (_, after))| format!("{before}string{after}"));
    let advice = advice(text).map(|advice| format!(". {advice}")).unwrap_or_default();
    bad_config(format!("{}: {}{advice}", path.display(), in_json_terms(shown.unwrap_or(problem))))
}

/// Serde names the Rust type that it expected.
fn in_json_terms(problem: String) -> String {
    let Some((before, expected)) = problem.rsplit_once(", expected ") else { return problem };
    let (kind, position) = expected.split_at(expected.find(" on line ").unwrap_or(expected.len()));
    let kind = match kind {
        "u16" | "u32" | "u64" | "usize" => "a whole number of 0 or more",
        "f64" => "a number",
        "a sequence" => "a list",
        _ if kind == "a map" || kind.starts_with("struct ") => "an object",
        _ => kind,
    };
    format!("{before}, expected {kind}{position}")
}

/// For the faults of syntax that are hard to see.
fn advice(text: &str) -> Option<&'static str> {
    let error = CstRootNode::parse(text, &options()).err()?;
    let message = error.to_string();
    match text.get(error.range().start..)?.chars().next()? {
        _ if message.contains("escape") || message.contains("hex digits") => Some("Write each backslash twice"),
        '“' | '”' | '‘' | '’' | '„' => Some("Use straight quotes, not curly ones"),
        '`' => Some("Remove the Markdown fence"),
        '#' => Some("Start a comment with //"),
        _ => None,
    }
}

fn take_turn(path: &Path) -> io::Result<std::fs::File> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_folder(folder)?;
    let lock = private_file().write(true).create(true).open(folder.join(".config.lock"))?;
    FileExt::lock(&lock)?;
    Ok(lock)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    if text.len() as u64 > MAX_TEXT_BYTES {
        return Err(io::Error::other("it would be larger than 8 MiB"));
    }
    // One name will do, as writers take turns. So a copy that a crash has left, keys and all, goes with the next change.
    let folder = path.parent().unwrap_or(Path::new("."));
    let draft = format!(".{}.new", path.file_name().unwrap_or_default().display());
    _ = std::fs::remove_file(folder.join(&draft));
    let mut file = tempfile::Builder::new().prefix(&draft).rand_bytes(0).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_leaves_a_readable_file_and_no_copy() {
        let folder = tempfile::tempdir().unwrap();
        let (path, draft) = (folder.path().join("a.json"), folder.path().join(".a.json.new"));
        std::fs::write(&draft, "left by a crash").unwrap();
        set(&path, &["key"], &"small".into()).unwrap();
        assert!(!draft.exists());
        let error = set(&path, &["key"], &"x".repeat(8 << 20).into()).unwrap_err();
        assert!(error.message.contains("larger than 8 MiB"), "{error}");
        assert_eq!(read::<Value>(&path).unwrap().value["key"], "small");
    }
}
