//! `edit`. It changes the matched bytes and no others, whatever the file's encoding and line ends.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod locate;
mod rewrite;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use rpi_agent::{Call, Secrets, ToolError, ToolResult, blocking, parse_arguments};
use rpi_protocol::{ToolDetails, ToolOutput};
use serde::Deserialize;
use serde_json::Value;

use self::locate::Haystack;
use super::refuse_mask;
use crate::files::{Purpose, Target};
use crate::{Diff, Workspace, arguments};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    path: String,
    #[serde(default)]
    edits: Value,
    old_text: Option<String>,
    new_text: Option<String>,
    #[serde(default, deserialize_with = "arguments::text")]
    unsandboxed: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Edit {
    old_text: String,
    new_text: String,
}

impl Arguments {
    /// Besides a list, models send a single edit, a list as JSON text, and the two texts at the top level.
    fn take_edits(&mut self) -> Result<Vec<Edit>, ToolError> {
        if let Value::String(json) = &self.edits {
            self.edits = serde_json::from_str(json).map_err(|error| format!("Invalid arguments: edits: {error}"))?;
        }
        let mut edits = match &self.edits {
            Value::Null => Vec::new(),
            edit @ Value::Object(_) => vec![parse_arguments(edit)?],
            edits => parse_arguments(edits)?,
        };
        let single = self.old_text.take().zip(self.new_text.take());
        edits.extend(
            single.map(|(old_text, new_text)| Edit { old_text, new_text }).filter(|edit| !edits.contains(edit)),
        );
        if edits.is_empty() {
            return Err("Invalid arguments: edits must hold at least one oldText and newText.".into());
        }
        Ok(edits)
    }
}

pub async fn edit(workspace: &Workspace, mut arguments: Arguments, call: &Call) -> ToolResult {
    let edits = arguments.take_edits()?;
    edits.iter().try_for_each(|edit| refuse_mask(&edit.old_text).and(refuse_mask(&edit.new_text)))?;
    let (path, count) = (&arguments.path, edits.len());
    let target = Target::open(workspace, path, Purpose::Edit, call).await?;

    let (old, name, secrets) =
        (target.content.clone().unwrap_or_default(), path.clone(), workspace.config.secrets.clone());
    let (new, details) = blocking(move || edit_file(&old, &edits, &name, &secrets))
        .await
        .map_err(|problem| format!("{path} was not changed: {problem}"))?;
    let diff = |_: &[u8]| details.diff.clone().unwrap_or_default();
    target.save(new, diff, arguments.unsandboxed.as_deref(), call).await?;
    let text = format!("Made {count} edit{} in {path}.", if count == 1 { "" } else { "s" });
    Ok(ToolOutput::text(text).with_details(details))
}

/// The file's new bytes. UTF-16 is edited as UTF-8, and anything else as it is.
fn edit_file(file: &[u8], edits: &[Edit], path: &str, secrets: &Secrets) -> Result<(Vec<u8>, ToolDetails), String> {
    let (encoding, bom_length) = Encoding::for_bom(file).unwrap_or((UTF_8, 0));
    let (bom, body) = file.split_at(bom_length);
    let old = if encoding == UTF_8 {
        Cow::Borrowed(body)
    } else {
        let text = encoding.decode_without_bom_handling_and_without_replacement(body);
        Cow::Owned(
            text.ok_or("it is damaged UTF-16, which cannot be written back faithfully.")?.into_owned().into_bytes(),
        )
    };
    let mut new = apply(&old, edits, secrets)?;
    let details = Diff::new(&old, &new).details(path);
    if encoding != UTF_8 {
        let bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        new = String::from_utf8_lossy(&new).encode_utf16().flat_map(bytes).collect();
    }
    new.splice(..0, bom.iter().copied());
    Ok((new, details))
}

fn apply(text: &[u8], edits: &[Edit], secrets: &Secrets) -> Result<Vec<u8>, String> {
    let (haystack, style) = (Haystack::new(text, secrets), rewrite::Style::of(text));
    let mut changes = Vec::new();
    for (index, edit) in edits.iter().enumerate() {
        let field = |name: &str| if edits.len() == 1 { name.to_owned() } else { format!("edits[{index}].{name}") };
        let range = haystack.locate(&edit.old_text).map_err(|problem| format!("{} {problem}", field("oldText")))?;
        let bytes = style.rewrite(range.clone(), edit).map_err(|problem| format!("{} {problem}", field("newText")))?;
        changes.push((range, bytes, index));
    }
    changes.sort_by_key(|(range, ..)| range.start);

    let (mut new, mut copied, mut previous) = (Vec::with_capacity(text.len() + 4096), 0, 0);
    for (range, bytes, index) in changes {
        let overlap = || format!("edits[{previous}] and edits[{index}] overlap. Merge them into one.");
        new.extend_from_slice(text.get(copied..range.start).ok_or_else(overlap)?);
        new.extend_from_slice(&bytes);
        (copied, previous) = (range.end, index);
    }
    new.extend_from_slice(&text[copied..]);
    if new == text {
        return Err("newText is what the file already holds. Line ends always follow the file.".to_owned());
    }
    Ok(new)
}
