//! Messages and tool calls as an editor shows them, the same live and in a replay.

use std::path::Path;

use rpi_protocol::{Block, CommandInfo, Meter, ToolCall, ToolDetails};
use serde_json::{Value, json};

pub(super) const USER: &str = "user_message_chunk";
pub(super) const ANSWER: &str = "agent_message_chunk";
pub(super) const THOUGHT: &str = "agent_thought_chunk";

pub(super) fn chunk(kind: &str, message_id: &str, block: &Block) -> Value {
    let content = match block {
        Block::Text { text, .. } | Block::Thinking { text, .. } => json!({ "type": "text", "text": text }),
        Block::Image(_) | Block::ToolCall(_) => json!(block),
    };
    json!({ "sessionUpdate": kind, "messageId": message_id, "content": content })
}

pub(super) fn call_started(call: &ToolCall, cwd: &Path) -> Value {
    let kind = match call.name.as_str() {
        "read" | "ls" | "docs" => "read",
        "write" | "edit" => "edit",
        "grep" | "find" => "search",
        "bash" | "powershell" => "execute",
        _ => "other",
    };
    let title = match call.target() {
        Some(command) if kind == "execute" => command.to_owned(),
        target => format!("{} {}", call.name, target.unwrap_or_default()).trim_end().to_owned(),
    };
    json!({
        "sessionUpdate": "tool_call", "toolCallId": call.id, "title": title, "kind": kind, "status": "in_progress",
        "rawInput": call.arguments, "locations": locations(call, cwd, call.arguments["offset"].as_u64()),
    })
}

/// `failed` is `None` while the call runs.
pub(super) fn call_changed(
    call: &ToolCall,
    cwd: &Path,
    content: &[Block],
    details: &Value,
    failed: Option<bool>,
) -> Value {
    let details = ToolDetails::of(details);
    let diff = |old: Option<&str>, new: &str| json!([{ "type": "diff", "path": path_of(call, cwd), "oldText": old, "newText": new }]);
    let content = match (&details.diff, call.arguments["content"].as_str()) {
        (Some(changes), _) => diff(Some(&side(changes, '+')), &side(changes, '-')),
        (None, Some(created)) if call.name == "write" && failed == Some(false) => diff(None, created),
        _ => content
            .iter()
            .map(|block| block.as_text().map_or_else(|| json!({ "type": "content", "content": block }), output_content))
            .collect(),
    };
    let status = failed.map_or("in_progress", |failed| if failed { "failed" } else { "completed" });
    let mut update =
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": call.id, "status": status, "content": content });
    if details.first_changed_line.is_some() {
        update["locations"] = locations(call, cwd, details.first_changed_line);
    }
    update
}

pub(super) fn usage(meter: &Meter) -> Value {
    let cost = meter.usage.known_cost().map(|amount| json!({ "amount": amount, "currency": "USD" }));
    json!({ "sessionUpdate": "usage_update", "used": meter.context_tokens, "size": meter.window, "cost": cost })
}

pub(super) fn commands(own: &[(&str, &str)], others: &[CommandInfo]) -> Value {
    let all = own.iter().copied().chain(others.iter().map(|command| (&*command.name, &*command.description)));
    let rows =
        all.map(|(name, description)| json!({ "name": name, "description": description, "input": { "hint": "" } }));
    json!({ "sessionUpdate": "available_commands_update", "availableCommands": rows.collect::<Value>() })
}

pub(super) fn text_content(markdown: &str) -> Value {
    json!({ "type": "content", "content": { "type": "text", "text": markdown } })
}

/// Editors draw text as Markdown, so output goes in a fence.
pub(super) fn output_content(text: &str) -> Value {
    text_content(&rpi_harness::fenced("", text))
}

fn path_of(call: &ToolCall, cwd: &Path) -> Option<String> {
    Some(cwd.join(call.arguments["path"].as_str()?).display().to_string())
}

fn locations(call: &ToolCall, cwd: &Path, line: Option<u64>) -> Value {
    path_of(call, cwd).into_iter().map(|path| json!({ "path": path, "line": line })).collect()
}

/// One side of a numbered diff: the text of its lines, but for those with the sign `without`.
fn side(diff: &str, without: char) -> String {
    let text = |line: &str| {
        let numbered = line.get(1..).unwrap_or_default().trim_start();
        format!(
            "{}\n",
            numbered.split_once(' ').map_or(if numbered == "..." { numbered } else { "" }, |(_, text)| text)
        )
    };
    diff.lines().filter(|line| !line.starts_with(without)).map(text).collect()
}
