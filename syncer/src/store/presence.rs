//! Shows in an external etcd who is using a cluster's objects, as the lock of a data folder does.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::External;
use crate::{
    Error,
    etcd::{Compare, Put},
};

const LIFETIME: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// A key that runs out soon after this is dropped.
pub(crate) struct Presence {
    store: External,
    key: String,
    renewal: AbortOnDropHandle<()>,
}

impl External {
    pub(crate) async fn enter(&self) -> Result<Presence, Error> {
        self.enter_if(None, Vec::new()).await
    }

    /// Writes `first` in the same step, and fails if anybody else is there.
    pub(super) async fn enter_alone(&self, first: Put) -> Result<Presence, Error> {
        self.enter_if(Some(Compare::nothing_below(&self.users())), vec![first])
            .await
    }

    /// Outwaits the keys of processes that have died, and fails as soon as one shows a sign of
    /// life.
    pub(crate) async fn check_unused(&self) -> Result<(), Error> {
        let newest = async || {
            let users = self.etcd.pages(&self.users()).next().await?;
            Ok::<_, Error>(users.iter().map(|user| user.mod_revision).max())
        };

        let Some(first) = newest().await? else {
            return Ok(());
        };
        tracing::info!("waiting to see whether a syncer still runs");
        let emptied = async {
            while let Some(latest) = newest().await? {
                if latest > first {
                    return Err(self.in_use());
                }
                sleep(LOOK_EVERY).await;
            }
            Ok(())
        };

        timeout(2 * LIFETIME, emptied)
            .await
            .unwrap_or_else(|_| Err(self.in_use()))
    }

    async fn enter_if(
        &self,
        condition: Option<Compare>,
        mut puts: Vec<Put>,
    ) -> Result<Presence, Error> {
        let lease = self.etcd.lease(LIFETIME).await?;
        let key = format!("{}/{lease:x}", self.users());
        let mut put = Put {
            lease,
            ..Put::new(key.clone(), "")
        };

        puts.push(put.clone());
        if !self.etcd.put(condition, puts).await? {
            return Err(self.in_use());
        }

        let etcd = self.etcd.clone();
        let renewal = tokio::spawn(async move {
            loop {
                sleep(RENEW_EVERY).await;
                // With a new lease each time, an outage that outlasts the old one needs no special
                // care.
                let renewed = async {
                    put.lease = etcd.lease(LIFETIME).await?;
                    etcd.put(None, vec![put.clone()]).await
                };
                if let Err(error) = renewed.await {
                    tracing::warn!("{error}");
                }
            }
        });

        Ok(Presence {
            store: self.clone(),
            key,
            renewal: AbortOnDropHandle::new(renewal),
        })
    }

    fn users(&self) -> String {
        format!("{}/users", self.prefix)
    }

    fn in_use(&self) -> Error {
        Error::InUse(format!("{} in etcd", self.prefix))
    }
}

impl Presence {
    /// Spares the next restore the wait. If etcd does not answer, the key runs out by itself.
    pub(crate) async fn leave(self) {
        drop(self.renewal);
        let _ = timeout(RENEW_EVERY, self.store.etcd.delete(&self.key)).await;
    }
}
