use std::fs;

use serde_json::{Value, json};

use crate::{Said, Scratch};

async fn edit(before: &[u8], edits: Value) -> (Said, Vec<u8>) {
    let scratch = Scratch::new();
    scratch.put("f", before);
    let said = scratch.call("edit", json!({ "path": "f", "edits": edits })).await;
    (said, fs::read(scratch.path("f")).unwrap())
}

async fn check(before: impl AsRef<[u8]>, old: &str, new: &str, after: impl AsRef<[u8]>) {
    let (said, file) = edit(before.as_ref(), json!([{ "oldText": old, "newText": new }])).await;
    said.ok();
    assert_eq!(file.escape_ascii().to_string(), after.as_ref().escape_ascii().to_string());
}

async fn refused(before: impl AsRef<[u8]>, old: &str, new: &str, error: &str) {
    let (said, file) = edit(before.as_ref(), json!([{ "oldText": old, "newText": new }])).await;
    said.fails_with(error);
    assert_eq!(file, before.as_ref());
}

#[tokio::test]
async fn line_ends_follow_the_file() {
    check("a\r\nb\r\nc", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc").await;
    check("a\r\nb", "b", "b\nc", "a\r\nb\r\nc").await;
    check("a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n").await;
    check("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n").await;
    check("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nC\nd", "a\r\nB\nC\r\nd\n").await;
    check("a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r").await;
    check("x = '\r'\ny\n", "y", "z", "x = '\r'\nz\n").await;
    check("a\nb\n", "a\n", "", "b\n").await;
}

#[tokio::test]
async fn a_loose_match_changes_only_what_it_matched() {
    check("“keep” ½ it’s — fine  \n", "it's", "it is", "“keep” ½ it is — fine  \n").await;
    check("a  \n“b”\t\nc \n", "a\n\"b\"\nc", "a\n\"b\"\nC", "a  \n“b”\t\nC \n").await;
    check("x\u{a0}= 1 − 2\n", "x = 1 - 2", "y", "y\n").await;
    check("cafe\u{301}!", "café", "tea", "tea!").await;
    check("it's it’s", "it's", "x", "x it’s").await;
    refused("½ ’", "2 '", "x", "not found").await;
    refused("l’é", "l'e", "x", "not found").await;
    refused("\tindented\n", "    indented", "x", "not found").await;
    refused("ab\n", " ", "x", "not found").await;
}

#[tokio::test]
async fn encodings_survive() {
    check("\u{feff}a\n", "a", "é", "\u{feff}é\n").await;
    check(b"\xff\xfea\0\r\0\n\0", "a", "é\n😀", b"\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\x00\xde\r\0\n\0").await;
    check(b"\xfe\xff\0a\0b", "b", "c", b"\xfe\xff\0a\0c").await;
    check(b"caf\xe9 = 1\n", "= 1", "= 2", b"caf\xe9 = 2\n").await;
    check(b"caf\xe9 = 1\n", "caf\u{fffd} = 1", "let caf\u{fffd} = 2", b"let caf\xe9 = 2\n").await;
    check(["ééé a ".as_bytes(), b"\xff"].concat(), "a", "ü", ["ééé ü ".as_bytes(), b"\xff"].concat()).await;
    refused(b"caf\xe9 = 1\n", "1", "é", "cannot be written faithfully").await;
    refused(b"\xe9 \xe8", "\u{fffd} \u{fffd}", "\u{fffd}", "cannot be written faithfully").await;
    refused(b"\xff\xfea\0\x00\xd8", "a", "b", "damaged UTF-16").await;
}

#[tokio::test]
async fn all_edits_apply_to_the_original_or_none_does() {
    let pair = |old: &str, new: &str| json!({ "oldText": old, "newText": new });
    let (said, file) = edit(b"a b", json!([pair("b", "a"), pair("a", "b")])).await;
    assert_eq!((said.ok(), &file[..]), ("Made 2 edits in f.", &b"b a"[..]));
    for lenient in [pair("a", "b"), json!([pair("a", "b")]).to_string().into()] {
        assert_eq!(edit(b"a", lenient).await.1, b"b");
    }
    for (edits, error) in [
        (json!([pair("ab", "x"), pair("z", "y")]), "edits[1].oldText was not found"),
        (json!([pair("bc", "x"), pair("ab", "y")]), "edits[1] and edits[0] overlap"),
        (json!([pair("", "x")]), "oldText is empty"),
        (json!([pair("a", "a")]), "already holds"),
        (json!([]), "at least one"),
    ] {
        let (said, file) = edit(b"abc", edits).await;
        said.fails_with(error);
        assert_eq!(file, b"abc");
    }
}

#[tokio::test]
async fn a_failed_match_shows_what_the_next_try_needs() {
    let file =
        "use std::fs;\n\nfn one() {\n\tlet total = add(1, 2);\n\treturn total;\n}\n\nfn two() {\n\treturn total;\n}\n";
    let closest = "Closest are lines 3-6:\nfn one() {\n\tlet total = add(1, 2);\n\treturn total;\n}";
    refused(file, "    let total = add(1, 3);\n    return total;", "", closest).await;
    refused(file, "return total", "", "matches 2 places").await;
    refused(file, "return total", "", "At line 9:\nfn two() {\n\treturn total;\n}").await;
    refused(file, "quite a different idea", "", "nor anything like it").await;
    refused("aaa", "aa", "b", "matches 2 places").await;
}

#[tokio::test]
async fn the_details_hold_the_diff() {
    let file: String = (1..=120).map(|number| format!("line {number}\n")).collect();
    let edits = json!([{ "oldText": "line 60\n", "newText": "" }, { "oldText": "line 120\n", "newText": "end" }]);
    let details = edit(file.as_bytes(), edits).await.0.details();
    let context = |numbers: std::ops::Range<u32>, shift| {
        numbers.map(move |number| format!(" {:3} line {number}", number - shift))
    };
    let expected = context(56..60, 0)
        .chain(["- 60 line 60".to_owned()])
        .chain(context(61..65, 1))
        .chain(["     ...".to_owned()])
        .chain(context(116..120, 1))
        .chain(["-120 line 120".to_owned(), "+119 end".to_owned()]);
    assert_eq!(details.diff.unwrap(), expected.collect::<Vec<_>>().join("\n"));
    assert_eq!(details.first_changed_line, Some(60));
    let patch = details.patch.unwrap();
    assert!(patch.starts_with("--- f\n+++ f\n@@ -56,9 +56,8 @@\n line 56\n"), "{patch}");
    assert!(patch.ends_with("-line 120\n+end\n\\ No newline at end of file\n"), "{patch}");
}

#[tokio::test]
async fn random_edits_touch_nothing_around_the_match() {
    let scratch = Scratch::new();
    let pieces: [&[u8]; 10] =
        [b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xff", "’".as_bytes(), "½".as_bytes(), "é".as_bytes()];
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut noise =
            || (0..random.usize(..30)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect::<Vec<_>>();
        let (head, tail) = (noise(), noise());
        scratch.put("f", [&head, "<“x”  \r\ny>".as_bytes(), &tail].concat());
        scratch.call("edit", json!({ "path": "f", "oldText": "<\"x\"\ny>", "newText": "z" })).await.ok();
        assert_eq!(fs::read(scratch.path("f")).unwrap(), [&head, &b"z"[..], &tail].concat(), "seed {seed}");
    }
}
