//! Processes on Windows. Each command has a job object, which holds all its processes and kills them when it is closed,
//! as it is however rpi ends.

use std::io::{self, PipeReader, Read};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::sync::mpsc;

use super::{Ending, Launch};
use crate::lock;

/// The job objects of the commands that have exited, kept open for the sake of what those left running.
#[derive(Default)]
pub struct Family(Mutex<Vec<Box<dyn ChildWrapper>>>);

impl Family {
    pub async fn end_all(&self, _grace: std::time::Duration) {
        lock(&self.0).clear();
    }
}

/// A command's shell. Dropping it before it has exited kills the whole command.
pub struct Child {
    job: Option<Box<dyn ChildWrapper>>,
    id: u32,
    ending: Option<Ending>,
    family: Arc<Family>,
}

impl Child {
    /// Also returns the pipe that has its stdout and stderr.
    pub fn spawn(launch: &Launch, family: Arc<Family>) -> io::Result<(Self, PipeReader)> {
        let (reader, writer) = io::pipe()?;
        let mut command = tokio::process::Command::new(&launch.arguments[0]);
        command.args(&launch.arguments[1..]).current_dir(&launch.cwd).env_clear().envs(launch.env.iter().cloned());
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let job = CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        Ok((Self { id: job.id().unwrap_or(0), job: Some(job), ending: None, family }, reader))
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Waits for the shell alone. The future may be dropped.
    pub async fn wait(&mut self) -> io::Result<Ending> {
        if let Some(job) = &mut self.job {
            self.ending = job.inner_mut().wait().await?.code().map(Ending::Exited);
            lock(&self.family.0).extend(self.job.take());
        }
        Ok(self.ending.clone().unwrap_or(Ending::Interrupted))
    }

    pub fn end_with_rpi(&self) {}

    /// There is no gentler way here.
    pub fn terminate(&mut self) {
        self.kill();
    }

    pub fn kill(&mut self) {
        self.job = None;
    }
}

/// Anonymous pipes cannot be polled, so a thread reads this one.
pub struct Output(mpsc::Receiver<Vec<u8>>);

impl Output {
    pub fn new(mut pipe: PipeReader) -> io::Result<Self> {
        let (sender, chunks) = mpsc::channel(64);
        std::thread::Builder::new().spawn(move || {
            let mut chunk = [0; 4 << 10];
            while let Ok(length @ 1..) = pipe.read(&mut chunk)
                && sender.blocking_send(chunk[..length].to_vec()).is_ok()
            {}
        })?;
        Ok(Self(chunks))
    }

    /// Appends what has come to `buffer`, and returns how much: 0 at the end, or after an error.
    pub async fn read(&mut self, buffer: &mut Vec<u8>) -> usize {
        let chunk = self.0.recv().await.unwrap_or_default();
        buffer.extend_from_slice(&chunk);
        chunk.len()
    }
}

pub fn signal_name(_: i32) -> &'static str {
    ""
}

pub fn stop_command(pid: u32) -> String {
    format!("taskkill -F -T -PID {pid}")
}
