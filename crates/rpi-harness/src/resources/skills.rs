//! Skills: instructions that the model reads when a task calls for them.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::{Resources, escape, front_matter, is_markdown};
use crate::files::read_text;

const FILE: &str = "SKILL.md";
const LONGEST_DESCRIPTION: usize = 1024;

#[derive(Clone, Debug)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    /// Only the user can start it.
    pub hidden: bool,
}

impl Skill {
    /// The prompt that starts this skill. The file is read again, so that an edit applies at once.
    pub(super) fn invoke(&self, request: &str) -> Result<String, String> {
        let problem = |error: String| format!("{}: {error}", self.path.display());
        let text = read_text(&self.path).map_err(|error| problem(error.to_string()))?;
        let (_, body) = front_matter::split(&text).map_err(problem)?;
        let (name, location) = (escape(&self.name), escape(&self.path.to_string_lossy()));
        Ok(format!("<skill name=\"{name}\" location=\"{location}\">\n{body}\n</skill>\n\n{request}")
            .trim_end()
            .to_owned())
    }
}

/// The part of the system prompt that offers the skills.
pub(super) fn listing(skills: &[Skill]) -> Option<String> {
    let lines: String = (skills.iter().filter(|skill| !skill.hidden))
        .map(|skill| {
            let [name, location, description] =
                [&skill.name, &*skill.path.to_string_lossy(), &skill.description].map(escape);
            format!("<skill name=\"{name}\" location=\"{location}\">{description}</skill>\n")
        })
        .collect();
    let lead = "When a task fits a skill, read its file first and follow it. Paths in that file count from its folder.";
    (!lines.is_empty()).then(|| format!("{lead}\n<available_skills>\n{lines}</available_skills>"))
}

impl Resources {
    /// Adds the skills at `path`, a file or a folder. A name that is already taken stays with its first owner.
    pub fn load_skills(&mut self, path: &Path) {
        if !path.is_dir() || path.join(FILE).exists() {
            return self.load_skill(&if path.is_dir() { path.join(FILE) } else { path.to_owned() });
        }
        // A skill's own folder is not entered: it may hold anything.
        let (found, folders) = std::sync::mpsc::channel();
        let mut walk = WalkBuilder::new(path);
        walk.parents(false).git_global(false).git_exclude(false).require_git(false).follow_links(true);
        walk.add_custom_ignore_filename(".fdignore").max_depth(Some(8)).filter_entry(move |entry| {
            let file = entry.path().join(FILE);
            entry.file_name() != "node_modules" && !(file.exists() && found.send(file).is_ok())
        });
        let mut files = Vec::new();
        for entry in walk.build() {
            match entry {
                Ok(entry) if entry.depth() == 1 && is_loose_skill(entry.path()) => files.push(entry.into_path()),
                Ok(entry) if entry.file_name().eq_ignore_ascii_case(FILE) => files.push(entry.into_path()),
                Ok(entry) if entry.path().extension().is_some_and(|end| end == "txt") => {
                    self.warn_if_saved_as_txt(&entry.path().with_extension(""));
                }
                Ok(_) => {}
                Err(error) => self.warnings.push(error.to_string()),
            }
        }
        files.extend(folders.try_iter());
        files.sort();
        files.iter().for_each(|file| self.load_skill(file));
    }

    fn load_skill(&mut self, path: &Path) {
        let Some(text) = self.read(path) else { return };
        let matter = match front_matter::split(&text) {
            Ok((matter, _)) => matter,
            Err(problem) => return self.warn(path, problem),
        };
        let hidden = matter.hides_from_model();
        let Some(description) = matter.description.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        else {
            return self.warn(path, "a skill needs a `description` in its front matter");
        };
        let is_in_own_folder = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE));
        let own_name = if is_in_own_folder { path.parent().and_then(Path::file_name) } else { path.file_stem() };
        let name = matter
            .name
            .filter(|name| !name.trim().is_empty())
            .unwrap_or_else(|| own_name.unwrap_or_default().to_string_lossy().into_owned());
        // With a space in its name, a skill could not be started.
        let name = name.split_whitespace().collect::<Vec<_>>().join("-");
        if self.skills.iter().any(|skill| skill.name == name) {
            return;
        }
        if description.chars().count() > LONGEST_DESCRIPTION {
            self.warn(
                path,
                format!("its description has over {LONGEST_DESCRIPTION} characters, sent with every request"),
            );
        }
        self.skills.push(Skill { name, description, path: path.to_owned(), hidden });
    }
}

fn is_loose_skill(path: &Path) -> bool {
    is_markdown(path) && path.file_stem().is_some_and(|stem| !stem.eq_ignore_ascii_case("readme"))
}
