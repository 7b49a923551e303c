//! The points at which a session takes and restores checkpoints.

use rpi_protocol::{Error, ErrorCode, Reply, Restore, ToolCall};

use super::Session;

#[derive(Default)]
pub(super) struct Undo {}

impl Session {
    /// The prompt is stored, and its first request is about to go out.
    pub(super) fn undo_run_started(&mut self) {}

    /// A call that may change files is about to run. An error becomes its result.
    pub(super) async fn undo_before_change(&mut self, _call: &ToolCall) -> Result<(), String> {
        Ok(())
    }

    /// The loop has ended, in whatever way. No command may be served from here.
    pub(super) async fn undo_run_ended(&mut self) -> Result<(), Error> {
        Ok(())
    }

    pub(super) async fn preview_restore(&mut self, _restore: Restore) -> Result<Reply, Error> {
        Err(unsupported())
    }

    pub(super) async fn restore(&mut self, _restore: Restore, _overwrite: bool) -> Result<Reply, Error> {
        Err(unsupported())
    }

    /// May be asked during a run.
    pub(super) async fn diff(&mut self, _all: bool) -> Result<Reply, Error> {
        Err(unsupported())
    }
}

fn unsupported() -> Error {
    Error::new(ErrorCode::Unsupported, "this session keeps no checkpoints")
}
