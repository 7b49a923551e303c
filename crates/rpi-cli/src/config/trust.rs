//! Whether a project's own `.rpi` folder applies.
//!
//! `trust.json` maps folders to decisions, and the nearest one at or above a project counts. Plugins and MCP
//! servers run unconfined, so trust covers only those that the folder itself had when it was trusted, which
//! `trust-code.json` remembers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rpi_harness::resources::Instructions;
use rpi_protocol::{Error, Trust};
use serde_json::{Value, json};

use super::resources::packages_in;
use super::settings::SettingsFile;
use super::{Environment, jsonc};

/// What a project can hold, and how to say what it would do.
const CONTENTS: [(&str, &str); 11] = [
    (".rpi/extensions", "plugins, which run unconfined"),
    (".rpi/packages", "plugins, which run unconfined"),
    (".rpi/mcp.json", "MCP servers, which run unconfined"),
    (".rpi/settings.json", "settings"),
    (".rpi/SYSTEM.md", "a system prompt"),
    (".rpi/APPEND_SYSTEM.md", "an addition to the system prompt"),
    (".rpi/skills", "skills"),
    (".agents/skills", "skills"),
    (".rpi/prompts", "prompt templates"),
    (".rpi/themes", "themes"),
    (".rpi/sessions", "sessions"),
];

/// What trust would load in `cwd`, and whether it is given. `flag` decides for this run.
pub(crate) fn assess(env: &Environment, cwd: &Path, flag: Option<bool>, warnings: &mut Vec<String>) -> Trust {
    let mut items = items(env, cwd);
    if flag.is_some() {
        return Trust { decision: flag, items };
    }
    let recorded = recorded(env, cwd).unwrap_or_else(|error| {
        warnings.push(format!("{error}. No project is trusted."));
        None
    });
    if let Some(Decision { trusted: true, is_own }) = recorded
        && (is_own || !items.is_empty())
        && env.project_folder(cwd).is_some()
        && !code_is_known(env, cwd, is_own).unwrap_or_else(|error| {
            warnings.push(error.message);
            false
        })
    {
        items.insert(0, "It has plugins or MCP servers that are new or have changed".to_owned());
        return Trust { decision: None, items };
    }
    Trust { decision: recorded.map(|it| it.trusted), items }
}

/// Saves a decision, or with `None` forgets it.
pub(crate) fn record(env: &Environment, cwd: &Path, decision: Option<bool>) -> Result<(), Error> {
    // A file that cannot be read would not put the decision in force.
    recorded(env, cwd)?;
    let code = if decision == Some(true) { json!(Code::of(env, cwd, None)) } else { Value::Null };
    jsonc::set(&env.agent.join("trust-code.json"), &[&key(cwd)], &code)?;
    jsonc::set(&env.agent.join("trust.json"), &[&key(cwd)], &json!(decision)).map(drop)
}

/// Whether the working folder is trusted as it stands.
pub(crate) fn is_given(env: &Environment) -> bool {
    assess(env, &env.cwd, None, &mut Vec::new()).decision == Some(true)
}

/// Makes a change of the user's own to the project's code. If they trusted it before, they need not say so again.
pub(crate) fn keeping<T, E: From<Error>>(env: &Environment, change: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    let (was_trusted, result) = (is_given(env), change()?);
    if was_trusted {
        record(env, &env.cwd, Some(true))?;
    }
    Ok(result)
}

fn key(folder: &Path) -> String {
    folder.canonicalize().as_deref().unwrap_or(folder).display().to_string()
}

#[derive(Clone, Copy)]
struct Decision {
    trusted: bool,
    /// It names this very folder, and not one above it.
    is_own: bool,
}

fn recorded(env: &Environment, cwd: &Path) -> Result<Option<Decision>, Error> {
    let written = jsonc::read_records::<BTreeMap<PathBuf, Option<bool>>>(&env.agent.join("trust.json"))?;
    if written.is_empty() {
        return Ok(None);
    }
    // A folder may have been typed with `~`. Where two spellings disagree, the refusal counts.
    let of = |folder: &Path| {
        written.iter().filter(|(name, _)| env.resolve(Path::new(""), name) == folder).filter_map(|(_, it)| *it).min()
    };
    let folder = PathBuf::from(key(cwd));
    Ok(folder.ancestors().find_map(|above| Some(Decision { trusted: of(above)?, is_own: above == folder })))
}

