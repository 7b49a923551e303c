//! Puts a frame together. From the top: unfinished output, status, queue, editor or dialog, footer.

use rpi_protocol::{Block, Content, Delivery, Message, UserMessage};

use super::App;
use super::status::Status;
use crate::dialog::list_rows;
use crate::keys::{List, Main, Read};
use crate::screen::{Live, Size, Surface};
use crate::text::{Line, units};
use crate::theme::Token;

/// A lower window does without padding.
const ROOMY: usize = 18;
const COMPLETION_ROWS: u16 = 8;
const QUEUE_ROWS: usize = 4;

impl App {
    /// The bytes that bring the terminal up to date.
    pub fn draw(&mut self) -> String {
        let (size, asking) = (self.screen.size(), self.is_asking());
        let (surface, live) = match &mut self.reading {
            Some(reading) => {
                (Surface::Reader, reading.draw(size, &self.feed, &self.keys, asking.then_some("A question is waiting")))
            }
            None if self.pane.is_some() => (Surface::Pane, self.full_screen(size)),
            None => {
                let mut live = Live { rows: self.unfinished(size.height), caret: None };
                live.append(self.controls(size));
                (Surface::Scrollback, live.tail(size.height))
            }
        };
        self.screen.switch_to(surface);
        let finished = if surface == Surface::Scrollback { self.feed.take_finished() } else { Vec::new() };
        self.screen.draw(finished, live, &self.theme)
    }

    /// The bytes that leave only the conversation on screen, and the cursor on a fresh row below it.
    pub fn withdraw(&mut self) -> String {
        self.screen.switch_to(Surface::Scrollback);
        let mut finished = self.feed.take_finished();
        if let Some(pane) = &mut self.pane {
            pane.add(finished, self.screen.size().width);
            finished = pane.take_unprinted();
        }
        self.screen.draw(finished, Live { rows: vec![Line::default()], caret: Some((0, 0)) }, &self.theme)
    }

    /// Ends whatever is unfinished, so that all of it stays on screen, and saves the draft.
    pub fn close(&mut self) -> String {
        if self.options.remote && self.status.is_some() {
            self.feed.leave_run();
        } else {
            self.feed.end_run(None);
        }
        self.save_draft();
        self.withdraw()
    }

    pub fn resize(&mut self, size: Size) {
        self.screen.resize(size);
        self.feed.look.width = size.width;
    }

    /// The pane, and the controls at the bottom of the window.
    fn full_screen(&mut self, size: Size) -> Live {
        let (mut below, controls) = (self.unfinished(size.height), self.controls(size));
        let (room, mut rows) = (size.height.saturating_sub(controls.rows.len()), Vec::new());
        if let Some(pane) = &mut self.pane {
            pane.add(self.feed.take_finished(), size.width);
            if !pane.is_following() {
                below = vec![Line::of(format!("↓ {}", self.keys.hint(Read::PageDown, "for more")), Token::Accent)];
            }
            rows = pane.view(room.saturating_sub(below.len()));
        }
        rows.extend(below);
        rows.resize(rows.len().max(room), Line::default());
        let mut live = Live { rows, caret: None };
        live.append(controls);
        live.tail(size.height)
    }

    /// While the run waits for an answer, nothing moves, and the question has the room.
    fn unfinished(&mut self, height: usize) -> Vec<Line> {
        let spinner = self.status.as_ref().map_or("○", Status::spinner);
        if self.is_asking() { Vec::new() } else { self.feed.unfinished(spinner, height) }
    }

    fn controls(&mut self, Size { width, height }: Size) -> Live {
        let status = self.status.as_ref().filter(|_| !self.is_asking());
        let mut live = Live { rows: vec![Line::default()], caret: None };
        live.rows.extend(status.into_iter().flat_map(|status| status.lines(self.feed.calls(), &self.keys, width)));
        live.rows.extend(self.waiting_messages());
        match self.modals.front_mut() {
            Some(modal) => {
                // What is typed during a question goes to the draft, so that stays in sight.
                let drafting = modal.dialog.is_question() && !self.editor.is_empty() && height > 6;
                let room = height.saturating_sub(1 + usize::from(drafting)).max(1);
                self.feed.print(modal.dialog.overflow(width, room, &self.keys));
                live.append(modal.dialog.draw(width, room, &self.keys));
                live.append(if drafting { self.draft_rows(1) } else { Live::default() });
            }
            None => live.append(self.composer(height)),
        }
        live
    }

