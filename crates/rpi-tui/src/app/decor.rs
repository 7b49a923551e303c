//! What extensions show, and the keys and edits that they ask to hear of.

use std::time::{Duration, Instant};

use rpi_protocol::{Command, Decor, Delivery, Gesture, Show};

use super::{App, panels};
use crate::editor::{Draft, Part};
use crate::keys::Key;
use crate::text::{self, Line, output, paragraphs, units};
use crate::theme::Token;
use crate::transcript::Item;

#[derive(Default)]
pub(super) struct Extras {
    pub decor: Decor,
    /// The editor's revision when an edit was last reported.
    reported: u64,
    /// When a draft that an extension wrote is to be sent, and its revision.
    pub sending: Option<(Instant, u64)>,
}

impl App {
    pub(super) fn show(&mut self, show: Show) {
        match show {
            Show::Text(text) => self.feed.print(paragraphs(&Line::margin(), &text, Token::Muted, self.width())),
            Show::Markdown(text) => self.feed.print(Item::Answer(text).lines(&self.feed.look)),
            Show::Draft { text, append, send_after_ms } => {
                let kept = if append { self.editor.draft().0 } else { Vec::new() };
                self.editor.set(Draft([kept, vec![Part::Text(text)]].concat()));
                let due = send_after_ms.and_then(|delay| Instant::now().checked_add(Duration::from_millis(delay)));
                self.extras.sending = due.map(|due| (due, self.editor.revision()));
                self.report_edit(false);
            }
        }
    }

    pub(super) fn settle_extras(&mut self) {
        let due = self.extras.sending.take_if(|(due, _)| *due <= Instant::now());
        if due.is_some_and(|(_, revision)| revision == self.editor.revision()) {
            self.submit(Delivery::Steer);
        }
        self.report_edit(true);
    }

    fn report_edit(&mut self, by_user: bool) {
        let revision = self.editor.revision();
        if std::mem::replace(&mut self.extras.reported, revision) != revision && self.extras.decor.watches_editor {
            let chars = self.editor.draft().text().chars().count();
            self.send(Command::Gesture(Gesture::Edit { chars, by_user }));
        }
    }

    /// Reports `key` if it is a shortcut. While there is a draft, only function keys are.
    pub(super) fn shortcut_key(&mut self, key: Key) -> bool {
        let is_wanted = self.extras.decor.shortcuts.iter().any(|spelling| spelling.parse() == Ok(key));
        let applies = is_wanted && self.modals.is_empty() && (self.editor.is_empty() || key.is_function());
        if applies {
            self.send(Command::Gesture(key.as_gesture()));
        }
        applies
    }

    /// The panels on one side of the editor, in at most a third of the window. The statuses come first of those below.
    pub(super) fn panels(&self, below: bool, height: usize) -> Vec<Line> {
        let (Decor { statuses, panels, .. }, width) = (&self.extras.decor, self.width());
        let fields = statuses.iter().map(|status| {
            Line::of(units::excerpt(&output::settle(status)), Token::Muted).clip(width.saturating_sub(2))
        });
        let mut rows: Vec<_> =
            (below && !statuses.is_empty()).then(|| text::fields(Line::margin(), fields, width)).into_iter().collect();
        rows.extend(panels::draw(panels.iter().filter(|panel| panel.below == below), width));
        rows.truncate(height / 3);
        rows
    }
}
