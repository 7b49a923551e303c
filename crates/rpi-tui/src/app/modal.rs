//! Open dialogs, and what each does when it changes or closes.

use std::rc::Rc;

use super::{App, Scroll};
use crate::dialog::{Change, Dialog, Picked, Response};
use crate::keys::Key;

pub struct Modal {
    pub dialog: Dialog,
    /// The id of the session's question that it shows.
    pub question: Option<String>,
    on_close: OnClose,
    on_change: Option<OnChange>,
}

type OnClose = Box<dyn FnOnce(&mut App, Option<Picked>)>;
type OnChange = Rc<dyn Fn(&mut App, Change)>;

impl Modal {
    /// `on_close` gets `None` if the dialog was cancelled.
    pub fn new(dialog: Dialog, on_close: impl FnOnce(&mut App, Option<Picked>) + 'static) -> Self {
        Self { dialog, question: None, on_close: Box::new(on_close), on_change: None }
    }

    /// A dialog whose rows stand for `values`, one of which is chosen.
    pub fn choose<T: 'static>(dialog: Dialog, mut values: Vec<T>, then: impl FnOnce(&mut App, T) + 'static) -> Self {
        Self::new(dialog, move |app, picked| {
            if let Some(row) = picked.and_then(|picked| picked.rows.first().copied()) {
                then(app, values.swap_remove(row));
            }
        })
    }

    /// A dialog that is one field.
    pub fn entered(dialog: Dialog, then: impl FnOnce(&mut App, String) + 'static) -> Self {
        Self::new(dialog, move |app, picked| {
            if let Some(picked) = picked {
                then(app, picked.text);
            }
        })
    }

    pub fn on_change(self, on_change: impl Fn(&mut App, Change) + 'static) -> Self {
        Self { on_change: Some(Rc::new(on_change)), ..self }
    }
}

impl App {
    /// Shows a dialog once those before it have closed, so that it never takes keys meant for something else.
    pub fn open(&mut self, mut modal: Modal) {
        if !self.editor.is_empty() || !self.modals.is_empty() || self.reading.is_some() {
            modal.dialog.disarm();
        }
        self.completion.ask(None);
        // A question's body may be at the end of the pane.
        self.scroll(Scroll::End);
        self.modals.push_back(modal);
    }

    /// The dialog on screen.
    pub fn dialog(&mut self) -> Option<&mut Dialog> {
        self.modals.front_mut().map(|modal| &mut modal.dialog)
    }

    /// Closes the dialog on screen without a word to its owner.
    pub fn dismiss(&mut self) {
        self.modals.pop_front();
    }

    /// Whether the run is waiting for the user.
    pub(super) fn is_asking(&self) -> bool {
        self.modals.iter().any(|modal| modal.question.is_some())
    }

    /// Returns whether a dialog took the key.
    pub(super) fn modal_key(&mut self, key: Key) -> bool {
        let response = self.modals.front_mut().map(|modal| modal.dialog.key(key, &self.keys));
        response.is_some_and(|response| self.respond(response))
    }

    pub(super) fn modal_paste(&mut self, text: &str) -> bool {
        self.dialog().map(|dialog| dialog.paste(text)).is_some_and(|response| self.respond(response))
    }

    fn respond(&mut self, response: Response) -> bool {
        match response {
            Response::Passed => return false,
            Response::Nothing => {}
            Response::Changed(change) => {
                if let Some(on_change) = self.modals.front().and_then(|modal| modal.on_change.clone()) {
                    on_change(self, change);
                }
            }
            Response::Closed(picked) => {
                if let Some(modal) = self.modals.pop_front() {
                    (modal.on_close)(self, picked);
                }
            }
        }
        true
    }
}
