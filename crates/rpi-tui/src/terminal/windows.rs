//! A Windows console, in its virtual-terminal mode.

use std::io::{self, Write};
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use termina::{Event, PlatformTerminal, PlatformWaker, Terminal};

use super::Input;
use crate::screen::Size;

pub struct Device(PlatformTerminal);

struct Alarm(PlatformWaker);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        // This fails only once the console is closed, when nobody waits.
        let _ = self.0.wake();
    }
}

impl Device {
    pub fn open() -> io::Result<Self> {
        PlatformTerminal::new().map(Self)
    }

    pub fn enter_raw_mode(&mut self) -> io::Result<()> {
        self.0.enter_raw_mode()
    }

    pub fn leave_raw_mode(&mut self) -> io::Result<()> {
        self.0.enter_cooked_mode()
    }

    pub fn size(&self) -> Option<Size> {
        let size = self.0.get_dimensions().ok()?;
        Some(Size { width: size.cols.into(), height: size.rows.into() })
    }

    pub fn waker(&self) -> Waker {
        Arc::new(Alarm(self.0.event_reader().waker())).into()
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)?;
        self.0.flush()
    }

    pub fn read(&mut self, until: Option<Instant>, events: &mut Vec<Event>, _: &mut Vec<Input>) -> io::Result<()> {
        let mut timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
        while self.0.poll(|_| true, timeout)? {
            events.push(self.0.read(|_| true)?);
            timeout = Some(Duration::ZERO);
        }
        Ok(())
    }

    pub fn wait_for(&mut self, mut child: Child) -> io::Result<Option<ExitStatus>> {
        child.wait().map(Some)
    }

    /// Windows has no job control.
    pub fn stop(&mut self) -> io::Result<()> {
        Ok(())
    }
}
