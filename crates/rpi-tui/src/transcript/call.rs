//! Tool calls: a header with action, target, state and duration, and as much of the result as is worth the room.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rpi_protocol::{Block, ShellRun, ToolCall, ToolDetails, ToolOutput, Truncation, text_of};
use serde_json::{Value, json};

use super::{Look, diff};
use crate::editor::image_label;
use crate::highlight::Lexer;
use crate::text::{Line, Style, output, units};
use crate::theme::Token;

const HEADER_ROWS: usize = 4;
const OUTPUT_LINES: usize = 6;
const DIFF_LINES: usize = 60;
const NEW_FILE_LINES: usize = 10;

/// The names that the user's own commands go by, shared with the model and not.
const SHARED: &str = "!";
const PRIVATE: &str = "!!";

#[derive(Clone)]
pub struct Call {
    pub call: Arc<ToolCall>,
    pub progress: Progress,
}

#[derive(Clone)]
pub enum Progress {
    Waiting,
    Running(Arc<ToolOutput>, Instant),
    Done(Arc<ToolOutput>, Option<Duration>),
    /// It never got a result.
    Interrupted,
}

/// The ways in which calls are drawn.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Command,
    Read,
    Search,
    Change,
    Tasks,
    Other,
}

impl Call {
    pub fn waiting(call: impl Into<Arc<ToolCall>>) -> Self {
        Self { call: call.into(), progress: Progress::Waiting }
    }

    /// A command of the user's own.
    pub fn shell(id: &str, command: &str, share: bool) -> Self {
        let name = if share { SHARED } else { PRIVATE }.to_owned();
        Self::waiting(ToolCall {
            id: id.to_owned(),
            name,
            arguments: json!({ "command": command }),
            ..ToolCall::default()
        })
    }

    pub fn of_shell(run: ShellRun) -> Self {
        let exit_code = run.exit_code.filter(|code| *code != 0);
        let details = ToolDetails {
            exit_code,
            interrupted: run.cancelled,
            full_output_path: run.full_output_path,
            truncation: run.truncated.then(Truncation::default),
            ..ToolDetails::default()
        };
        let output = ToolOutput { is_error: exit_code.is_some(), ..ToolOutput::text(run.output).with_details(details) };
        let progress = Progress::Done(Arc::new(output), None);
        Self { progress, ..Self::shell("", &run.command, !run.exclude_from_context) }
    }

    pub fn can_go_to_background(&self) -> bool {
        self.kind() == Kind::Command && matches!(self.progress, Progress::Running(..))
    }

    pub fn is_interrupted(&self) -> bool {
        match &self.progress {
            Progress::Done(output, _) => output.details["interrupted"] == true,
            Progress::Interrupted => true,
            Progress::Waiting | Progress::Running(..) => false,
        }
    }

    /// `spinner` marks a call that is running.
    pub fn lines(&self, look: &Look, spinner: &str) -> Vec<Line> {
        let output = match &self.progress {
            Progress::Running(output, _) | Progress::Done(output, _) => Some(&**output),
            Progress::Waiting | Progress::Interrupted => None,
        };
        let details = output.map(|output| ToolDetails::of(&output.details)).unwrap_or_default();
        let mut rows = self.header(output, &details, look, spinner);
        rows.extend(output.into_iter().flat_map(|output| self.body(output, &details, look)));
        rows
    }

    fn kind(&self) -> Kind {
        match self.call.name.as_str() {
            "bash" | "powershell" | SHARED | PRIVATE => Kind::Command,
            "read" => Kind::Read,
            "grep" | "find" | "ls" | "docs" => Kind::Search,
            "edit" | "write" => Kind::Change,
            "todo" => Kind::Tasks,
            _ => Kind::Other,
        }
    }

    fn is_the_users(&self) -> bool {
        [SHARED, PRIVATE].contains(&self.call.name.as_str())
    }

    fn argument(&self, name: &str) -> Option<&str> {
        self.call.arguments[name].as_str()
    }

