//! The signals that ask a headless run to end.

use std::io;

use crate::failure::Failure;

/// Runs `work`, and drops it if such a signal comes first.
pub(crate) async fn unless_terminated(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let signal = termination().map_err(|error| Failure::new(format!("cannot listen for signals: {error}")))?;
    tokio::select! {
        result = work => result,
        number = signal => Err(Failure::signal(number)),
    }
}

/// Starts listening at once. The future gives the first signal's number.
#[cfg(unix)]
fn termination() -> io::Result<impl Future<Output = i32>> {
    use tokio::signal::unix::{SignalKind, signal};
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = kinds.into_iter().map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<Vec<_>>>()?;
    Ok(std::future::poll_fn(move |context| {
        let arrived =
            signals.iter_mut().find_map(|(kind, signal)| signal.poll_recv(context).is_ready().then_some(*kind));
        arrived.map_or(std::task::Poll::Pending, |kind| kind.as_raw_value().into())
    }))
}

#[cfg(windows)]
fn termination() -> io::Result<impl Future<Output = i32>> {
    let (mut interrupt, mut close) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => 2,
            _ = close.recv() => 1,
        }
    })
}
