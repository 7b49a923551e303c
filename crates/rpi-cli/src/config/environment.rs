//! The process's surroundings, read once.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rpi_ai::{Network, Secrets};
use rpi_protocol::{Error, ErrorCode};

use super::bad_config;

#[derive(Clone)]
pub(crate) struct Environment {
    pub variables: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// `~/.rpi`.
    pub root: PathBuf,
    /// `~/.rpi/agent`.
    pub agent: PathBuf,
    /// Every session of the process shares these two.
    pub secrets: Secrets,
    pub network: Arc<OnceLock<Network>>,
}

impl Environment {
    pub fn of_process() -> Result<Self, Error> {
        let cwd = std::env::current_dir();
        let cwd =
            cwd.map_err(|error| bad_config(format!("the working folder is gone ({error}); change to another")))?;
        let (variables, home) = (std::env::vars_os().collect(), std::env::home_dir());
        let (root, agent, secrets, network) = Default::default();
        let mut env = Self { variables, cwd, home, root, agent, secrets, network };
        let moved = env.get("RPI_CODING_AGENT_DIR").map(|folder| env.resolve(&env.cwd, folder));
        let root = moved.clone().or_else(|| Some(env.home.as_ref()?.join(".rpi")));
        env.root = root.ok_or_else(|| bad_config("there is no home folder; set HOME or RPI_CODING_AGENT_DIR"))?;
        env.agent = moved.filter(|folder| !folder.join("agent").is_dir()).unwrap_or_else(|| env.root.join("agent"));
        Ok(env)
    }

    /// The same surroundings, for work in another folder.
    pub fn in_folder(&self, cwd: &Path) -> Result<Arc<Self>, Error> {
        let missing =
            || Error::new(ErrorCode::Invalid, format!("{} is not the absolute path of a folder", cwd.display()));
        (cwd.is_absolute() && cwd.is_dir())
            .then(|| Arc::new(Self { cwd: cwd.to_owned(), ..self.clone() }))
            .ok_or_else(missing)
    }

    /// A variable's trimmed value. A blank one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.variables.iter().find(|(key, _)| key == name)?;
        value.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes"].iter().any(|yes| value.eq_ignore_ascii_case(yes)))
    }

    pub fn number(&self, name: &str) -> Result<Option<u32>, Error> {
        let parse =
            |text: &str| text.parse().map_err(|_| bad_config(format!("{name} must be a whole number, not `{text}`")));
        self.get(name).map(parse).transpose()
    }

    /// A path from a file or a variable, where no shell has expanded `~`.
    pub fn resolve(&self, base: &Path, path: impl AsRef<Path>) -> PathBuf {
        let in_home = path.as_ref().strip_prefix("~").ok().zip(self.home.as_ref());
        in_home.map_or_else(|| base.join(&path), |(rest, home)| home.join(rest))
    }

    /// The `.rpi` folder of a project in `cwd`. In the home folder that is the global one, and so no project's.
    pub fn project_folder(&self, cwd: &Path) -> Option<PathBuf> {
        Some(cwd.join(".rpi")).filter(|folder| *folder != self.root && Some(cwd) != self.home.as_deref())
    }
}
