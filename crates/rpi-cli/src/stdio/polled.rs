//! Reads and writes that do not block, because they are made only when the system says that they will not.
//!
//! The descriptors are never made non-blocking: that mode is shared with whoever else holds them, and would outlive us.
//! So if another writer takes the last room in stdout's pipe between the question and the write, that one write waits
//! for the reader, as any write to stderr does.

use std::io::{self, IsTerminal};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::retry_on_intr;
use rustix::pipe::PIPE_BUF;
use rustix::stdio::{stdin, stdout};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, Interest, ReadBuf};

pub(super) struct Stdin(AsyncFd<OwnedFd>);

impl Stdin {
    /// `None` unless stdin is a pipe or a socket.
    #[allow(unsafe_code)]
    pub fn new() -> Option<Self> {
        let kind = FileType::from_raw_mode(fstat(stdin()).ok()?.st_mode);
        matches!(kind, FileType::Fifo | FileType::Socket).then_some(())?;
        let copy = stdin().try_clone_to_owned().ok()?;
        // SAFETY: it owns the descriptor, which so stays open and the same.
        unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }.ok().map(Self)
    }
}

impl AsyncRead for Stdin {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            // The runtime knows only that it was readable once.
            let mut was_ready = ready!(self.0.poll_read_ready(context))?;
            if is_ready(stdin(), PollFlags::IN) {
                let size = retry_on_intr(|| rustix::io::read(stdin(), buffer.initialize_unfilled()))?;
                buffer.advance(size);
                return Poll::Ready(Ok(()));
            }
            if was_ready.ready().is_read_closed() {
                return Poll::Ready(Ok(()));
            }
            was_ready.clear_ready();
        }
    }
}

/// Writes as much as stdout takes without waiting, and returns how much. An error is left for the next write to meet.
pub(super) fn write(bytes: &[u8]) -> usize {
    // A writable pipe has room for `PIPE_BUF` bytes. A terminal promises only one.
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| stdout().is_terminal());
    let mut rest = bytes;
    while !rest.is_empty()
        && !*IS_TERMINAL
        && is_ready(stdout(), PollFlags::OUT)
        && let Ok(size @ 1..) = rustix::io::write(stdout(), &rest[..rest.len().min(PIPE_BUF)])
    {
        rest = &rest[size..];
    }
    bytes.len() - rest.len()
}

/// A descriptor whose other end has gone is ready too.
fn is_ready(descriptor: BorrowedFd<'_>, wanted: PollFlags) -> bool {
    retry_on_intr(|| poll(&mut [PollFd::new(&descriptor, wanted)], Some(&Timespec::default()))) == Ok(1)
}
