//! Keeps a running program's certificates in step with its Secret and the operator's files.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use kubeveil_certs::{Authorities, CertificateAuthority, CertificateInfo, ExpiryWarnings};
use tokio::sync::Notify;

use super::CaStore;

/// Files are polled, because a mounted Secret changes by a swap of links that file watchers miss.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What one program does with its keys.
pub trait Keeper: Send {
    /// Why a step failed.
    type Error: Display + Send;

    /// Brings all that is served and published up to date, and returns the steps that failed.
    ///
    /// No step may wait for another's success: a broken file must not keep a retired CA trusted.
    fn refresh(&mut self) -> impl Future<Output = Vec<Self::Error>> + Send;

    /// The error of the certificates crate behind `error`, if that is its cause.
    fn certificate_error(error: &Self::Error) -> Option<&kubeveil_certs::Error>;

    /// The CAs in use, and the operator's certificate if one is being served.
    fn in_use(&self) -> (Authorities, Option<CertificateInfo>);
}

/// The first refresh, which fails if anything is unusable.
pub async fn start<K: Keeper>(keeper: &mut K) -> Result<(), K::Error> {
    // A retired CA left in the folder must not keep the program from restarting. `keep` logs it.
    let is_fatal = |error: &K::Error| {
        !matches!(
            K::certificate_error(error),
            Some(kubeveil_certs::Error::Retired(_))
        )
    };
    keeper
        .refresh()
        .await
        .into_iter()
        .find(is_fatal)
        .map_or(Ok(()), Err)
}

/// Refreshes every second, and at once when `changed` is notified, for as long as `goes_on`.
///
/// What is unusable is logged once, and the last good state stays.
pub async fn keep<K: Keeper>(keeper: &mut K, changed: &Notify, goes_on: impl Fn(&K) -> bool) {
    let mut logged = Vec::new();
    let mut warnings = ExpiryWarnings::default();
    while goes_on(keeper) {
        let errors = keeper.refresh().await;
        let problems: Vec<_> = errors.iter().map(|error| format!("{error:#}")).collect();
        for problem in problems.iter().filter(|problem| !logged.contains(*problem)) {
            tracing::error!("cannot bring the certificates up to date: {problem}");
        }
        logged = problems;

        // What is in use, which is not what the folders hold while that is broken.
        let (cas, provided) = keeper.in_use();
        warnings.check(&cas, provided.as_ref());

        // Either end of the wait is a reason to refresh.
        drop(tokio::time::timeout(CHECK_INTERVAL, changed.notified()).await);
    }
}

/// Starts a rotation to the CA in `folder`, if `known` does not have that CA yet. Returns whether
/// it did.
pub async fn adopt_ca<S: CaStore>(
    store: &S,
    known: &Authorities,
    folder: &Path,
) -> Result<bool, S::Error> {
    let ca = CertificateAuthority::from_folder(folder)?;
    // On a copy first, which spares the host a call each second.
    if !known.clone().adopt(ca.clone())? {
        return Ok(false);
    }
    store
        .update_cas(&|cas| cas.adopt(ca.clone()).map(drop))
        .await?;
    tracing::info!(
        "rotating to the CA in {}; end that with `certs rotate-ca finish`",
        folder.display()
    );
    Ok(true)
}
