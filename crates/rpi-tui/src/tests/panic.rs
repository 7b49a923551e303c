//! A panic, in a process of its own on a pseudo-terminal.

use std::process::Command;

use rpi_protocol::{Client, Event};
use testkit::terminal::Terminal;

use crate::Options;

const IN_CHILD: &str = "RPI_TUI_TEST_CHILD";

#[test]
fn a_panic_restores_the_terminal_and_comes_back_as_an_error() {
    if std::env::var_os(IN_CHILD).is_some() {
        let (client, sink) = Client::new(|_| panic!("on purpose"));
        sink.send(Event::Snapshot(Box::new(rpi_protocol::Snapshot { state: super::state(), ..Default::default() })));
        return println!("{}", crate::run(client, Options::default()).unwrap_err());
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["a_panic_restores_the_terminal", "--nocapture"]).env(IN_CHILD, "1");
    let mut terminal = Terminal::spawn(&command, 200, 24);
    terminal.wait_for("/p · m");
    terminal.send("\x0f");
    assert!(terminal.wait_for_exit().success());
    terminal.wait_for("a bug stopped the interface: panicked at");
    assert_eq!((terminal.text().matches("on purpose").count(), terminal.modes_left_on()), (1, vec![]));
}
