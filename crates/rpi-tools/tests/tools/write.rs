use rpi_agent::MASK;
use serde_json::json;

use crate::{Said, Scratch};

async fn write(scratch: &Scratch, path: &str, content: &str) -> Said {
    scratch.call("write", json!({ "path": path, "content": content })).await
}

#[tokio::test]
async fn a_new_file_gets_its_folders_and_the_usual_mode() {
    let scratch = Scratch::new();
    assert_eq!(write(&scratch, "a/b/new", "1\n2\n").await.ok(), "Wrote 2 lines to a/b/new.");
    let modes = scratch.sh("touch a/b/other; ls -lA a/b | tail -n +2 | cut -c1-10 | uniq -c");
    assert_eq!((scratch.get("a/b/new").as_str(), modes.split_whitespace().next()), ("1\n2\n", Some("2")));
}

#[tokio::test]
async fn links_and_modes_survive() {
    let scratch = Scratch::new();
    scratch.sh("echo old > script; chmod 750 script; ln -s script link; ln -s sub/later dangling; echo a longer text > one; ln one two");
    let said = write(&scratch, "link", "new\n").await;
    assert_eq!(said.details().diff.unwrap(), "-1 old\n+1 new");
    write(&scratch, "dangling", "made\n").await.ok();
    write(&scratch, "one", "both\n").await.ok();
    let seen = scratch.sh("readlink link; readlink dangling; ls -l script | cut -c1-10; cat script sub/later two; ls -A | wc -l | tr -d ' '");
    assert_eq!(seen, "script\nsub/later\n-rwxr-x---\nnew\nmade\nboth\n6\n");
}

#[tokio::test]
async fn a_link_that_names_another_with_a_slash_is_followed_to_the_end() {
    let scratch = Scratch::new();
    scratch.sh("ln -s second/ first; ln -s folder second");
    write(&scratch, "first/file", "made\n").await.ok();
    assert_eq!(scratch.sh("readlink second; cat folder/file"), "folder\nmade\n");
}

#[tokio::test]
async fn a_file_that_changed_since_it_was_read_must_be_read_again() {
    let scratch = Scratch::new();
    let read = || scratch.call("read", json!({ "path": "f" }));
    scratch.put("f", "one\ntwo\n");
    read().await.ok();
    scratch.put("f", "ONE\ntwo\n");
    write(&scratch, "f", "mine").await.fails_with("Read it again");

    // An edit goes through, but does not show the model the other change.
    scratch.call("edit", json!({ "path": "f", "oldText": "two", "newText": "2" })).await.ok();
    write(&scratch, "./f", "mine").await.fails_with("Read it again");
    assert_eq!(scratch.get("f"), "ONE\n2\n");

    read().await.ok();
    scratch.sh("touch f");
    write(&scratch, "f", "mine").await.ok();
    write(&scratch, "f", "mine again").await.ok();
}

#[tokio::test]
async fn what_cannot_be_written_is_left_alone() {
    let scratch = Scratch::new();
    scratch.sh("mkfifo fifo; mkdir folder; ln -s loop loop; echo key > f");
    write(&scratch, "fifo", "x").await.fails_with("not a regular file");
    write(&scratch, "folder", "x").await.fails_with("it is a folder");
    write(&scratch, "new/", "x").await.fails_with("names a folder");
    write(&scratch, "loop", "x").await.fails_with("Cannot open loop");
    write(&scratch, "f/below", "x").await.fails_with("Cannot open f/below");

    write(&scratch, "f", &format!("KEY={MASK}")).await.fails_with("stands in for a key");
    scratch
        .call("edit", json!({ "path": "f", "oldText": "key", "newText": MASK }))
        .await
        .fails_with("stands in for a key");
    scratch.bash(&format!("echo '{MASK}' > f")).await.fails_with("stands in for a key");
    assert_eq!(scratch.sh("cat f; ls -A"), "key\nf\nfifo\nfolder\nloop\n");
}
