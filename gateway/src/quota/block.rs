//! Room that a replica sets aside in the ledger, so that a burst of new objects needs few writes.
//!
//! A block is a reservation like any other, so whatever is admitted from it is within the quota,
//! also if the replica dies. It then runs out as others do, once all those objects can be counted.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::amount::{self, Amounts};
use super::ledger::{BLOCK_PREFIX, Limits, MAX_RESERVATIONS, QuotaRequest};
use crate::model::tenant::{Ledger, Reservation, Tenant};

/// How long a replica admits from a block, and how far back it looks to see a burst.
pub(super) const BLOCK_LIFETIME: Duration = Duration::from_secs(2);
/// How long a living replica may take to return a block.
pub(super) const RETURN_TIME: Duration = Duration::from_secs(6);
/// After a return that has failed.
const RETURN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PLACES: usize = 32;
/// A block has this many places for each object of the burst so far.
const GROWTH: usize = 4;
/// A block takes at most one of this many parts of what is free. Near the limit there are none.
const PARTS_OF_THE_REST: u128 = 4;

#[derive(Clone)]
pub(super) struct Block {
    /// As it stands in the ledger. Its `since` is the latest that anything is admitted from it.
    reservation: Reservation,
    pub(super) expires: Instant,
    /// The Tenant's UID and generation. Another spec may have other limits.
    basis: (Option<String>, Option<i64>),
    is_closed: bool,
    left: Amounts,
    admitted: Vec<Reservation>,
}

/// What the objects that this replica has admitted lately have taken.
#[derive(Clone, Default)]
pub(super) struct Burst(VecDeque<(Instant, Amounts)>);

impl Burst {
    pub(super) fn note(&mut self, amounts: Amounts) {
        self.0
            .retain(|(admitted, _)| admitted.elapsed() < BLOCK_LIFETIME);
        self.0.push_front((Instant::now(), amounts));
        self.0.truncate(MAX_PLACES);
    }

    /// The largest amounts among them.
    fn place(&self) -> Amounts {
        let mut place = Amounts::new();
        for (_, amounts) in &self.0 {
            amount::raise(&mut place, amounts);
        }
        place
    }
}

impl Block {
    /// Puts a block into `ledger`, if there is a burst and ample room. It may be used once that
    /// ledger has been written over `tenant`.
    pub(super) fn set_aside(
        ledger: &mut Ledger,
        tenant: &Tenant,
        limits: &Limits<'_>,
        burst: &Burst,
    ) -> Result<Option<Self>> {
        if burst.0.len() < 2 || ledger.reserved.len() + MAX_PLACES > MAX_RESERVATIONS {
            return Ok(None);
        }
        let mut place = burst.place();
        place.retain(|name, _| limits.hard.contains_key(name));
        let taken = ledger.sum_with(|_| true)?;
        let fitting = place.iter().map(|(name, amount)| {
            let free =
                limits.hard[name].saturating_sub(taken.get(name).copied().unwrap_or_default());
            free / PARTS_OF_THE_REST / amount
        });
        let wanted = (burst.0.len() * GROWTH).min(MAX_PLACES) as u128;
        let places = fitting.min().unwrap_or_default().min(wanted);
        if places < 2 {
            return Ok(None);
        }

        let left: Amounts = place
            .into_iter()
            .map(|(name, amount)| (name, amount * places))
            .collect();
        // Only one write can build on a version, so no two blocks have the same name.
        let version = tenant
            .metadata
            .resource_version
            .as_deref()
            .unwrap_or_default();
        let reservation = Reservation {
            uid: format!("{BLOCK_PREFIX}{version}"),
            after: String::new(),
            amounts: limits.quantities(left.keys(), &left),
            since: Time(Timestamp::now() + BLOCK_LIFETIME),
            stored: false,
        };
        ledger.reserved.push(reservation.clone());
        Ok(Some(Self {
            reservation,
            expires: Instant::now() + BLOCK_LIFETIME,
            basis: basis_of(tenant),
            is_closed: false,
            left,
            admitted: Vec::new(),
        }))
    }

