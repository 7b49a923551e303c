//! What keys and pastes do.

use rpi_protocol::{Command, Delivery, DoubleEscape};

use super::{App, Effect, Scroll};
use crate::clipboard::{self, Contents};
use crate::editor::{Draft, Part};
use crate::keys::{Edit, Key, Main, Read};
use crate::transcript::Call;
use crate::{Background, commands, text};

impl App {
    /// A key goes to the first of these that wants it: reader, pane, dialog, completion list, conversation, editor.
    pub fn key(&mut self, key: Key) {
        let (primed, action) = (self.primed.take(), self.keys.action::<Main>(key));
        self.flash = None;
        match action {
            Some(Main::Suspend) => return self.effects.push(Effect::Suspend),
            Some(Main::Transcript) => return self.toggle_transcript(),
            Some(Main::Exit) if self.reading.is_none() && self.nothing_is_typed() => {
                return self.effects.push(Effect::Quit);
            }
            _ => {}
        }
        if self.reader_key(key) || self.pane_key(key) || self.modal_key(key) || self.completion_key(key) {
            return;
        }
        // A shortcut cannot take away a key that interrupts or sends.
        if self.shortcut_key(key) && action.is_none() {
            return;
        }
        if !action.is_some_and(|action| self.modals.is_empty() && self.act(action, primed == Some(action))) {
            self.edit(key);
        }
    }

    pub fn paste(&mut self, text: String) {
        let text = text::with_line_feeds(text);
        (self.primed, self.flash) = (None, None);
        if self.reader_paste(&text) || self.modal_paste(&text) {
            return;
        }
        let parts = clipboard::dropped_images(&text).unwrap_or_else(|| vec![Part::pasted(text)]);
        parts.into_iter().for_each(|part| self.attach_part(part));
    }

    pub fn scroll(&mut self, scroll: Scroll) {
        self.pane.iter_mut().for_each(|pane| pane.scroll(scroll));
    }

    pub fn set_focus(&mut self, focused: bool) {
        self.focused = focused;
    }

    pub fn set_background(&mut self, background: Background) {
        if std::mem::replace(&mut self.options.terminal.background, background) != background {
            self.show_chosen_theme();
        }
    }

    /// Returns whether the key scrolled. Those that type, or that a list or a draft has a use for, do not.
    fn pane_key(&mut self, key: Key) -> bool {
        let in_list = self.modals.front().is_some_and(|modal| !modal.dialog.is_question());
        let scroll = match self.keys.action(key) {
            _ if self.pane.is_none() || in_list || key.char().is_some() => return false,
            Some(Read::PageUp) => Scroll::Pages(-1),
            Some(Read::PageDown) => Scroll::Pages(1),
            Some(Read::Top) if self.nothing_is_typed() => Scroll::Top,
            Some(Read::Bottom) if self.nothing_is_typed() => Scroll::End,
            _ => return false,
        };
        self.scroll(scroll);
        true
    }

    /// Returns false if the action does not apply now, which leaves its key to the editor.
    fn act(&mut self, action: Main, again: bool) -> bool {
        let running = self.status.is_some();
        match action {
            Main::Submit if self.editor.around_caret().0.ends_with('\\') => {
                self.editor.replace_before_caret(1, "\n".to_owned());
            }
            Main::Submit => self.submit(Delivery::Steer),
            Main::FollowUp => self.submit(Delivery::FollowUp),
            Main::Dequeue => self.take_back(),
            Main::Clear if !self.editor.is_empty() => {
                self.editor.set(Draft::default());
                self.flash = Some(format!("Cleared. {}", self.keys.hint(Edit::Undo, "brings it back.")));
            }
            Main::Interrupt | Main::Clear if running => self.interrupt(),
            Main::Interrupt if again => match self.state.preferences.double_escape {
                DoubleEscape::Tree => commands::tree(self, ""),
                DoubleEscape::Fork => commands::fork(self, ""),
                DoubleEscape::None => {}
            },
            Main::Interrupt => self.primed = self.editor.is_empty().then_some(action),
            Main::Clear if again => self.effects.push(Effect::Quit),
            Main::Clear => (self.primed, self.flash) = (Some(action), Some(self.keys.hint(action, "again quits"))),

            Main::Background if self.feed.calls().iter().any(Call::can_go_to_background) => {
                self.send(Command::Background);
            }
            Main::Exit | Main::Background | Main::Suspend | Main::Transcript => return false,

            Main::Search => self.search_transcript(),
            Main::Complete => {
                self.complete_path();
                return true;
            }
            Main::History => commands::search_history(self),
            Main::ExternalEditor => self.effects.push(Effect::ExternalEditor),
            Main::PasteImage => match self.clipboard.read() {
                Ok(Contents::Image(image)) => self.attach_part(Part::Image { image, path: None }),
                Ok(Contents::Text(text)) => self.paste(text),
                Err(_) => self.flash = Some("Nothing to paste from here. Try the terminal's own paste.".to_owned()),
            },
            Main::Copy => commands::copy(self, ""),
            Main::SelectModel => commands::model(self, ""),
            Main::NextModel | Main::PreviousModel => commands::cycle_model(self, action == Main::NextModel),
            Main::CycleThinking => commands::cycle_thinking(self),
            Main::ToggleThinking => commands::toggle_thinking(self),
        }
        self.completion.ask(None);
        true
    }

    fn nothing_is_typed(&self) -> bool {
        self.editor.is_empty() && self.modals.iter().all(|modal| modal.dialog.text_typed().is_empty())
    }

    fn edit(&mut self, key: Key) {
        let revision = self.editor.revision();
        match (self.keys.action::<Edit>(key), key.char()) {
            (Some(edit), _) if self.editor.apply(edit, self.editor_room()) => {}
            (Some(edit), _) => return self.recall(edit == Edit::Up),
            (None, Some(char)) => self.editor.type_char(char),
            (None, None) => return,
        }
        if self.editor.revision() == revision { self.completion.ask(None) } else { self.update_completion() }
    }

    /// Steps through earlier prompts. The caret is left where the same key takes the next step.
    fn recall(&mut self, older: bool) {
        if let Some(draft) = self.history.step(older, self.editor.draft()) {
            self.editor.set(draft);
            if older && self.editor.apply(Edit::Up, self.editor_room()) {
                self.editor.apply(Edit::Start, 0);
            }
        }
    }

    fn attach_part(&mut self, part: Part) {
        self.flash = match &part {
            Part::Text(_) => None,
            Part::Paste(_) => Some(self.keys.hint(Edit::Unfold, "unfolds the paste")),
            Part::Image { .. } => {
                let blind = self.state.model.as_ref().filter(|model| !model.images);
                blind.map(|model| format!("{} cannot see images", model.id))
            }
        };
        self.editor.insert(part);
        self.completion.ask(None);
    }
}
