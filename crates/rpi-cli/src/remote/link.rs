//! Delivers each item once and in order, across any number of connections. Both ends use it.
//!
//! An item is kept until the other end has acknowledged it, and only so many are sent ahead. So an end that stalls
//! leaves items with their source, where deltas merge.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;
use tokio_util::codec::{FramedRead, LinesCodec};

/// Bytes that may be unacknowledged.
const WINDOW: usize = 256 << 10;
/// Bytes received between two acknowledgements.
const ACK_EVERY: usize = 16 << 10;

/// JSON lines over TLS.
pub(super) struct Connection(FramedRead<TlsStream<TcpStream>, LinesCodec>);

impl Connection {
    pub fn new(stream: impl Into<TlsStream<TcpStream>>, longest_line: usize) -> Self {
        Self(FramedRead::new(stream.into(), LinesCodec::new_with_max_length(longest_line)))
    }

    pub fn allow(&mut self, longest_line: usize) {
        *self.0.decoder_mut() = LinesCodec::new_with_max_length(longest_line);
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.get_mut().write_all(&line(message)).await?;
        self.0.get_mut().flush().await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(poll_fn(|context| self.poll_receive(context)).await?.0)
    }

    /// A message, and its size.
    fn poll_receive<T: DeserializeOwned>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<(T, usize)>> {
        self.0.poll_next_unpin(context).map(|line| {
            let line = line.ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)?;
            Ok((serde_json::from_str(&line)?, line.len()))
        })
    }
}

/// Has the kernel notice a dead peer, so that an idle link needs no timer of ours.
pub(super) fn tune(socket: &TcpStream) -> io::Result<()> {
    let (options, seconds) = (socket2::SockRef::from(socket), Duration::from_secs);
    options.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(seconds(15)).with_interval(seconds(5)))?;
    #[cfg(target_os = "linux")]
    options.set_tcp_user_timeout(Some(seconds(30)))?;
    socket.set_nodelay(true)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Frame<T> {
    Item(T),
    /// This many items have arrived.
    Ack(u64),
    /// The link is over.
    End,
}

#[derive(Default)]
pub(super) struct Link {
    pub received: u64,
    acknowledged: u64,
    unacknowledged: VecDeque<Vec<u8>>,
    bytes_ahead: usize,
}

impl Link {
    /// Carries items both ways until one end has no more. An error leaves the link ready for another connection.
    /// `arrived` is how many of ours the other end has.
    pub async fn carry<Out: Serialize, In: DeserializeOwned>(
        &mut self,
        mut connection: Connection,
        arrived: u64,
        mut source: impl FnMut(&mut Context<'_>) -> Poll<Option<Out>>,
        mut deliver: impl FnMut(In),
    ) -> io::Result<()> {
        self.acknowledge(arrived);
        let mut outbox: VecDeque<u8> = self.unacknowledged.iter().flatten().copied().collect();
        let (mut unanswered, mut ending) = (0, false);
        poll_fn(|context| {
            while let Poll::Ready(frame) = connection.poll_receive(context) {
                match frame {
                    Ok((Frame::Item(item), size)) => {
                        (self.received, unanswered) = (self.received + 1, unanswered + size);
                        deliver(item);
                    }
                    Ok((Frame::Ack(count), _)) => self.acknowledge(count),
                    Ok((Frame::End, _)) => return Poll::Ready(Ok(())),
                    Err(error) => return Poll::Ready(if ending { Ok(()) } else { Err(error) }),
                }
            }
            if unanswered >= ACK_EVERY {
                unanswered = 0;
                outbox.extend(line(&Frame::<Out>::Ack(self.received)));
            }
            while !ending
                && self.bytes_ahead < WINDOW
                && let Poll::Ready(item) = source(context)
            {
                ending = item.is_none();
                let frame = line(&item.map_or(Frame::End, Frame::Item));
                outbox.extend(&frame);
                self.bytes_ahead += frame.len();
                self.unacknowledged.push_back(frame);
            }
            let mut stream = Pin::new(connection.0.get_mut());
            while !outbox.is_empty() {
                let written = std::task::ready!(stream.as_mut().poll_write(context, outbox.as_slices().0))?;
                outbox.drain(..written);
            }
            // After our own end, the other's closing is awaited, so that nothing unread is lost to a reset.
            std::task::ready!(stream.poll_flush(context))?;
            Poll::Pending
        })
        .await
    }

    fn acknowledge(&mut self, count: u64) {
        while self.acknowledged < count
            && let Some(frame) = self.unacknowledged.pop_front()
        {
            self.acknowledged += 1;
            self.bytes_ahead -= frame.len();
        }
    }
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("a frame's keys are strings");
    line.push(b'\n');
    line
}
