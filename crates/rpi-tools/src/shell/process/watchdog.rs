//! Ends commands when rpi dies without warning.
//!
//! A small shell waits on a pipe from rpi, which tells it the running commands' groups. However rpi ends, the pipe
//! closes, and the shell kills those groups and, on Linux, every process that carries the session's mark.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

const SCRIPT: &str = r#"
trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
for file in $(grep -lsz "^$1" /proc/[0-9]*/environ); do file=${file%/*}; kill -s KILL "${file##*/}"; done
"#;

#[derive(Default)]
pub struct Watchdog {
    shell: Option<Child>,
    groups: Vec<Pid>,
}

impl Watchdog {
    pub fn watch(&mut self, group: Pid, mark: &str) {
        if self.groups.contains(&group) {
            return;
        }
        if self.shell.is_none() {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", SCRIPT, "rpi-watchdog", mark]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
            // A command is not refused for want of this last line of defence.
            self.shell =
                shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        }
        self.groups.push(group);
        self.tell();
    }

    /// The group's id may now go to somebody else.
    pub fn forget(&mut self, group: Pid) {
        if self.groups.contains(&group) {
            self.groups.retain(|watched| *watched != group);
            self.tell();
        }
    }

    /// Ends the shell, once rpi has done its work itself.
    pub fn dismiss(&mut self) {
        if let Some(mut shell) = self.shell.take_if(|_| self.groups.is_empty()) {
            _ = shell.kill().and_then(|()| shell.wait());
        }
    }

    fn tell(&mut self) {
        let line: String =
            self.groups.iter().map(|group| format!("{} ", group.as_raw_pid())).chain(["\n".to_owned()]).collect();
        let pipe = self.shell.as_mut().and_then(|shell| shell.stdin.as_mut());
        if pipe.is_some_and(|pipe| pipe.write_all(line.as_bytes()).is_err()) {
            // Somebody has killed it. The next command that needs one starts another.
            _ = self.shell.take().map(|mut shell| shell.try_wait());
        }
    }
}
