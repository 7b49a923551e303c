//! The terminal interface.

mod options;

use std::io;

pub use options::*;
use rpi_protocol::Client;

/// Runs the interface on this thread until the user quits, a signal arrives or the session ends.
pub fn run(_client: Client, _options: Options) -> io::Result<Exit> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this build has no terminal interface"))
}
