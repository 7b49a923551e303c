//! The fuzz target for session files.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;

use rpi_protocol::{Entry, EntryBody, Message};

use crate::Store;
use crate::context::Context;
use crate::log::{Line, Tree};

/// A file is refused and left as it is, or else it loses no byte and can be continued. Reading it from its last
/// compaction gives the model what reading all of it does.
pub fn session(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("session.jsonl");
    fs::write(&path, input).unwrap();
    let store = Store { cwd: folder.path().into(), root: Some(folder.path().into()), ..Store::default() };
    let Ok(opened) = store.open(&path) else { return assert_eq!(fs::read(&path).unwrap(), input) };

    let mut log = opened.log;
    let added =
        log.append("added by the fuzz target".into(), EntryBody::Message { message: Message::user("a").into() });
    let (added, location, context) = (added.unwrap(), log.location().unwrap(), seen(log.tree()));
    drop(log);

    let torn = fs::read(folder.path().join("session.jsonl.torn")).unwrap_or_default();
    let kept = input.strip_suffix(&torn[..]).expect("only the end is set aside");
    assert!(fs::read(&path).unwrap().starts_with(kept));

    let stored = fs::read(&location).unwrap();
    let mut log = store.open(location.as_ref()).unwrap().log;
    assert_eq!(fs::read(&location).unwrap(), stored, "one recovery is enough");
    let leaf = |tree: &Tree| tree.branch().next().map(|leaf: &Arc<Entry>| (leaf.id.clone(), leaf.body.clone()));
    let expected = (Some((added.id.clone(), added.body.clone())), context);
    assert_eq!((leaf(log.tree()), seen(log.tree())), expected);
    // That an id was used before the compaction cannot be seen from there.
    if !repeats_an_id(input) {
        let whole = log.whole().unwrap();
        assert_eq!((leaf(whole), seen(whole)), expected);
    }
}

fn repeats_an_id(file: &[u8]) -> bool {
    let (mut lines, mut ids) = (file.split(|byte| *byte == b'\n').map(Line::parse), HashSet::new());
    lines.any(|line| matches!(line, Ok(Line::Entry { entry, .. }) if !ids.insert(entry.id.clone())))
}

fn seen(tree: &Tree) -> String {
    serde_json::to_string(Context::of(tree).messages()).unwrap()
}

#[test]
fn seeds() {
    testkit::run_seeds("session", session);
}