    fn waiting_messages(&self) -> Vec<Line> {
        let queued = self.queue.iter().map(|queued| {
            let label = match queued.delivery {
                Delivery::Steer => "steer",
                Delivery::FollowUp => "then",
                Delivery::NextRun => "with the next prompt",
            };
            (label, excerpt(&queued.message))
        });
        let waiting: Vec<_> = queued.chain(self.outbox.iter().map(|draft| ("to send", draft.excerpt()))).collect();
        let row =
            |(label, text): &(&str, String)| Line::of(format!("↳ {label}: "), Token::Dim).with(text, Token::Muted);
        let mut rows: Vec<_> = waiting.iter().take(QUEUE_ROWS).map(row).collect();
        let more = Some(waiting.len() - rows.len()).filter(|more| *more > 0).map(|more| format!("{more} more · "));
        if !rows.is_empty() && self.modals.is_empty() {
            let hint = self.keys.hint(Main::Dequeue, "takes back");
            rows.push(Line::of(format!("  {}{hint}", more.unwrap_or_default()), Token::Dim));
        }
        rows.extend(self.in_transit.iter().take(QUEUE_ROWS).map(|text| row(&("sending", text.clone()))));
        rows
    }

    /// The editor, and below it the completions or the footer.
    fn composer(&self, height: usize) -> Live {
        let padding = (height >= ROOMY).then(|| Line::default().filled(Token::EditorBg));
        let mut live = Live { rows: self.panels(false, height), caret: None };
        live.rows.extend(padding.clone());
        live.append(self.draft_rows((height / 2).max(1)));
        live.rows.extend(padding);
        let candidates: Vec<_> = self.completion.rows.iter().collect();
        if !candidates.is_empty() {
            let wanted = self.state.preferences.autocomplete_rows.unwrap_or(COMPLETION_ROWS);
            let limit = usize::from(wanted).min(height.saturating_sub(live.rows.len() + 1)).max(1);
            live.rows.extend(list_rows(&candidates, Some(self.completion.selected), false, self.width(), limit));
            let position = format!("  {}/{}", self.completion.selected + 1, candidates.len());
            let hint = format!("{position} · {}", self.keys.hint(List::Cancel, "closes"));
            live.rows.extend((candidates.len() > limit).then(|| Line::of(hint, Token::Dim)));
        } else {
            live.rows.extend(self.attached.then(|| self.footer()));
            live.rows.extend(self.panels(true, height));
            let flash = self.flash.iter().map(|text| Line::of(text, Token::Accent));
            live.rows.extend(flash.flat_map(|flash| flash.hang(&Line::margin(), self.width())));
        }
        live
    }

    /// The cells beside the editor's gutter.
    pub(super) fn editor_room(&self) -> usize {
        self.width().saturating_sub(1 + self.editor_padding())
    }

    fn editor_padding(&self) -> usize {
        self.state.preferences.editor_padding.map_or(1, |cells| cells.min(8).into())
    }

    fn draft_rows(&self, height: usize) -> Live {
        let is_shell = self.editor.around_caret().0.starts_with('!');
        let sign = format!("›{}", " ".repeat(self.editor_padding()));
        let prompt = Line::of(sign, if is_shell { Token::BashMode } else { Token::Accent }.bold());
        let mut live = self.editor.draw(prompt.clone(), self.editor_room(), height);
        if self.editor.is_empty() {
            let hint = match self.status {
                Some(_) => {
                    format!("{} · {}", self.keys.hint(Main::Submit, "steers"), self.keys.hint(Main::FollowUp, "queues"))
                }
                None => "Ask anything".to_owned(),
            };
            live.rows = vec![prompt.with(hint, Token::Dim)];
        }
        live.filled(Token::EditorBg)
    }
}

/// The start of what the user typed. This runs for each frame, so it copies no more than that.
fn excerpt(message: &Message) -> String {
    match message {
        Message::User(UserMessage { typed: Some(text), .. } | UserMessage { content: Content::Text(text), .. }) => {
            units::excerpt(text)
        }
        _ => units::excerpt_of(message.blocks().iter().filter_map(Block::as_text)),
    }
}
