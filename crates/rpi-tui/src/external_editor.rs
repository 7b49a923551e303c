//! Editing the draft in another program.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use crate::editor::Draft;
use crate::terminal::Terminal;
use crate::text::with_line_feeds;

/// Runs `editor` on the draft's text, and returns the draft with the new text and the same images.
pub fn edit(terminal: &mut Terminal, editor: Option<&str>, draft: &Draft) -> io::Result<Draft> {
    let mut file = tempfile::Builder::new().prefix("rpi-").suffix(".md").tempfile()?;
    let before = draft.text();
    file.write_all(before.as_bytes())?;
    let path = file.into_temp_path();
    let editor = editor.unwrap_or(if cfg!(windows) { "notepad" } else { "vi" });
    // If rpi is told to end meanwhile, what the user has saved so far is the draft that is kept.
    if let Some(status) = terminal.lend(command(editor, &path))?.filter(|status| !status.success()) {
        return Err(io::Error::other(format!("`{editor}` ended with {status}")));
    }
    let saved = with_line_feeds(String::from_utf8_lossy(&fs::read(&path)?).into_owned());
    let text = saved.trim_start_matches('\u{feff}');
    // Editors end the last line whether or not the user did.
    let text = text.strip_suffix('\n').filter(|_| !before.ends_with('\n')).unwrap_or(text);
    let mut edited = Draft::from(text.to_owned());
    edited.0.extend(draft.images().cloned());
    Ok(edited)
}

/// The shell reads the editor's command line, as it does for git.
#[cfg(unix)]
fn command(editor: &str, path: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(path);
    command
}

#[cfg(windows)]
fn command(editor: &str, path: &Path) -> Command {
    use std::os::windows::process::CommandExt;
    let mut command = Command::new("cmd");
    command.raw_arg(format!("/S /C \"{editor} \"{}\"\"", path.display()));
    command
}
