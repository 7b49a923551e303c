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

use super::BATCH_BYTES;

pub(super) struct Stdin(AsyncFd<OwnedFd>);

impl Stdin {
    /// `None` unless stdin is a pipe or a socket.
    #[allow(unsafe_code)]
    pub fn new() -> Option<Self> {
        matches!(kind_of(stdin())?, FileType::Fifo | FileType::Socket).then_some(())?;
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

/// Writes what stdout takes at little cost and without waiting, and returns how much. An error is left for the next
/// write to meet.
pub(super) fn write(bytes: &[u8]) -> usize {
    static KIND: LazyLock<Option<FileType>> = LazyLock::new(|| kind_of(stdout()).filter(|_| !stdout().is_terminal()));
    // A file has no reader to wait for. A writable pipe has room for `PIPE_BUF` bytes, and a terminal for only one.
    let most = match *KIND {
        Some(FileType::RegularFile) => bytes.len(),
        Some(_) if bytes.len() <= BATCH_BYTES => PIPE_BUF,
        _ => return 0,
    };
    let mut rest = bytes;
    while !rest.is_empty()
        && is_ready(stdout(), PollFlags::OUT)
        && let Ok(size @ 1..) = rustix::io::write(stdout(), &rest[..rest.len().min(most)])
    {
        rest = &rest[size..];
    }
    bytes.len() - rest.len()
}

fn kind_of(descriptor: BorrowedFd<'_>) -> Option<FileType> {
    Some(FileType::from_raw_mode(fstat(descriptor).ok()?.st_mode))
}

/// A descriptor whose other end has gone is ready too.
fn is_ready(descriptor: BorrowedFd<'_>, wanted: PollFlags) -> bool {
    retry_on_intr(|| poll(&mut [PollFd::new(&descriptor, wanted)], Some(&Timespec::default()))) == Ok(1)
}
