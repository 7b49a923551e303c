//! A session with the built-in tools that is saved to a file, closed, and continued.

use rpi_harness::Builder;
use rpi_harness::ai::ScriptedProvider;
use rpi_harness::log::JsonlStorage;
use rpi_harness::protocol::Command;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let note = serde_json::json!({ "path": "note.txt", "content": "Buy milk." });
    let model = ScriptedProvider::new().call("write", note).say("Noted.").say("You wanted milk.");

    for (prompt, messages_after) in [("Note that I need milk.", 4), ("What did I need?", 6)] {
        let storage = JsonlStorage::open_or_new(folder.path().join("session.jsonl"))?;
        let mut client = Builder::new(model.clone(), folder.path()).storage(storage).start()?.attach();
        println!("{}", client.prompt(prompt).await?);
        let entries = client.snapshot().await?.recent.entries;
        assert_eq!(entries.iter().filter_map(|entry| entry.message()).count(), messages_after);
        client.call(Command::Close).await?;
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("note.txt"))?, "Buy milk.");
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
