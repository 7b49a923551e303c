//! Plain output. Text from a model, a tool or a file never gets to control the terminal.

use std::io::{self, IsTerminal, Write};

use crate::failure::Failure;

/// Writes a line to stdout. A pipe gets it exactly, and one that has closed is no error.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    let text = if out.is_terminal() { inert(text) } else { text.to_owned() };
    let line = if text.ends_with('\n') { text } else { text + "\n" };
    match out.write_all(line.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(cannot_write(&error)),
        _ => Ok(()),
    }
}

pub(crate) fn cannot_write(error: &io::Error) -> Failure {
    Failure::new(format!("cannot write to stdout: {error}"))
}

/// Writes a line to stderr.
pub(crate) fn note(text: &str) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all((inert(text) + "\n").as_bytes());
}

pub(crate) fn warn(text: &str) {
    note(&format!("warning: {text}"));
}

/// Rows in columns that are as wide as their widest cell.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [_; N] = std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn inert(text: &str) -> String {
    text.chars().filter(|letter| !letter.is_control() || matches!(letter, '\n' | '\t')).collect()
}
