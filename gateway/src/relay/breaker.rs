//! Keeps one tenant's slow webhooks from holding the host's workers, which all tenants share.
//!
//! Each tenant has an allowance of waiting, which its calls use up and time gives back. One that has
//! none left gets fast failures, however its webhooks spread their slowness.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::Failure;
use crate::model::tenant::TenantName;

/// For the reviews of a tenant's open calls. A ReplicaSet makes up to 256 pods at once.
const MAX_OPEN_BYTES: usize = 64 << 20;
const MIN_CALL_BYTES: usize = MAX_OPEN_BYTES / 256;

/// Whose time a call takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Waiter {
    /// Mostly the tenant's own. The first second of a call is free, so that a busy tenant with sound
    /// webhooks is never stopped.
    Client,
    /// One of the few workers of a host's controller. Half a second is free, which is as long as its rate
    /// limit makes it wait for a few pods.
    Controller,
}

/// How much waiting a tenant can run up.
const ALLOWANCE: Duration = Duration::from_secs(8);
/// A second of it comes back in this many, so on average a tenant holds a part of one worker.
const REPAYMENT: u32 = 3;

#[derive(Default)]
pub(super) struct Breakers(Mutex<HashMap<(TenantName, Waiter), Account>>);

/// Kept only while a tenant has calls open or a debt.
struct Account {
    /// When each open call began.
    open: Vec<Instant>,
    open_bytes: usize,
    /// When the debt of the finished calls will be paid off.
    clear_at: Instant,
}

/// One call, which counts until this is dropped.
pub(super) struct Turn {
    breakers: Arc<Breakers>,
    key: (TenantName, Waiter),
    began: Instant,
    bytes: usize,
}

impl Breakers {
    pub(super) fn enter(
        self: &Arc<Self>,
        tenant: &TenantName,
        waiter: Waiter,
        bytes: usize,
    ) -> Result<Turn, Failure> {
        let bytes = bytes.max(MIN_CALL_BYTES);
        let key = (tenant.clone(), waiter);
        let now = Instant::now();
        let mut accounts = self.accounts();
        accounts.retain(|_, account| !account.open.is_empty() || account.clear_at > now);
        let account = accounts.entry(key.clone()).or_insert(Account {
            open: Vec::new(),
            open_bytes: 0,
            clear_at: now,
        });

        let running: Duration = account
            .open
            .iter()
            .map(|began| waiter.cost(now - *began))
            .sum();
        let debt = account.clear_at.saturating_duration_since(now) / REPAYMENT + running;
        if debt >= ALLOWANCE || account.open_bytes + bytes > MAX_OPEN_BYTES {
            return Err(Failure(
                "the tenant's webhooks have been too slow, and are not called for a while".into(),
            ));
        }
        account.open.push(now);
        account.open_bytes += bytes;
        Ok(Turn {
            breakers: self.clone(),
            key,
            began: now,
            bytes,
        })
    }

    fn accounts(&self) -> MutexGuard<'_, HashMap<(TenantName, Waiter), Account>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let now = Instant::now();
        if let Some(account) = self.breakers.accounts().get_mut(&self.key) {
            if let Some(position) = account.open.iter().position(|began| *began == self.began) {
                account.open.swap_remove(position);
            }
            account.open_bytes -= self.bytes;
            // The cap keeps a burst of timeouts from shutting a mended webhook out for long.
            let owed = account.clear_at.max(now) + self.key.1.cost(now - self.began) * REPAYMENT;
            account.clear_at = owed.min(now + 2 * ALLOWANCE * REPAYMENT);
        }
    }
}

impl Waiter {
    fn cost(self, waited: Duration) -> Duration {
        match self {
            Self::Client => waited.saturating_sub(Duration::from_secs(1)),
            Self::Controller => waited.saturating_sub(Duration::from_millis(500)),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_hanging_webhook_stops_its_own_tenant_for_a_while() {
        let breakers = Arc::new(Breakers::default());
        let acme = "acme".parse().unwrap();
        for _ in 0..1000 {
            let _prompt = breakers.enter(&acme, Waiter::Client, 0).unwrap();
            advance(Duration::from_secs(1)).await;
        }

        let hanging = breakers.enter(&acme, Waiter::Client, 0).unwrap();
        advance(Duration::from_secs(10)).await;
        assert!(
            breakers.enter(&acme, Waiter::Client, 0).is_err(),
            "an open call counts already"
        );
        drop(hanging);
        assert!(breakers.enter(&acme, Waiter::Client, 0).is_err());
        assert!(
            breakers
                .enter(&"other".parse().unwrap(), Waiter::Client, 0)
                .is_ok()
        );

        advance(Duration::from_secs(4)).await;
        assert!(breakers.enter(&acme, Waiter::Client, 0).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_prompt_webhook_takes_the_largest_batches_of_a_scale_up() {
        let breakers = Arc::new(Breakers::default());
        let acme = "acme".parse().unwrap();
        let enter = || breakers.enter(&acme, Waiter::Controller, 4096);
        for _ in 0..10 {
            let _batch = Vec::from_iter((0..256).map(|_| enter().unwrap()));
            assert!(enter().is_err());
            advance(Duration::from_millis(400)).await;
        }
    }
}
