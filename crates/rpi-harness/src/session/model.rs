//! The session's model and thinking level, and the entries that record them.

use rpi_agent::new_id;
use rpi_ai::Provider;
use rpi_protocol::{EntryBody, Error, ErrorCode, Notice, ThinkingLevel};

use super::Session;

pub(super) struct ActiveModel {
    pub provider: Box<dyn Provider>,
    /// As declared or assumed, until the server says otherwise.
    pub window: u64,
    /// The server has yet to be asked for the window.
    pub window_unasked: bool,
}

impl Session {
    pub(super) fn model(&mut self) -> Result<&mut ActiveModel, Error> {
        self.model.as_mut().map_err(|error| error.clone())
    }

    pub(super) fn model_id(&self) -> Option<String> {
        self.model.as_ref().ok().map(|model| model.provider.model().full_id())
    }

    /// The level that the model really runs at. The chosen one is kept, for a later model that has it.
    pub(super) fn effective_thinking(&self) -> ThinkingLevel {
        self.model.as_ref().map_or(self.thinking, |model| model.provider.model().nearest_level(self.thinking))
    }

    /// On failure the model stays as it was.
    pub(super) fn connect(&mut self, pattern: Option<&str>) -> Result<(), Error> {
        let connection = self.host.connect(pattern)?;
        let model = connection.provider.model();
        let (window, window_unasked) = (model.window(), model.context_window.is_none());
        self.model = Ok(ActiveModel { provider: connection.provider, window, window_unasked });
        self.thinking = connection.thinking.unwrap_or(self.thinking);
        connection.warning.into_iter().for_each(|warning| self.warn(warning));
        Ok(())
    }

    /// Takes up the log's model and thinking level, as far as they can be had.
    pub(super) fn restore_model(&mut self, wanted: Option<&str>) -> Result<(), Error> {
        let recorded = self.log.tree().choices();
        self.thinking = recorded.thinking.unwrap_or(self.thinking);
        if wanted.is_some() {
            return self.connect(wanted).or_else(|error| self.go_without_model(error));
        }
        let Some((provider, id)) = recorded.model else { return self.connect_unless_connected() };
        let old = format!("{provider}/{id}");
        if self.model_id().as_ref() == Some(&old) {
            return Ok(());
        }
        let Err(why) = self.connect(Some(&old)) else { return Ok(()) };
        self.connect_unless_connected()?;
        let Ok(new) = self.model.as_ref().map(|model| model.provider.model()) else { return Ok(()) };
        let lost = format!("This session used {old}, which is not available");
        if new.provider == provider || self.host.may_change_provider() {
            self.warn(format!("{lost}. It goes on with {}.", new.full_id()));
        } else {
            let problem = format!("{lost} ({why}). Choose a model, as with --model");
            self.model = Err(Error::new(ErrorCode::NoCredential, problem));
        }
        Ok(())
    }

    fn connect_unless_connected(&mut self) -> Result<(), Error> {
        if self.model.is_ok() { Ok(()) } else { self.connect(None).or_else(|error| self.go_without_model(error)) }
    }

    /// A missing credential does not stop a session from opening, since a client can supply one.
    fn go_without_model(&mut self, error: Error) -> Result<(), Error> {
        if error.code != ErrorCode::NoCredential {
            return Err(error);
        }
        self.model = Err(error);
        Ok(())
    }

    /// Connects anew after a change of credentials or configuration, to the same model if that still works.
    pub(super) fn reconnect(&mut self, suggested: Option<&str>) {
        let current = self.model_id();
        let mut result = Err(Error::new(ErrorCode::NoCredential, "no model is set up"));
        for pattern in [current.as_deref(), suggested].into_iter().flatten() {
            result = result.or_else(|_| self.connect(Some(pattern)));
        }
        // After a logout the conversation must not move to another provider unasked.
        if current.is_none() {
            let recorded = self.log.tree().choices().model.map(|(provider, id)| format!("{provider}/{id}"));
            result = result.or_else(|_| self.connect(recorded.as_deref()));
            if recorded.is_some() && self.host.may_change_provider() {
                result = result.or_else(|_| self.connect(None));
            }
        }
        match (result, self.model_id()) {
            (Err(error), _) => self.model = Err(error),
            (Ok(()), Some(new)) if Some(&new) != current.as_ref() => {
                self.clients.notify(Notice::Info(format!("The model is now {new}.")));
            }
            (Ok(()), _) => {}
        }
    }

    /// Appends an entry for each choice that the branch does not record yet.
    pub(super) fn record_choices(&mut self) -> Result<(), Error> {
        let recorded = self.log.tree().choices();
        let model = self.model.as_ref().ok().map(|model| model.provider.model());
        let model = model
            .map(|model| (model.provider.clone(), model.id.clone()))
            .filter(|it| Some(it) != recorded.model.as_ref());
        let tools = self.tools.chosen.clone().filter(|names| Some(names) != recorded.tools.as_ref());
        let changes = [
            model.map(|(provider, model_id)| EntryBody::ModelChange { provider, model_id }),
            (recorded.thinking != Some(self.thinking))
                .then_some(EntryBody::ThinkingLevelChange { thinking_level: self.thinking }),
            tools.map(|active_tool_names| EntryBody::ActiveToolsChange { active_tool_names }),
        ];
        changes.into_iter().flatten().try_for_each(|change| self.append(new_id(), change).map(drop))
    }

    /// After the user changes a choice. In an empty session it waits for the first prompt, so that no file is made.
    pub(super) fn choice_changed(&mut self) -> Result<(), Error> {
        self.rebuild_preamble();
        self.announce_state();
        if self.log.tree().is_empty() { Ok(()) } else { self.record_choices() }
    }
}