    /// Admits a new object with no call to the host, and returns what it takes. `None` leaves the
    /// decision to the ledger.
    pub(super) fn admit(&mut self, request: &QuotaRequest, tenant: &Tenant) -> Option<Amounts> {
        // One clock can be set back, and the other stands still while the machine does.
        let is_current =
            Instant::now() < self.expires && Timestamp::now() < self.reservation.since.0;
        if !is_current
            || self.is_closed
            || !request.is_creation()
            || basis_of(tenant) != self.basis
            || self.admitted.len() >= MAX_PLACES
        {
            return None;
        }
        let limits = Limits::of(&tenant.spec.quota).ok()?;
        limits.check_specified(request).ok()?;
        let wanted = limits.wanted_by(request);
        let mut left = self.left.clone();
        for (name, amount) in &wanted {
            let room = left.get_mut(name)?;
            *room = room.checked_sub(*amount)?;
        }
        self.left = left;
        self.admitted
            .push(request.reservation(limits.quantities(wanted.keys(), &wanted)));
        Some(wanted)
    }

    /// Admits no more, and gives a copy to return. This one falls due again in case that fails.
    pub(super) fn close(&mut self) -> Self {
        self.is_closed = true;
        self.expires = Instant::now() + RETURN_PAUSE;
        self.clone()
    }

    /// Replaces the block by a reservation for each object that was admitted from it.
    pub(super) fn return_to(&self, ledger: &mut Ledger) {
        let reserved = &mut ledger.reserved;
        // If it is gone, a count has taken its place.
        let Some(position) = reserved
            .iter()
            .position(|one| one.uid == self.reservation.uid)
        else {
            return;
        };
        reserved.remove(position);
        for admitted in &self.admitted {
            let note = reserved
                .iter()
                .position(|one| one.is_for_new(&admitted.uid) && one.amounts.is_empty());
            let stored = note.is_some_and(|position| reserved.remove(position).stored);
            reserved.push(Reservation {
                stored,
                ..admitted.clone()
            });
        }
    }
}

/// Whether the ledger has a block that a living replica may be about to return.
pub(super) fn is_one_due(ledger: &Ledger) -> bool {
    let earliest = Timestamp::now() - RETURN_TIME;
    ledger
        .reserved
        .iter()
        .any(|one| one.is_block() && one.since.0 > earliest)
}

fn basis_of(tenant: &Tenant) -> (Option<String>, Option<i64>) {
    (tenant.metadata.uid.clone(), tenant.metadata.generation)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::tenant::TenantSpec;
    use crate::quota::ledger::tests::pod;

    #[tokio::test(start_paused = true)]
    async fn a_block_holds_its_room_until_it_is_returned() {
        let mut tenant = Tenant::new("acme", TenantSpec::default());
        tenant.spec.quota = [("pods".to_owned(), json!(12))].into();
        let limits = Limits::of(&tenant.spec.quota).unwrap();
        let mut ledger = Ledger::default();
        let mut burst = Burst::default();
        let mut next = || {
            burst.note(limits.wanted_by(&pod("")));
            Block::set_aside(&mut ledger, &tenant, &limits, &burst).unwrap()
        };
        assert!(next().is_none());
        let mut block = next().unwrap();
        let mut late = next().unwrap();

        let mut changed = tenant.clone();
        changed.metadata.generation = Some(2);
        assert!(block.admit(&pod("a"), &changed).is_none());
        let admitted = ["a", "b", "c", "d"].map(|uid| block.admit(&pod(uid), &tenant).is_some());
        assert_eq!(admitted, [true, true, true, false]);
        assert!(late.clone().close().admit(&pod("e"), &tenant).is_none());
        tokio::time::advance(BLOCK_LIFETIME).await;
        assert!(late.admit(&pod("e"), &tenant).is_none());

        let fill = |ledger: &mut Ledger, name: &str| {
            (0..).find_map(|index| {
                let verdict = ledger
                    .reserve(&pod(&format!("{name}{index}")), &limits)
                    .unwrap();
                verdict
                    .err()
                    .map(|refusal| (index, refusal.code().as_u16()))
            })
        };
        assert_eq!(fill(&mut ledger, "x"), Some((7, 503)));
        ledger.confirm("b");
        block.return_to(&mut ledger);
        late.return_to(&mut ledger);
        assert_eq!(fill(&mut ledger, "y"), Some((2, 403)));
        let stored = ledger.reserved.iter().filter(|one| one.stored);
        assert_eq!(
            Vec::from_iter(stored.map(|one| (&*one.uid, one.amounts.len()))),
            [("b", 1)]
        );
    }
}
