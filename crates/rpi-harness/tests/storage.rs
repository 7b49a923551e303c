//! One suite that every storage backend passes, through a session's own commands.

use std::io;

use rpi_harness::Builder;
use rpi_harness::ai::ScriptedProvider;
use rpi_harness::log::{JsonlStorage, MemoryStorage, Storage};
use rpi_protocol::{BranchQuery, Client, Command, Error, ErrorCode, Event, Identity, Outcome, Reply, ask};
use serde_json::json;

fn open(storage: impl Storage + 'static) -> Client {
    let model = ScriptedProvider::new().say("One.").say("Two.").say("Summary.");
    Builder::new(model, std::env::temp_dir()).storage(storage).start().unwrap().attach()
}

async fn append(client: &mut Client, number: u64) -> Result<String, Error> {
    let command = Command::AppendEntry { custom_type: "n".to_owned(), data: Some(json!(number)) };
    Ok(ask!(client, command, Reply::Appended { id } => id))
}

async fn numbers(client: &mut Client, newest_first: bool) -> Result<Vec<u64>, Error> {
    let query = BranchQuery { custom_types: vec!["n".to_owned()], newest_first, ..BranchQuery::default() };
    let entries = ask!(client, Command::GetCustomEntries(query), Reply::Entries(page) => page.entries);
    Ok(entries.iter().filter_map(|entry| entry.custom("n")).collect())
}

async fn identity(client: &mut Client) -> Result<Identity, Error> {
    Ok(ask!(client, Command::GetIdentity, Reply::Identity(identity) => identity))
}

async fn suite<S: Storage + 'static>(storage: impl Fn() -> S) -> Result<(), Error> {
    let mut client = open(storage());
    let first = append(&mut client, 1).await?;
    append(&mut client, 2).await?;
    assert_eq!(identity(&mut client).await?.generation, 0);
    client.call(Command::Navigate { target: Some(first), summarize: false, instructions: None }).await?;
    let generation = identity(&mut client).await?.generation;
    append(&mut client, 3).await?;
    assert_eq!([client.prompt("a\nb").await?, client.prompt("é").await?], ["One.", "Two."]);
    client.call(Command::SetName { name: Some("Kept".to_owned()) }).await?;
    client.call(Command::Compact { instructions: None }).await?;
    while !matches!(client.events.next().await.unwrap(), Event::RunEnd(end) if end.outcome == Outcome::Completed) {}
    let (before, was) = (identity(&mut client).await?, client.snapshot().await?);
    assert!(generation > 0 && before.generation == generation);
    client.call(Command::Close).await?;

    let mut client = open(storage());
    let after = identity(&mut client).await?;
    assert_ne!(after.binding_id, before.binding_id);
    assert_eq!(after, Identity { binding_id: after.binding_id.clone(), ..before });
    assert_eq!([numbers(&mut client, false).await?, numbers(&mut client, true).await?], [[1, 3], [3, 1]]);
    let now = client.snapshot().await?;
    assert_eq!((now.recent, now.state.name, now.meter), (was.recent, was.state.name, was.meter));
    assert_eq!(ask!(client, Command::GetJournal, Reply::Journal(records) => records.len()), 6);
    Ok(())
}

#[tokio::test]
async fn memory() {
    let storage = MemoryStorage::default();
    suite(|| storage.clone()).await.unwrap();
}

#[tokio::test]
async fn jsonl() {
    let folder = tempfile::tempdir().unwrap();
    suite(|| JsonlStorage::open_or_new(folder.path().join("s.jsonl")).unwrap()).await.unwrap();
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let storage = |name| rpi_harness::log::SqliteStorage::open(folder.path().join("s.db"), name).unwrap();
    for name in ["one", "another"] {
        suite(|| storage(name)).await.unwrap();
    }
    let (mut ahead, mut behind) = (open(storage("one")), open(storage("one")));
    append(&mut ahead, 4).await.unwrap();
    assert_eq!(append(&mut behind, 5).await.unwrap_err().code, ErrorCode::Storage);
}

#[tokio::test]
async fn a_backend_that_does_not_vouch_for_lane_moves_has_no_identity() {
    struct Own(MemoryStorage);
    impl Storage for Own {
        fn read(&mut self, line: &mut dyn FnMut(&[u8])) -> io::Result<()> {
            self.0.read(line)
        }

        fn append(&mut self, lines: &[u8]) -> io::Result<()> {
            self.0.append(lines)
        }
    }
    let mut client = open(Own(MemoryStorage::default()));
    assert_eq!(client.prompt("a").await.unwrap(), "One.");
    assert_eq!(identity(&mut client).await.unwrap_err().code, ErrorCode::Unsupported);
}

#[cfg(unix)]
#[tokio::test]
async fn a_note_that_waits_for_a_run_survives_a_crash() {
    use rpi_protocol::{CustomMessage, Message};

    let (mut storage, mut at_the_crash) = (MemoryStorage::default(), MemoryStorage::default());
    let mut client = open(storage.clone());
    append(&mut client, 1).await.unwrap();
    client.call(Command::Shell { command: "sleep 600".to_owned(), share: true }).await.unwrap();
    let message = Box::new(Message::Custom(CustomMessage::note("n", "Kept.", true)));
    client.call(Command::AppendMessage { message }).await.unwrap();
    storage.read(&mut |line| at_the_crash.append(&[line, b"\n"].concat()).unwrap()).unwrap();
    client.call(Command::Close).await.unwrap();

    let mut client = open(at_the_crash);
    client.prompt("on").await.unwrap();
    assert!(json!(client.snapshot().await.unwrap().recent).to_string().contains("Kept."));
}
