//! JSON files that people edit, so with comments and trailing commas. A change keeps their layout and comments.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use jsonc_parser::errors::ParseError;
use jsonc_parser::{CollectOptions, ParseOptions};
use rpi_harness::files::{MAX_TEXT_BYTES, create_private_folder, private_file, read_text};
use rpi_protocol::{Error, ErrorCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::bad_config;

/// A file's content, and the keys in it that `T` does not know.
#[derive(Default)]
pub(crate) struct Loaded<T> {
    pub value: T,
    pub unknown_keys: Vec<String>,
}

/// An absent or empty file gives `null`.
pub(crate) fn read_json(path: &Path) -> Result<Value, Error> {
    Ok(parse(path, &text(path)?)?.map(Value::from).unwrap_or_default())
}

/// An absent or empty file gives the default. An error names the file, the line and the key.
pub(crate) fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<Loaded<T>, Error> {
    load(path, Repeats::MustAgree)
}

/// For a file of records that rpi's own commands change, which must be able to remove one that stands twice.
pub(crate) fn read_records<T: DeserializeOwned + Default>(path: &Path) -> Result<T, Error> {
    Ok(load(path, Repeats::LastWins)?.value)
}

#[derive(PartialEq)]
enum Repeats {
    MustAgree,
    LastWins,
}

fn load<T: DeserializeOwned + Default>(path: &Path, repeats: Repeats) -> Result<Loaded<T>, Error> {
    let text = text(path)?;
    let Some(root) = parse(path, &text)?.filter(|root| root.as_null_keyword().is_none()) else {
        return Ok(Loaded::default());
    };
    let fault = |problem: String, node: &Node<'_>| {
        let line = text[..node.start()].matches('\n').count() + 1;
        bad_config(format!("{}: {problem} on line {line}", path.display()))
    };
    let loaded = typed(&root.clone().into()).map_err(|error| fault(describe(&error), locate(&root, error.path())))?;
    if repeats == Repeats::LastWins {
        return Ok(loaded);
    }
    let unknown = loaded.unknown_keys.iter().map(String::as_str).collect();
    match contradiction(&root, "", &unknown) {
        Some((key, node)) => Err(fault(format!("`{key}` gets a second, different value"), node)),
        None => Ok(loaded),
    }
}

/// Every type is read through this one deserializer, as each other one would add its own copy of their code.
pub(crate) fn typed<T: DeserializeOwned>(json: &Value) -> Result<Loaded<T>, Mismatch> {
    let mut unknown_keys = Vec::new();
    let value = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(json, &mut note(&mut unknown_keys)))?;
    Ok(Loaded { value, unknown_keys })
}

type Mismatch = serde_path_to_error::Error<serde_json::Error>;

fn note(keys: &mut Vec<String>) -> impl FnMut(serde_ignored::Path<'_>) {
    |key| keys.push(key.to_string().replace(".?", ""))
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

fn parse<'a>(path: &Path, text: &'a str) -> Result<Option<Node<'a>>, Error> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options());
    match parsed.map_err(|error| invalid(path, text, &error))?.value {
        // Serde would take a list for a struct's fields in order.
        Some(Node::Array(_)) => {
            Err(bad_config(format!("{}: it holds a list, and must hold an object in {{ }}", path.display())))
        }
        root => Ok(root),
    }
}

/// The value at `path`, or the nearest above it.
fn locate<'a>(root: &'a Node<'a>, path: &serde_path_to_error::Path) -> &'a Node<'a> {
    path.iter().fold(root, |node, segment| {
        let inner = match (node, segment) {
            (Node::Array(list), Segment::Seq { index }) => list.elements.get(*index),
            (Node::Object(object), Segment::Map { key }) => {
                object.properties.iter().rfind(|it| it.name.as_str() == key).map(|it| &it.value)
            }
            _ => None,
        };
        inner.unwrap_or(node)
    })
}

/// A key with two values in one object, unless it means nothing anyway. Some people write comments under `"//"`.
fn contradiction<'a>(node: &'a Node<'a>, at: &str, unknown: &HashSet<&str>) -> Option<(String, &'a Node<'a>)> {
    let children: Vec<(String, _)> = match node {
        Node::Array(list) => list.elements.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect(),
        Node::Object(object) => object.properties.iter().map(|it| (it.name.as_str().into(), &it.value)).collect(),
        _ => return None,
    };
    let (mut seen, json) = (HashMap::new(), |node: &Node<'_>| Value::from(node.clone()));
    children.into_iter().find_map(|(name, child)| match format!("{at}{name}") {
        key if name == "//" || unknown.contains(&*key) => None,
        key if seen.insert(name, child).is_some_and(|earlier| json(earlier) != json(child)) => Some((key, child)),
        key => contradiction(child, &format!("{key}."), unknown),
    })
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
    let advice = advice(text, error).map(|advice| format!(". {advice}")).unwrap_or_default();
    bad_config(format!("{}: {error}{advice}", path.display()))
}

pub(crate) fn describe(error: &Mismatch) -> String {
    let problem = error.to_string();
    // A string in the wrong place may well be a key.
    let quoted = problem.split_once("string \"").and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?)));
    let shown =
        quoted.filter(|(_, (text, _))| text.len() >= 16).map(|(before, (_, after))| format!("{before}string{after}"));
    in_json_terms(shown.unwrap_or(problem))
}

/// Serde names the Rust type that it expected.
fn in_json_terms(problem: String) -> String {
    let Some((before, kind)) = problem.rsplit_once(", expected ") else { return problem };
    let kind = match kind {
        "u16" | "u32" | "u64" | "usize" => "a whole number of 0 or more",
        "f64" => "a number",
        "a sequence" => "a list",
        _ if kind == "a map" || kind.starts_with("struct ") => "an object",
        _ => kind,
    };
    format!("{before}, expected {kind}")
}

/// For the faults of syntax that are hard to see.
fn advice(text: &str, error: &ParseError) -> Option<&'static str> {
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
    lock.lock()?;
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
        assert_eq!(read_json(&path).unwrap()["key"], "small");
    }
}
