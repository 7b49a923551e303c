//! The blocks of an editor's prompt, as the blocks of a message.

use std::path::PathBuf;

use rpi_harness::resources::file_block;
use rpi_protocol::{Block, Image};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum PromptBlock {
    Text { text: String },
    Image(Image),
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
    mime_type: Option<String>,
}

impl From<PromptBlock> for Block {
    fn from(block: PromptBlock) -> Self {
        match block {
            PromptBlock::Text { text } => Self::text(text),
            PromptBlock::Image(image) => Self::Image(image),
            PromptBlock::Resource { resource: Resource { uri, text: Some(text), .. } } => {
                Self::text(file_block(&place(&uri), &text))
            }
            PromptBlock::Resource { resource: Resource { blob: Some(data), mime_type: Some(mime_type), .. } }
                if mime_type.starts_with("image/") =>
            {
                Self::Image(Image { data, mime_type })
            }
            // The model reads it if it needs it, and so gets the editor's text.
            PromptBlock::ResourceLink { uri } | PromptBlock::Resource { resource: Resource { uri, .. } } => {
                Self::text(format!("[{}]", place(&uri).display()))
            }
        }
    }
}

/// A file's path, with any range of lines after it, or else the address as it is.
fn place(uri: &str) -> PathBuf {
    let path = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file").and_then(|url| {
        let fragment = url.fragment().map(|fragment| format!("#{fragment}")).unwrap_or_default();
        Some(format!("{}{fragment}", url.to_file_path().ok()?.display()))
    });
    path.unwrap_or_else(|| uri.to_owned()).into()
}
