//! A branch, arranged for reading: each call stands with its result.

use std::collections::HashMap;

use rpi_protocol::{Block, EntryBody, Image, Message, StopReason, ToolCall, ToolDetails, ToolResultMessage, Usage};

use crate::log::{Header, Tree};

pub(super) struct Document<'a> {
    pub title: String,
    /// The folder, date, models and cost.
    pub facts: Vec<String>,
    pub parts: Vec<Part<'a>>,
}

pub(super) enum Part<'a> {
    Prompt {
        text: String,
        images: Vec<&'a Image>,
    },
    Answer(&'a str),
    /// Markdown that starts out hidden, such as thinking or a summary.
    Aside {
        title: &'static str,
        text: &'a str,
    },
    Step(Step<'a>),
    Note(String),
}

/// A tool call with its result, or a command of the user's.
pub(super) struct Step<'a> {
    pub action: &'a str,
    pub target: String,
    /// What the target does not show of the call.
    pub input: Option<String>,
    pub output: String,
    pub diff: Option<String>,
    pub images: Vec<&'a Image>,
    pub failed: bool,
}

impl<'a> Document<'a> {
    pub fn new(header: &Header, tree: &Tree, entries: impl DoubleEndedIterator<Item = &'a EntryBody>) -> Self {
        // Backwards, so that each call meets the nearest result after it, even where ids repeat.
        let (mut parts, mut results, mut models, mut usage) =
            (Vec::new(), HashMap::new(), Vec::new(), Usage::default());
        for entry in entries.rev() {
            match entry {
                EntryBody::Message { message } => {
                    if let Message::Assistant(answer) = &**message {
                        usage += answer.usage;
                        models.push(format!("{}/{}", answer.provider, answer.model));
                    }
                    parts.extend(parts_of(message, &mut results).into_iter().rev());
                }
                EntryBody::Compaction(compaction) => {
                    parts.push(Part::Aside { title: "Context compacted", text: &compaction.summary });
                }
                EntryBody::BranchSummary { summary, .. } => {
                    parts.push(Part::Aside { title: "Another branch", text: summary })
                }
                EntryBody::Custom { .. }
                | EntryBody::ModelChange { .. }
                | EntryBody::ThinkingLevelChange { .. }
                | EntryBody::ActiveToolsChange { .. } => {}
            }
        }
        parts.reverse();
        models.sort();
        models.dedup();
        let first_prompt = parts.iter().find_map(|part| match part {
            Part::Prompt { text, .. } => Some(one_line(text)),
            _ => None,
        });
        let title = tree.name().map(one_line).or(first_prompt).unwrap_or_else(|| "rpi session".to_owned());
        let created = jiff::Timestamp::from_millisecond(header.created_at as i64).unwrap_or_default();
        let created = format!("{created:.0}").replace('T', " ").replace('Z', " UTC");
        let cost = if usage.cost.total > 0.0 { format!("${:.2}", usage.cost.total) } else { String::new() };
        let mut facts = vec![header.cwd.clone(), created, models.join(", "), cost];
        facts.retain(|fact| !fact.is_empty());
        Self { title, facts, parts }
    }
}

fn parts_of<'a>(message: &'a Message, results: &mut HashMap<&'a str, &'a ToolResultMessage>) -> Vec<Part<'a>> {
    match message {
        Message::User(_) => vec![Part::Prompt { text: message.text(), images: images(message.blocks()) }],
        Message::Assistant(answer) => {
            let blocks = answer.content.iter().filter_map(|block| match block {
                Block::Text { text, .. } => Some(Part::Answer(text)),
                Block::Thinking { text, .. } => {
                    (!text.trim().is_empty()).then_some(Part::Aside { title: "Thinking", text })
                }
                Block::ToolCall(call) => Some(Part::Step(step(call, results.remove(call.id.as_str())))),
                Block::Image(_) => None,
            });
            let interrupted = (answer.stop_reason == StopReason::Aborted).then(|| "Interrupted".to_owned());
            blocks.chain(answer.error_message.clone().or(interrupted).map(Part::Note)).collect()
        }
        Message::ToolResult(result) => {
            results.insert(&result.tool_call_id, result);
            Vec::new()
        }
        Message::Custom(custom) => match custom.as_shell() {
            Some(run) => vec![Part::Step(Step {
                action: "!",
                target: one_line(&run.command),
                failed: run.exit_code != Some(0),
                input: (one_line(&run.command) != run.command).then_some(run.command),
                output: run.output,
                diff: None,
                images: Vec::new(),
            })],
            None => custom.is_displayed().then(|| Part::Note(message.text())).into_iter().collect(),
        },
    }
}

fn step<'a>(call: &'a ToolCall, result: Option<&'a ToolResultMessage>) -> Step<'a> {
    let main = call.target().unwrap_or_default();
    let diff = result.and_then(|result| ToolDetails::of(&result.details).diff);
    let input = match call.name.as_str() {
        _ if diff.is_some() => None,
        "read" | "ls" => None,
        "write" => call.arguments["content"].as_str().map(str::to_owned),
        "bash" | "powershell" => (one_line(main) != main).then(|| main.to_owned()),
        _ => Some(format!("{:#}", call.arguments)),
    };
    Step {
        action: &call.name,
        target: one_line(main),
        input,
        output: result.map_or_else(|| "(no result)".to_owned(), |result| rpi_protocol::text_of(&result.content)),
        diff,
        images: result.map(|result| images(&result.content)).unwrap_or_default(),
        failed: result.is_none_or(|result| result.is_error),
    }
}

fn images(blocks: &[Block]) -> Vec<&Image> {
    blocks.iter().filter_map(|block| if let Block::Image(image) = block { Some(image) } else { None }).collect()
}

/// The start of the first line.
fn one_line(text: &str) -> String {
    let start: String = text.trim().lines().next().unwrap_or_default().chars().take(100).collect();
    if start == text.trim() { start } else { start + "…" }
}