fn items(env: &Environment, cwd: &Path) -> Vec<String> {
    let has_any = env.project_folder(cwd).is_some_and(|folder| folder.exists() || cwd.join(".agents").exists());
    let describe = |(name, what): &(&str, &str)| {
        let path = cwd.join(name);
        let Ok(entries) = path.read_dir() else { return path.exists().then(|| format!("{name}: {what}")) };
        let mut inside: Vec<_> =
            entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        inside.sort();
        let listed = if *what == "sessions" { String::new() } else { format!(" ({})", inside.join(", ")) };
        (!inside.is_empty()).then(|| format!("{name}: {what}{listed}"))
    };
    let links = Instructions::outside_links(cwd, env.home.as_deref()).into_iter().map(|link| {
        format!("{}: instructions, linked to {}", link.strip_prefix(cwd).unwrap_or(&link).display(), key(&link))
    });
    CONTENTS.iter().filter(|_| has_any).filter_map(describe).chain(links).collect()
}

/// A decision of its own that has no record, as one made by hand, covers what the folder has at its first use.
fn code_is_known(env: &Environment, cwd: &Path, is_own: bool) -> Result<bool, Error> {
    let file = env.agent.join("trust-code.json");
    let old = jsonc::read_records::<BTreeMap<String, Code>>(&file)?.remove(&key(cwd));
    let new = Code::of(env, cwd, old.as_ref());
    let is_same = old.as_ref().map_or(is_own, |old| old.content == new.content);
    if is_same && old.as_ref() != Some(&new) {
        // If this cannot be saved, it is worked out again next time.
        let _ = jsonc::set(&file, &[&key(cwd)], &json!(new));
    }
    Ok(is_same || new.content.is_empty())
}

/// A digest of the files that make a project's plugins and MCP servers. Both parts are empty if there are none.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Code {
    /// Of their names and contents.
    content: String,
    /// Of their metadata, which spares reading them while it stays the same.
    stamp: String,
}

impl Code {
    fn of(env: &Environment, cwd: &Path, old: Option<&Self>) -> Self {
        let folder = cwd.join(".rpi");
        let inside =
            |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect::<Vec<_>>();
        let declared =
            SettingsFile::read(&folder.join("settings.json"), &mut Vec::new()).ok().and_then(|it| it.extension_dirs);
        let declared = declared.into_iter().flatten().map(|path| env.resolve(cwd, path));
        let packages = packages_in(&folder).into_iter().map(|package| package.join("extensions"));
        let places = [folder.join("extensions"), folder.join("mcp.json")].into_iter().chain(packages).chain(declared);
        let mut files: Vec<_> =
            places.flat_map(|place| [inside(&place), vec![place]].concat()).filter(|it| it.is_file()).collect();
        if files.is_empty() {
            return Self::default();
        }
        files.sort();
        let digest = |part: &dyn Fn(&Path) -> String| {
            let text: String = files.iter().map(|file| format!("{file:?} {}\n", part(file))).collect();
            blake3::hash(text.as_bytes()).to_string()
        };
        let stamp = digest(&|file| {
            format!("{:?}", file.metadata().ok().map(|it| (it.len(), it.modified().ok(), changed_at(&it))))
        });
        let hash = |file: &Path| {
            std::io::Result::Ok(blake3::Hasher::new().update_reader(std::fs::File::open(file)?)?.finalize())
        };
        match old.filter(|old| old.stamp == stamp) {
            Some(old) => old.clone(),
            None => Self { content: digest(&|file| hash(file).map(|it| it.to_string()).unwrap_or_default()), stamp },
        }
    }
}

/// A time that, unlike the time of modification, a command cannot set.
#[cfg(unix)]
fn changed_at(metadata: &std::fs::Metadata) -> (i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn changed_at(metadata: &std::fs::Metadata) -> Option<std::time::SystemTime> {
    metadata.created().ok()
}
