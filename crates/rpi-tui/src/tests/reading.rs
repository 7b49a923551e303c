//! The full-screen transcript.

use super::*;

fn opened() -> Rig {
    let mut rig = Rig::new(50, 8);
    for number in 0..20 {
        rig.exchange(&format!("prompt {number}"), &format!("answer {number}"));
    }
    rig.press("ctrl+o");
    rig.reply(Reply::Entries(rig.page()));
    rig
}

fn top(rig: &Rig) -> String {
    rig.screen().lines().next().unwrap().to_owned()
}

#[test]
fn new_output_keeps_the_place_and_is_there_after_closing() {
    let mut rig = opened();
    assert!(rig.terminal.screen().alternate_screen());
    rig.press("[ [");
    let place = top(&rig);
    rig.exchange("later", "while reading");
    assert_eq!((top(&rig), place.as_str()), (place.clone(), "› prompt 17"));
    rig.press("G");
    rig.start_run("last");
    rig.stream("followed");
    rig.sees("followed");
    rig.press("ctrl+o");
    assert!(!rig.terminal.screen().alternate_screen());
    rig.sees("answer 19\n\n› later\n\nwhile reading\n\n› last\n\nfollowed");
    assert_eq!(rig.all().matches("answer 19").count(), 1);
}

#[test]
fn search_finds_text_in_any_case_and_goes_round() {
    let mut rig = opened();
    let current = |rig: &Rig| rig.screen().lines().find(|row| row.starts_with("answer")).map(str::to_owned);
    rig.enter("/ANSWER 7");
    assert_eq!(rig.cells(vt100::Cell::underline), "answer 7");
    rig.press("g n");
    assert_eq!(current(&rig).unwrap(), "answer 7");
    rig.enter("/nowhere");
    rig.sees("no match");
}

#[test]
fn folded_output_and_summaries_are_unfolded_and_older_pages_are_fetched() {
    let mut rig = Rig::new(50, 30);
    rig.tool("read", json!({ "path": "a" }), ToolOutput::text("the file's text"));
    rig.store(EntryBody::Compaction(Compaction { summary: "the summary's text".into(), ..Compaction::default() }));
    rig.lacks("'s text");
    rig.press("ctrl+o");
    rig.reply(Reply::Entries(Page { entries: rig.entries[1..].to_vec(), has_older: true }));
    let older = rig.reply(Reply::Entries(Page { entries: rig.entries[..1].to_vec(), has_older: false }));
    assert!(matches!(older, Command::GetEntries { before: Some(id), .. } if id == "1"));
    rig.sees_all(&["✓ read a · 1 line · 5ms\n  │ the file's text", "the summary's text"]);
}

#[test]
fn an_empty_transcript_gives_way_to_typing() {
    let mut rig = Rig::new(50, 8);
    rig.press("ctrl+o");
    assert!(rig.terminal.screen().alternate_screen());
    rig.write("quick");
    rig.sees("› quick");
}
