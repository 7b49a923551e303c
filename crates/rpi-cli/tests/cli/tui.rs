//! The terminal interface, through the binary on an emulated terminal. `rpi-tui` tests its screens; these test the wiring.

mod input;
mod leaving;
mod runs;
mod sessions;
mod setup;

use std::process::Command;

use testkit::terminal::Terminal;
use testkit::{Api, Reply, Server};

use crate::support::{self, Scratch};

const ESC: &str = "\x1b";
const DOWN: &str = "\x1b[B";
/// The editor's hint while no run is under way and nothing is typed.
const IDLE: &str = "Ask anything";

fn scripted(replies: impl IntoIterator<Item = Reply>) -> (Scratch, Server) {
    support::scripted(Api::Messages, replies)
}

/// Starts rpi, and waits for the session.
fn open(scratch: &Scratch, arguments: &[&str]) -> Terminal {
    open_with(&scratch.command(arguments))
}

fn open_with(command: &Command) -> Terminal {
    let mut terminal = Terminal::spawn(command, 100, 30);
    terminal.wait_for("/ commands");
    terminal
}

/// Waits for `text`, and for the run to end.
#[track_caller]
fn finish(terminal: &mut Terminal, text: &str) {
    terminal.wait_for(text);
    terminal.wait_for(IDLE);
}

#[track_caller]
fn quit(mut terminal: Terminal) -> Terminal {
    terminal.send("\x04");
    assert!(terminal.wait_for_exit().success());
    terminal
}

/// Returns whether the process was there.
fn signal(name: &str, pid: impl std::fmt::Display) -> bool {
    Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).output().unwrap().status.success()
}
