//! The jail on macOS: each command runs under `sandbox-exec`.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use super::Policy;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Later rules override earlier ones.
const BASE_PROFILE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (regex #"^/dev/(null|zero|u?random|tty|ttys[0-9]+|ptmx|stdout|stderr|fd/[0-9]+|dtracehelper)$"))"#;

pub struct Jail(Vec<OsString>);

impl Jail {
    pub fn new(policy: &Policy) -> Result<Self, String> {
        let (mut wrapper, mut profile) = (vec![OsString::from(PROGRAM)], BASE_PROFILE.to_owned());
        // Paths go in as parameters, so that no name can be taken for part of the profile.
        let mut rule = |verdict: &str, reach: &str, path: &Path| {
            let name = format!("P{}", wrapper.len());
            profile += &format!("\n({verdict} ({reach} (param \"{name}\")))");
            let mut definition = OsString::from(name + "=");
            definition.push(path);
            wrapper.extend(["-D".into(), definition]);
        };
        policy.writable.iter().for_each(|path| rule("allow file-write*", "subpath", path));
        policy.own_dir.iter().for_each(|path| rule("deny file-write*", "subpath", path));
        policy.above_own_dir.iter().for_each(|path| rule("deny file-write-unlink", "literal", path));
        policy.hidden.iter().for_each(|path| rule("deny file-read-data", "subpath", path));
        wrapper.extend(["-p".into(), profile.into()]);

        // It fails inside another sandbox, for one.
        match Command::new(PROGRAM).args(&wrapper[1..]).arg("/usr/bin/true").stdin(Stdio::null()).output() {
            Ok(trial) if trial.status.success() => Ok(Self(wrapper)),
            Ok(trial) => Err(String::from_utf8_lossy(&trial.stderr).trim().to_owned()),
            Err(error) => Err(format!("{PROGRAM} cannot run: {error}")),
        }
    }

    /// Runs `work` on another thread. Only whole processes can be restricted here.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        rpi_agent::blocking(work).await
    }

    /// What goes before a command's own arguments.
    pub fn wrapper(&self) -> &[OsString] {
        &self.0
    }
}
