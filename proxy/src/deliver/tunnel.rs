//! exec, attach and port-forward: after a 101, bytes pass unread.

use std::time::Duration;

use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::Lifecycle;
use crate::Permit;
use crate::error::BoxError;

const UPGRADE_TIMEOUT: Duration = Duration::from_secs(30);
/// One TLS record.
const BUFFER_BYTES: usize = 16 << 10;
/// How long a client may go on sending after the upstream has closed its side.
const LINGER: Duration = Duration::from_secs(30);

pub(super) fn spawn(
    client: OnUpgrade,
    upstream: OnUpgrade,
    mut permit: Permit,
    lifecycle: &Lifecycle,
) {
    let closing = lifecycle.closing.clone();
    lifecycle.tasks.spawn(async move {
        tokio::select! {
            result = splice(client, upstream) => tracing::debug!(?result, "a tunnel ended"),
            () = permit.take_end() => {}
            () = closing.cancelled() => {}
        }
    });
}

pub(super) async fn upgraded(upgrade: OnUpgrade) -> Result<TokioIo<Upgraded>, BoxError> {
    Ok(TokioIo::new(
        tokio::time::timeout(UPGRADE_TIMEOUT, upgrade).await??,
    ))
}

async fn splice(client: OnUpgrade, upstream: OnUpgrade) -> Result<(), BoxError> {
    let (from_client, to_client) = tokio::io::split(upgraded(client).await?);
    let (from_upstream, to_upstream) = tokio::io::split(upgraded(upstream).await?);
    let mut input = std::pin::pin!(pass_on(from_client, to_upstream));
    let mut output = std::pin::pin!(pass_on(from_upstream, to_client));
    // Each direction ends by itself: what is pending in the other one still drains.
    tokio::select! {
        sent = &mut input => output.await.and(sent)?,
        received = &mut output => {
            received?;
            tokio::time::timeout(LINGER, input).await??;
        }
    }
    Ok(())
}

async fn pass_on(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> std::io::Result<()> {
    let copied =
        tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, from), &mut to).await;
    let closed = to.shutdown().await;
    copied.and(closed)
}
