//! What a server returns, as what a model can take.

use rpi_agent::{Secrets, blocking};
use rpi_protocol::{Block, Image, ToolOutput};
use serde_json::Value;

/// The same cap as the built-in tools have.
const MAX_TEXT_BYTES: usize = 50 << 10;

/// `parts` are content blocks, or the contents of a resource.
pub(super) async fn output(parts: &[Value], structured: &Value, secrets: &Secrets) -> ToolOutput {
    let mut content = Vec::new();
    for part in parts {
        content.push(block(if part["type"] == "resource" { &part["resource"] } else { part }).await);
    }
    if !structured.is_null() && content.iter().all(|block| block.as_text().is_none()) {
        content.push(Block::text(structured.to_string()));
    }
    // Before the cut, which must not leave half a key.
    secrets.mask_blocks(&mut content);
    let mut room = MAX_TEXT_BYTES;
    for block in &mut content {
        let Block::Text { text, .. } = block else { continue };
        let kept = text.floor_char_boundary(room);
        if kept < text.len() {
            *text =
                format!("{}\n[{} more bytes were left out. Ask for less at a time.]", &text[..kept], text.len() - kept);
        }
        room -= kept;
    }
    let details =
        Some(structured).filter(|value| value.to_string().len() <= MAX_TEXT_BYTES).cloned().unwrap_or_default();
    ToolOutput { content, details, ..ToolOutput::default() }
}

async fn block(part: &Value) -> Block {
    let field = |key: &str| part[key].as_str();
    match (field("text"), field("data").or(field("blob")), field("mimeType")) {
        (Some(text), ..) => Block::text(text),
        (_, Some(data), Some(kind)) if kind.starts_with("image/") => {
            let image = Image { data: data.to_owned(), mime_type: kind.to_owned() };
            blocking(|| rpi_tools::fit_image(image))
                .await
                .map_or_else(|error| Block::text(format!("[{error}]")), Block::Image)
        }
        (_, Some(_), kind) => Block::text(format!("[Data of type {} was left out.]", kind.unwrap_or("unknown"))),
        _ => Block::text(part.to_string()),
    }
}
