use std::sync::{Arc, Mutex};

use rpi_agent::{BoxFuture, Call, ToolError};
use rpi_tools::{ClientFiles, FileAccess, Lines};
use serde_json::json;

use crate::Scratch;

/// Holds one buffer, which every path but `missing` names.
#[derive(Default)]
struct Editor {
    buffer: Mutex<String>,
    requests: Mutex<Vec<(String, Option<Lines>)>>,
}

impl ClientFiles for Editor {
    fn read<'a>(
        &'a self,
        path: &'a str,
        lines: Option<Lines>,
        _: &'a Call,
    ) -> BoxFuture<'a, Result<String, ToolError>> {
        self.requests.lock().unwrap().push((path.to_owned(), lines));
        let Lines { first, limit } = lines.unwrap_or(Lines { first: 1, limit: usize::MAX });
        let text = self.buffer.lock().unwrap().split_inclusive('\n').skip(first - 1).take(limit).collect();
        Box::pin(
            async move { if path.ends_with("missing") { Err("not_found: no such buffer".into()) } else { Ok(text) } },
        )
    }

    fn write<'a>(&'a self, _: &'a str, content: &'a str, _: &'a Call) -> BoxFuture<'a, Result<(), ToolError>> {
        content.clone_into(&mut self.buffer.lock().unwrap());
        Box::pin(async { Ok(()) })
    }
}

fn with_editor(reads: bool, writes: bool) -> (Scratch, Arc<Editor>) {
    let (scratch, editor) = (Scratch::new(), Arc::new(Editor::default()));
    scratch.put("f", "disk");
    *editor.buffer.lock().unwrap() = "a\r\nb\r\nc\r\n".to_owned();
    scratch.workspace.set_file_access(FileAccess::new(editor.clone(), reads, writes));
    (scratch, editor)
}

#[tokio::test]
async fn the_client_holds_the_files() {
    let (scratch, editor) = with_editor(true, true);
    let page = scratch.call("read", json!({ "path": "@x/../f", "offset": 2, "limit": 1 })).await;
    assert_eq!(page.ok(), "b\r\n\n[More content may remain; total line count unknown. Use offset=3 to continue.]");
    scratch.call("edit", json!({ "path": "f", "oldText": "a\nb", "newText": "x\ny" })).await.ok();
    assert_eq!(*editor.buffer.lock().unwrap(), "x\r\ny\r\nc\r\n");
    let path = scratch.path("f").display().to_string();
    assert_eq!(*editor.requests.lock().unwrap(), [(path.clone(), Some(Lines { first: 2, limit: 2 })), (path, None)]);

    scratch.call("write", json!({ "path": "new/g", "content": "whole" })).await.ok();
    assert_eq!((editor.buffer.lock().unwrap().as_str(), scratch.sh("ls; cat f").as_str()), ("whole", "f\ndisk"));
}

#[tokio::test]
async fn nothing_falls_back_to_the_disk_or_past_the_sandbox() {
    let (scratch, _) = with_editor(true, true);
    scratch.put("missing", "disk");
    scratch.call("read", json!({ "path": "missing" })).await.fails_with("not_found");
    scratch.call("read", json!({ "path": "~/f" })).await.fails_with("invalid_path");
    scratch.call("write", json!({ "path": "../f", "content": "" })).await.fails_with("sandbox blocked");
}

#[tokio::test]
async fn half_an_authority_refuses_what_would_mix_the_two() {
    let edit = json!({ "path": "f", "oldText": "disk", "newText": "b" });
    let write = json!({ "path": "f", "content": "new" });
    let (scratch, _) = with_editor(true, false);
    assert_eq!(scratch.call("read", json!({ "path": "f" })).await.ok(), "a\r\nb\r\nc\r\n");
    scratch.call("write", write.clone()).await.fails_with("unsupported");
    scratch.call("edit", edit.clone()).await.fails_with("unsupported");

    let (scratch, editor) = with_editor(false, true);
    scratch.call("write", write).await.ok();
    scratch.call("edit", edit).await.fails_with("unsupported");
    assert_eq!(scratch.call("read", json!({ "path": "f" })).await.ok(), "disk");
    assert_eq!(*editor.buffer.lock().unwrap(), "new");
}
