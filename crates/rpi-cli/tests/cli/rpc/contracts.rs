//! The contracts that clients build on: images, their own files and tools, dialogs, and branch queries.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::{Api, Reply};

use super::{Rpc, column};
use crate::sessions::echoing;
use crate::support::{PIXEL, scripted};

fn encoded(width: u32, format: image::ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image::RgbImage::new(width, 1).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn content_blocks_are_checked_in_order_and_sent_unchanged() {
    let (scratch, server) = scripted(Api::Messages, [Reply::text("ok")]);
    let mut rpc = Rpc::start(&scratch, &[]);
    let text = |text: &str| json!({ "type": "text", "text": text });
    let raw = |kind: &str, data: &str| json!({ "type": "image", "mimeType": format!("image/{kind}"), "data": data });
    let image = |kind: &str, bytes: &[u8]| raw(kind, &BASE64_STANDARD.encode(bytes));
    let (dot, png, jpeg) =
        (raw("png", PIXEL), encoded(9, image::ImageFormat::Png), encoded(9, image::ImageFormat::Jpeg));
    let rotation = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let large = image("png", &[0; 180_000]);
    for (blocks, error) in [
        (json!([]), "contentBlocks must contain 1..64 blocks"),
        (json!([text(&"x".repeat(800_000))]), "serialized contentBlocks command plus LF exceeds 786432 bytes"),
        (json!([{ "type": "audio" }]), "contentBlocks[0]: block type must be text or image"),
        (json!([{ "type": "text", "text": "", "x": 1 }]), "contentBlocks[0]: text block permits only type and text"),
        (json!([text(&"x".repeat(32_768)), text("y")]), "contentBlocks[1]: aggregate text exceeds 32768 UTF-8 bytes"),
        (json!([raw("gif", PIXEL)]), "contentBlocks[0]: image MIME must be image/png or image/jpeg"),
        (json!([dot, dot, dot, dot, dot]), "contentBlocks[4]: prompt exceeds 4 images"),
        (
            json!([raw("jpeg", PIXEL), raw("png", "QQ")]),
            "contentBlocks[1]: image data must be canonical standard base64",
        ),
        (json!([raw("png", "")]), "contentBlocks[0]: image data must contain 1..262144 decoded bytes"),
        (json!([large, large, large]), "contentBlocks[2]: aggregate image data exceeds 524288 decoded bytes"),
        (json!([raw("jpeg", PIXEL)]), "contentBlocks[0]: image signature does not match the declared MIME"),
        (json!([image("png", &encoded(2001, image::ImageFormat::Png))]), "contentBlocks[0]: image header is invalid"),
        (
            json!([image("jpeg", &[&jpeg[..2], rotation, &jpeg[2..]].concat())]),
            "contentBlocks[0]: image requires orientation",
        ),
        (json!([image("png", &png[..45])]), "contentBlocks[0]: image body is invalid"),
    ] {
        let refusal = rpc.refused("prompt", json!({ "contentBlocks": blocks }));
        assert!(refusal.starts_with(error), "{refusal}");
    }
    assert!(rpc.refused("prompt", json!({ "contentBlocks": [], "images": null })).contains("`images` is unsupported"));
    assert!(rpc.refused("prompt", json!({ "contentBlocks": [], "prompt": "" })).contains("cannot be combined"));
    assert!(scratch.sessions().is_empty());

    let blocks = json!([text("before"), dot, text("after"), image("jpeg", &jpeg)]);
    rpc.call("prompt", json!({ "contentBlocks": blocks }));
    rpc.settles("completed");
    assert_eq!(server.last().transcript(), ["U before", "image", "U after", "image"]);
    assert_eq!(rpc.get("get_messages")["messages"][0]["content"], blocks);
    scratch.point_at(&server, Api::Messages, json!({ "input": ["text"] }));
    assert_eq!(
        Rpc::start(&scratch, &[]).refused("prompt", json!({ "contentBlocks": [dot] })),
        "selected model does not support image input"
    );
}

/// Answers the next file request, and returns it.
fn answer_file(rpc: &mut Rpc, mut answer: Value) -> Value {
    let request = rpc.event("file_io_request");
    answer["requestId"] = request["requestId"].clone();
    assert_eq!(rpc.call("file_io_response", answer.clone())["accepted"], true);
    assert_eq!(rpc.event("file_io_request_closed")["requestId"], request["requestId"]);
    assert_eq!(rpc.call("file_io_response", answer)["accepted"], false);
    request
}

#[test]
fn the_clients_text_is_the_truth_and_the_disk_is_never_a_fallback() {
    let read = |limit: Option<u64>| Reply::tool("read", json!({ "path": "a.txt", "limit": limit }));
    let edit =
        Reply::tool("edit", json!({ "path": "x/../a.txt", "edits": [{ "oldText": "buffer", "newText": "edited" }] }));
    let large = Reply::tool("write", json!({ "path": "a.txt", "content": "x".repeat(262_145) }));
    let (scratch, server) =
        scripted(Api::Messages, [read(Some(1)), edit, read(None), read(Some(1)), read(None), large, read(None)]);
    let file = scratch.write("a.txt", "disk");
    let mut rpc = Rpc::start(&scratch, &[]);
    rpc.call("configure_file_io", json!({ "readText": true, "writeText": true }));
    rpc.send_prompt("go");
    let content = |text: &str| json!({ "result": { "content": text } });
    let request = answer_file(&mut rpc, content("one\ntwo\n"));
    assert_eq!(json!([request["path"], request["line"], request["limit"]]), json!([file, 1, 2]));
    assert!(
        rpc.refused("configure_file_io", json!({ "readText": false, "writeText": false }))
            .starts_with("cannot configure file I/O")
    );
    assert_eq!(answer_file(&mut rpc, content("buffer text\n")).get("line"), None);
    assert_eq!(answer_file(&mut rpc, json!({ "result": {} }))["content"], "edited text\n");
    answer_file(&mut rpc, json!({ "error": { "code": "not_found", "message": "no buffer" } }));
    answer_file(&mut rpc, content("1\n2\n3\n"));
    answer_file(&mut rpc, json!({ "result": { "content": "" }, "extra": 1 }));
    rpc.event("file_io_request");
    rpc.get("abort");
    assert_eq!(
        rpc.events_until("agent_settled").iter().filter(|event| event["type"] == "file_io_request_closed").count(),
        1
    );

    let expected = [
        "Use offset=2 to continue",
        "a.txt",
        "not_found: no buffer",
        "invalid_response",
        "invalid_response",
        "too_large",
    ];
    let results = server.last().results();
    assert!(
        results.len() == 6 && results.iter().zip(expected).all(|(result, part)| result.contains(part)),
        "{results:?}"
    );
    assert_eq!(scratch.read("a.txt"), "disk");
}

#[test]
fn the_client_can_supply_tools() {
    let call = || Reply::tool("lookup", json!({ "q": 1 }));
    let (scratch, server) = scripted(Api::Messages, [call(), call(), call(), Reply::text("ok")]);
    let mut rpc = Rpc::start(&scratch, &["-t", "read"]);
    let tool = |name: &str| json!({ "tools": [{ "name": name, "description": "Looks.", "inputSchema": { "type": "object" } }] });
    assert!(rpc.refused("configure_external_tools", tool("bash")).contains("is taken"));
    assert_eq!(rpc.call("configure_external_tools", tool("lookup"))["activeTools"], json!(["read", "lookup"]));
    rpc.send_prompt("go");
    for mut answer in
        [json!({ "result": { "content": [{ "type": "text", "text": "found" }] } }), json!({ "error": "broke" })]
    {
        let request = rpc.event("external_tool_request");
        assert_eq!(request["arguments"], json!({ "q": 1 }));
        answer["requestId"] = request["requestId"].clone();
        rpc.call("external_tool_response", answer);
    }
    rpc.event("external_tool_request");
    rpc.process.finish().ok();
    assert_eq!(server.last().results(), ["found", "broke", "disconnected: the client has gone"]);
}

#[test]
fn a_permission_is_a_dialog_and_the_end_of_input_refuses_it() {
    let (scratch, _server) = scripted(
        Api::Messages,
        [Reply::bash("touch yes"), Reply::bash("touch no"), Reply::bash("touch eof"), Reply::text("ok")],
    );
    let mut rpc = Rpc::start(&scratch, &["--permission-gate"]);
    rpc.send_prompt("go");
    for permission in ["allow_once", "reject_once"] {
        let dialog = rpc.event("ui_dialog_request");
        assert!(
            dialog["ui"]["purpose"] == "permission"
                && dialog["toolCallId"].is_string()
                && dialog["ui"]["context"].as_str().unwrap().contains("touch")
        );
        let option = dialog["ui"]["options"]
            .as_array()
            .unwrap()
            .iter()
            .find(|option| option["permission"] == permission)
            .unwrap();
        rpc.call(
            "ui_dialog_response",
            json!({ "requestId": dialog["requestId"], "answer": { "kind": "selector", "values": [option["title"]] } }),
        );
        rpc.event("ui_dialog_closed");
    }
    rpc.process.finish().ok();
    assert_eq!(["yes", "no", "eof"].map(|name| scratch.project.join(name).exists()), [true, false, false]);
}

#[test]
fn the_branch_query_filters_then_orders_then_limits() {
    let (scratch, _server) = echoing(Api::Messages);
    let mut rpc = Rpc::start(&scratch, &[]);
    let ids: Vec<_> = ["a", "b", "a", " a"]
        .iter()
        .zip(0..)
        .map(|(kind, n)| rpc.call("append_entry", json!({ "customType": kind, "data": n }))["entryId"].clone())
        .collect();
    let found = |rpc: &mut Rpc, query: Value| {
        let reply = rpc.call("get_session_branch", query);
        assert_eq!(
            (&reply["filtered"], &reply["count"]),
            (&json!(true), &json!(reply["entries"].as_array().unwrap().len()))
        );
        column(&reply["entries"], "data")
    };
    assert_eq!(found(&mut rpc, json!({ "customTypes": ["a", "b", "a"] })), json!([0, 1, 2]));
    assert_eq!(found(&mut rpc, json!({ "customTypes": ["a", "b"], "afterSeq": 1, "limit": 1 })), json!([1]));
    assert_eq!(
        found(&mut rpc, json!({ "customTypes": ["a", "b"], "afterSeq": 3, "order": "newestFirst" })),
        json!([1, 0])
    );
    assert_eq!(found(&mut rpc, json!({ "customTypes": [" a", "A"], "limit": null })), json!([3]));
    for (query, error) in [
        (json!({}), "`customTypes` is required and must be a non-empty string array"),
        (json!({ "customTypes": [" "] }), "every `customTypes` item must be a non-empty string"),
        (json!({ "customTypes": ["a"], "after_seq": 1 }), "unknown query argument `after_seq`"),
        (json!({ "customTypes": ["a"], "limit": 0 }), "`limit` must be a positive integer"),
        (json!({ "customTypes": ["a"], "afterSeq": -1 }), "`afterSeq` must be a non-negative integer"),
        (json!({ "customTypes": ["a"], "order": null }), "`order` must be oldestFirst or newestFirst"),
    ] {
        assert_eq!(rpc.refused("get_session_branch", query), format!("get_session_branch: {error}"));
    }
    rpc.call("navigate", json!({ "targetId": ids[1] }));
    rpc.call("append_entry", json!({ "customType": "a" }));
    rpc.call("append_entry", json!({ "customType": "a", "data": null }));
    rpc.process.finish().ok();
    let entries =
        Rpc::start(&scratch, &["-c"]).call("get_session_branch", json!({ "customTypes": ["a"] }))["entries"].clone();
    assert_eq!(
        entries.as_array().unwrap().iter().map(|entry| entry.get("data")).collect::<Vec<_>>(),
        [Some(&json!(0)), None, Some(&Value::Null)]
    );
}

#[test]
fn the_generation_follows_moves_and_the_binding_follows_opens() {
    let (scratch, _server) = echoing(Api::Messages);
    let mut rpc = Rpc::start(&scratch, &[]);
    let fresh = rpc.get("get_tool_program_branch");
    assert_eq!(
        fresh.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["sessionId", "lane", "bindingId", "generation", "leafId"]
    );
    rpc.refused("get_tool_program_branch", json!({ "lane": "main" }));
    rpc.prompt("one");
    let appended = rpc.get("get_tool_program_branch");
    assert_eq!((&appended["generation"], &appended["bindingId"]), (&json!(0), &fresh["bindingId"]));
    rpc.call("navigate", json!({ "targetId": appended["leafId"] }));
    rpc.prompt("two");
    rpc.get("compact");
    rpc.settles("compacted");
    let moved = rpc.get("get_tool_program_branch");
    rpc.process.finish().ok();
    let reopened = Rpc::start(&scratch, &["-c"]).get("get_tool_program_branch");
    assert!(
        moved["generation"] != 0
            && reopened["generation"] == moved["generation"]
            && reopened["bindingId"] != moved["bindingId"]
    );
}
