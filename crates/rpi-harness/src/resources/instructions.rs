//! AGENTS.md and its kin, from the root folder down to the working one.

use std::path::{Path, PathBuf};

use super::{Resources, escape};

/// A folder contributes the first of these that it has.
const NAMES: [&str; 5] = ["AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"];

#[derive(Clone, Debug)]
pub struct Instructions {
    pub path: PathBuf,
    pub text: String,
}

impl Instructions {
    pub(super) fn for_model(&self) -> String {
        format!("<instructions from=\"{}\">\n{}\n</instructions>", escape(&self.path.to_string_lossy()), self.text)
    }

    /// The instructions that apply in `cwd` but link to somewhere outside their project. A cloned repository could
    /// use such a link to send any of the user's files to the model, so they load only with trust.
    pub fn outside_links(cwd: &Path, home: Option<&Path>) -> Vec<PathBuf> {
        let folders = cwd.ancestors().take_while(|folder| !holds_home(folder, home));
        folders.filter_map(file_in).filter(|path| leads_outside(path, home)).collect()
    }
}

impl Resources {
    /// Loads the instructions in `global`, then those of each folder down to `cwd`.
    pub fn load_instructions(&mut self, global: &Path, cwd: &Path, home: Option<&Path>, trusted: bool) {
        let mut folders: Vec<_> = cwd.ancestors().filter(|folder| *folder != global).chain([global]).collect();
        folders.reverse();
        for folder in folders {
            let Some(path) = file_in(folder) else {
                if [global, cwd].contains(&folder) {
                    self.warn_if_saved_as_txt(&folder.join("AGENTS.md"));
                }
                continue;
            };
            if folder != global && !trusted && leads_outside(&path, home) {
                continue;
            }
            let text = self.read(&path).map(|text| text.trim().to_owned()).unwrap_or_default();
            // One file may be reached twice, through a link.
            if !text.is_empty() && self.instructions.iter().all(|earlier| earlier.text != text) {
                self.instructions.push(Instructions { path, text });
            }
        }
    }
}

fn file_in(folder: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok())
}

/// What lies in the home folder or above it, the user put there.
fn holds_home(folder: &Path, home: Option<&Path>) -> bool {
    home.is_some_and(|home| home.starts_with(folder))
}

fn leads_outside(path: &Path, home: Option<&Path>) -> bool {
    let Some(folder) = path.parent().filter(|it| !holds_home(it, home) && path.is_symlink()) else { return false };
    let repository = folder.ancestors().take_while(|it| !holds_home(it, home)).find(|it| it.join(".git").exists());
    match (path.canonicalize(), repository.unwrap_or(folder).canonicalize()) {
        (Ok(target), Ok(project)) => !target.starts_with(project),
        // Reading it fails too, and says why.
        _ => false,
    }
}
