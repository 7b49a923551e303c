//! Shell completions and the man page, both made from the command line's declarations.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::CommandLine;
use crate::console;
use crate::failure::Failure;

pub(crate) fn completions(shell: Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "rpi", &mut script);
    console::print(&String::from_utf8_lossy(&script))
}

pub(crate) fn man_page() -> Result<(), Failure> {
    let mut page = Vec::new();
    clap_mangen::Man::new(CommandLine::command()).render(&mut page).expect("a vector takes any write");
    console::print(&String::from_utf8_lossy(&page))
}
