//! The line that says what a run is doing, and for how long it has.

use std::time::{Duration, Instant};

use rpi_protocol::{AssistantMessage, Block, Delta, Event, Retry, Run, RunKind};

use crate::keys::{Keymap, Main};
use crate::text::{self, Line, units};
use crate::theme::Token;
use crate::transcript::{Call, Progress};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const TICK_MS: u64 = 100;
/// After this long without a word from the model, the status says so.
const SILENCE: Duration = Duration::from_secs(15);

pub struct Status {
    is_shell: bool,
    started: Instant,
    activity: Activity,
    last_event: Instant,
}

enum Activity {
    Waiting,
    Thinking,
    Writing,
    /// A call's name, and the bytes of its arguments so far.
    Preparing(String, usize),
    Running,
    Compacting,
    Summarising,
    Retrying(Box<Retry>, Instant),
    Stopping,
}

impl Activity {
    fn of(block: &Block) -> Self {
        match block {
            Block::Thinking { .. } => Self::Thinking,
            Block::ToolCall(call) => Self::Preparing(call.name.clone(), 0),
            Block::Text { .. } | Block::Image(_) => Self::Writing,
        }
    }
}

impl Status {
    pub fn new(run: &Run) -> Self {
        let activity = match run.kind {
            RunKind::Prompt => Activity::Waiting,
            RunKind::Compaction => Activity::Compacting,
            RunKind::Navigation => Activity::Summarising,
            RunKind::Shell { .. } => Activity::Running,
        };
        let (now, age) = (Instant::now(), Duration::from_millis(rpi_protocol::now().saturating_sub(run.started_at)));
        let is_shell = matches!(run.kind, RunKind::Shell { .. });
        Self { is_shell, started: now.checked_sub(age).unwrap_or(now), activity, last_event: now }
    }

    pub fn observe(&mut self, event: &Event) {
        let next = match (event, &mut self.activity) {
            (_, Activity::Stopping) => None,
            (Event::AnswerStart { .. } | Event::CompactionEnd { .. }, _) => Some(Activity::Waiting),
            (Event::Delta(Delta::Start { block, .. }), _) => Some(Activity::of(block)),
            (Event::Delta(Delta::Append { text, .. }), Activity::Preparing(_, bytes)) => {
                *bytes += text.len();
                None
            }
            (Event::Delta(_), _) => None,
            (Event::ToolStart(_), _) => Some(Activity::Running),
            (Event::CompactionStart { .. }, _) => Some(Activity::Compacting),
            (Event::Retry(retry), _) => Some(Activity::Retrying(
                Box::new(retry.clone()),
                Instant::now() + Duration::from_millis(retry.delay_ms),
            )),
            _ => return,
        };
        self.last_event = Instant::now();
        if let Some(activity) = next {
            self.activity = activity;
        }
    }

    /// Catches up with an answer that began before this client was there.
    pub fn join(&mut self, answer: Option<&AssistantMessage>) {
        if let Some(block) = answer.and_then(|answer| answer.content.last()) {
            self.activity = Activity::of(block);
        }
    }

    pub fn stop(&mut self) {
        self.activity = Activity::Stopping;
    }

    pub fn spinner(&self) -> &'static str {
        SPINNER[self.ticks() as usize % SPINNER.len()]
    }

    pub fn next_tick(&self) -> Instant {
        self.started + Duration::from_millis((self.ticks() + 1) * TICK_MS)
    }

    fn ticks(&self) -> u64 {
        self.started.elapsed().as_millis() as u64 / TICK_MS
    }

    pub fn lines(&self, calls: &[Call], keys: &Keymap, width: usize) -> Vec<Line> {
        let streaming = matches!(self.activity, Activity::Thinking | Activity::Writing | Activity::Preparing(..));
        let silence = Some(self.last_event.elapsed()).filter(|silence| streaming && *silence > SILENCE);
        let color = if matches!(self.activity, Activity::Retrying(..)) { Token::Warning } else { Token::Accent };
        let fields = [
            Some(Line::of(self.words(calls), color)),
            silence.map(|silence| Line::of(format!("no data for {}", units::clock(silence)), Token::Warning)),
            Some(Line::of(units::clock(self.started.elapsed()), Token::Dim)),
            Some(Line::of(keys.hint(Main::Interrupt, "interrupts"), Token::Dim)),
            calls
                .iter()
                .any(Call::can_go_to_background)
                .then(|| Line::of(keys.hint(Main::Background, "backgrounds"), Token::Dim)),
        ];
        let mut lines =
            vec![text::fields(Line::of(format!("{} ", self.spinner()), color), fields.into_iter().flatten(), width)];
        if let Activity::Retrying(retry, _) = &self.activity {
            lines.extend(
                text::paragraphs(&Line::margin(), &retry.error.message, Token::Muted, width).into_iter().take(3),
            );
        }
        lines
    }

    fn words(&self, calls: &[Call]) -> String {
        match &self.activity {
            Activity::Waiting => "Waiting for the model".to_owned(),
            Activity::Thinking => "Thinking".to_owned(),
            Activity::Writing => "Writing".to_owned(),
            Activity::Preparing(name, 0..1_000) => format!("Preparing {name}"),
            Activity::Preparing(name, bytes) => format!("Preparing {name} ({})", units::bytes(*bytes)),
            Activity::Running => {
                let running: Vec<_> =
                    calls.iter().filter(|call| matches!(call.progress, Progress::Running(..))).collect();
                match running[..] {
                    [] => "Running".to_owned(),
                    [_] if self.is_shell => "Running".to_owned(),
                    [only] => format!("Running {}", only.call.name),
                    _ => format!("Running {} tools", running.len()),
                }
            }
            Activity::Compacting => "Compacting".to_owned(),
            Activity::Summarising => "Summarising the branch".to_owned(),
            Activity::Retrying(retry, at) => {
                match at.saturating_duration_since(Instant::now()).as_millis().div_ceil(1_000) {
                    0 => format!("Retry {} of {}", retry.attempt, retry.max_retries),
                    seconds => format!("Retry {} of {} in {seconds}s", retry.attempt, retry.max_retries),
                }
            }
            Activity::Stopping => "Stopping".to_owned(),
        }
    }
}
