//! A server's process: in a group of its own, so that all it starts ends with it.

use std::process::Stdio;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::{ServerConfig, Surroundings};

/// How long a server has to exit by itself once its input has closed.
const GRACE: Duration = Duration::from_millis(150);
const STDERR_TAIL: usize = 2000;

pub(super) struct Process {
    child: Box<dyn ChildWrapper>,
    stderr: Option<JoinHandle<String>>,
}

impl Process {
    pub fn start(
        program: &str,
        config: &ServerConfig,
        around: &Surroundings,
    ) -> Result<(Self, (ChildStdout, ChildStdin)), String> {
        // Windows by itself finds only `.exe` files, and `npx` is a `.cmd`.
        #[cfg(windows)]
        let mut command = Command::new(which::which(program).unwrap_or_else(|_| program.into()));
        #[cfg(not(windows))]
        let mut command = Command::new(program);
        command.args(&config.args).env_clear().envs(around.env.iter().cloned()).envs(&config.env);
        command.current_dir(around.cwd.join(config.cwd.as_deref().unwrap_or_default()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        let mut child = command.spawn().map_err(|error| format!("cannot start `{program}`: {error}"))?;
        let pipes = child.stdout().take().zip(child.stdin().take()).expect("both are pipes");
        Ok((Self { stderr: child.stderr().take().map(|pipe| tokio::spawn(last_line(pipe))), child }, pipes))
    }

    /// Ends it, and returns the last line that it wrote to stderr.
    pub async fn end(mut self, gracefully: bool) -> Option<String> {
        if gracefully {
            // Whether or not it has exited by then, its group is ended.
            let _ = timeout(GRACE, self.child.wait()).await;
        }
        let stderr = self.stderr.take();
        drop(self);
        timeout(GRACE, stderr?).await.ok()?.ok().filter(|line| !line.is_empty())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It fails only if nothing is left to kill.
        let _ = self.child.start_kill();
    }
}

/// Reads all that a noisy server writes, so that it never blocks, and keeps only the end.
async fn last_line(mut pipe: ChildStderr) -> String {
    let mut tail = Vec::with_capacity(16 * STDERR_TAIL);
    while pipe.read_buf(&mut tail).await.is_ok_and(|size| size > 0) {
        tail.drain(..tail.len().saturating_sub(STDERR_TAIL));
    }
    String::from_utf8_lossy(&tail).trim_end().lines().last().unwrap_or_default().to_owned()
}