    fn header(&self, output: Option<&ToolOutput>, details: &ToolDetails, look: &Look, spinner: &str) -> Vec<Line> {
        let interrupted = self.is_interrupted();
        let (mark, color, time) = match &self.progress {
            _ if interrupted => ("■", Token::Warning, None),
            Progress::Waiting | Progress::Interrupted => ("○", Token::Dim, None),
            Progress::Running(_, since) => (spinner, Token::Accent, Some(units::clock(since.elapsed()))),
            Progress::Done(output, time) if output.is_error => ("✗", Token::Error, time.map(units::duration)),
            Progress::Done(_, time) => ("✓", Token::Success, time.map(units::duration)),
        };
        let done = output.filter(|output| !output.is_error && matches!(self.progress, Progress::Done(..)));
        let facts = [
            done.and_then(|output| self.yield_of(output, details)).map(|text| (text, Token::Dim)),
            interrupted.then(|| ("interrupted".to_owned(), Token::Warning)),
            details.exit_code.filter(|_| !interrupted).map(|code| (format!("exit {code}"), Token::Error)),
            details.job.map(|job| (format!("in the background as job {job}"), Token::Accent)),
            details.waiting_for_input.then(|| ("seems to be waiting for input".to_owned(), Token::Warning)),
            (self.call.name == PRIVATE).then(|| ("not shared".to_owned(), Token::Dim)),
            time.map(|time| (time, Token::Dim)),
        ];
        let counts = details.diff.as_deref().map(diff::counts_of).unwrap_or_default();
        let fact = |line: Line, (text, color)| line.with(" · ", Token::Dim).with(text, color);
        let facts = facts.into_iter().flatten().fold(counts, fact);

        let marker = Line::of(format!("{mark} "), color);
        let title = if self.is_the_users() { Token::BashMode } else { Token::ToolTitle };
        let mut lines = self.target(look).into_iter();
        let first = Line::of(&self.call.name, title.bold()).with(" ", Style::PLAIN);
        let first = first.then(&lines.next().unwrap_or_default());
        let room = look.width.saturating_sub(marker.width());
        let mut rows: Vec<_> = [first].into_iter().chain(lines).flat_map(|line| line.wrap(room)).collect();
        // The reads and searches that make up most of a run keep to one row where the window allows it.
        let brief = matches!(self.kind(), Kind::Read | Kind::Search | Kind::Other) && room >= facts.width() + 30;
        if brief && look.is_folded() {
            let whole = rows.iter().skip(1).fold(rows[0].clone(), |line, row| line.with(" ", Style::PLAIN).then(row));
            rows = vec![whole.clip(room - facts.width())];
        }
        let hidden = rows.len().saturating_sub(look.limit(HEADER_ROWS));
        rows.truncate(rows.len() - hidden);
        rows.extend(look.hidden(hidden, "more"));
        let last = rows.pop().unwrap_or_default();
        match last.clone().then(&facts) {
            joined if joined.fits(room) => rows.push(joined),
            _ => rows.extend([last].into_iter().chain(facts.trim_start([' ', '·']).wrap(room))),
        }
        Line::indent(rows, &marker, &marker.blank())
    }

    /// What the call acts on.
    fn target(&self, look: &Look) -> Vec<Line> {
        let path = self.argument("path").map(|path| look.path(path));
        let line = match (self.kind(), self.argument("command"), path) {
            (Kind::Command, Some(command), _) => {
                let mut lexer = Lexer::for_name(if self.is_the_users() { "sh" } else { &self.call.name });
                return command.trim().lines().map(|line| lexer.color(Line::default(), line)).collect();
            }
            (Kind::Read | Kind::Change, _, Some(path)) => {
                let from = self.call.arguments["offset"].as_u64().map(|line| format!(":{line}"));
                Line::of(path, Token::Accent).with(from.unwrap_or_default(), Token::Dim)
            }
            (Kind::Search, _, path) => {
                let what = ["pattern", "topic", "query"].into_iter().filter_map(|name| self.argument(name));
                let what = Line::of(what.collect::<Vec<_>>().join(" "), Token::MdCode);
                let places: Vec<_> = path.as_deref().into_iter().chain(self.argument("glob")).collect();
                let joint = if what.is_empty() || places.is_empty() { "" } else { " in " };
                what.with(joint, Token::Dim).with(places.join(" "), Token::Accent)
            }
            (Kind::Tasks, ..) if look.is_folded() => Line::of(self.argument("action").unwrap_or(""), Token::Muted),
            _ => arguments(&self.call.arguments, look),
        };
        vec![line]
    }

    /// A few words on a successful result whose text is not shown.
    fn yield_of(&self, output: &ToolOutput, details: &ToolDetails) -> Option<String> {
        match self.kind() {
            Kind::Read if output.content.iter().any(|block| matches!(block, Block::Image(_))) => {
                Some("image".to_owned())
            }
            Kind::Read | Kind::Search => Some(match details.truncation.as_ref().filter(|cut| cut.total_lines > 0) {
                Some(cut) => format!("{} of {}", cut.output_lines, units::count(cut.total_lines, "line")),
                None => {
                    let text = text_of(&output.content);
                    let mut found: Vec<_> = text.lines().collect();
                    if self.call.arguments["limit"].is_number() {
                        remove_notice(&mut found, "[");
                    }
                    match found[..] {
                        // Such as `No matches.`, which a count of one would misreport.
                        [only] if self.kind() == Kind::Search && only.len() <= 30 => only.to_owned(),
                        _ => units::count(found.len(), "line"),
                    }
                }
            }),
            Kind::Change if details.diff.is_none() => {
                self.argument("content").map(|text| units::count(text.lines().count(), "line"))
            }
            Kind::Change | Kind::Command | Kind::Tasks | Kind::Other => None,
        }
    }

