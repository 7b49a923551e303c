//! Background jobs, as the session sees them. They run in the workspace.

use std::sync::Arc;

use rpi_agent::BoxFuture;
use rpi_protocol::{CustomMessage, Error, ErrorCode, Event, Message};
use rpi_tools::{JobChange, Workspace};

use super::Session;

pub(super) fn next_change(workspace: &Arc<Workspace>) -> BoxFuture<'static, JobChange> {
    let workspace = workspace.clone();
    Box::pin(async move { workspace.jobs().changed().await })
}

impl Session {
    pub(super) fn jobs_changed(&mut self, change: JobChange) {
        self.clients.send(Event::Jobs(change.jobs));
        for note in change.notes {
            if let Err(error) = self.tell(Message::Custom(CustomMessage::note("rpi.job", note, true))) {
                self.warn(error.message);
            }
        }
    }

    pub(super) fn send_to_background(&self) -> Result<(), Error> {
        let sent = self.workspace.jobs().send_to_background();
        sent.then_some(()).ok_or_else(|| Error::new(ErrorCode::Idle, "no command is running"))
    }

    pub(super) fn stop_job(&self, id: u32) -> Result<(), Error> {
        let stopped = self.workspace.jobs().stop(id);
        stopped.then_some(()).ok_or_else(|| Error::new(ErrorCode::NotFound, format!("job {id} is not running")))
    }
}