    fn body(&self, output: &ToolOutput, details: &ToolDetails, look: &Look) -> Vec<Line> {
        let path = self.argument("path").unwrap_or_default();
        let succeeded = !output.is_error && matches!(self.progress, Progress::Done(..));
        match (self.kind(), &details.diff, output.details["todos"].as_array()) {
            (Kind::Read | Kind::Search, ..) if succeeded && look.is_folded() => Vec::new(),
            (kind, ..) if kind != Kind::Command && details.interrupted && look.is_folded() => Vec::new(),
            (_, Some(diff), _) => diff::lines(diff, path, look.limit(DIFF_LINES), look),
            (Kind::Change, ..) if succeeded => {
                diff::new_file(self.argument("content").unwrap_or_default(), path, look.limit(NEW_FILE_LINES), look)
            }
            (Kind::Tasks, _, Some(tasks)) => tasks.iter().flat_map(|task| task_rows(task, look.width)).collect(),
            _ => self.printed(output, details, look),
        }
    }

    /// The end of a command's output, or the start of anything else.
    fn printed(&self, output: &ToolOutput, details: &ToolDetails, look: &Look) -> Vec<Line> {
        let piece = |block: &Block| match block {
            Block::Image(image) => Some(image_label(image)),
            other => other.as_text().map(str::to_owned),
        };
        let text = output.content.iter().filter_map(piece).collect::<Vec<_>>().join("\n");
        let is_command = self.kind() == Kind::Command;
        let mut lines: Vec<_> = text.trim_end().trim_start_matches('\n').lines().collect();
        // These notices are for the model. The header and the count of hidden lines say the same.
        if is_command && look.is_folded() && !self.is_the_users() {
            if details.exit_code.is_some() || details.interrupted || details.job.is_some() {
                remove_notice(&mut lines, "Command ");
            }
            if details.truncation.is_some() {
                remove_notice(&mut lines, "[");
            }
        }
        let limit = look.limit(if self.is_the_users() { 5 * OUTPUT_LINES } else { OUTPUT_LINES });
        // A row that counts one hidden line saves nothing.
        let shown = if lines.len().saturating_sub(1) <= limit { lines.len() } else { limit };
        let gutter = Line::of("  │ ", Token::Border);
        let room = look.width.saturating_sub(gutter.width());
        let color = if output.is_error && !is_command { Token::Error } else { Token::ToolOutput };
        let draw = |line: &&str| match Line::of(output::settle(line), color) {
            line if !look.is_folded() || color == Token::Error => line.wrap(room),
            line => vec![line.clip(room)],
        };
        let rows: Vec<_> = if is_command {
            let total = details.truncation.as_ref().map_or(0, |cut| cut.total_lines as usize).max(lines.len());
            let tail = lines[lines.len() - shown..].iter().flat_map(draw);
            look.hidden(total - shown, "earlier").into_iter().chain(tail).collect()
        } else {
            lines[..shown].iter().flat_map(draw).chain(look.hidden(lines.len() - shown, "more")).collect()
        };
        Line::indent(rows, &gutter, &gutter)
    }
}

/// Removes one of the notices with which built-in tools end a result, each a paragraph of one line.
fn remove_notice(lines: &mut Vec<&str>, start: &str) {
    let is_notice =
        |at: &usize| lines[*at].starts_with(start) && lines[..*at].last().is_none_or(|above| above.is_empty());
    if let Some(at) = (0..lines.len()).rev().take(5).find(is_notice) {
        lines.drain(at.saturating_sub(1)..=at);
    }
}

/// The arguments of a tool that is not known, as `name: value` pairs.
fn arguments(arguments: &Value, look: &Look) -> Line {
    let mut line = Line::default();
    for (name, value) in arguments.as_object().into_iter().flatten() {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        line.push(format!("{}{name}: ", if line.is_empty() { "" } else { ", " }), Token::Dim);
        line.push(if look.is_folded() { units::excerpt(&value) } else { value }, Token::Muted);
    }
    line
}

fn task_rows(task: &Value, width: usize) -> Vec<Line> {
    let (mark, color, style) = match task["status"].as_str() {
        status if status == Some("completed") || task["done"] == true => ("  [x] ", Token::Success, Token::Dim.into()),
        Some("in_progress") => ("  [>] ", Token::Accent, Style::BOLD),
        _ => ("  [ ] ", Token::Dim, Style::PLAIN),
    };
    Line::of(task["text"].as_str().unwrap_or_default(), style).hang(&Line::of(mark, color), width)
}
