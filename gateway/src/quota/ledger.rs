//! Admits a write against a tenant's ledger, and settles the ledger by a count.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use serde_json::{Value, json};

use super::amount::{self, Amounts};
use super::recount::Recount;
use super::usage::{self, Unspecified};
use crate::model::tenant::{Ledger, Quantities, Reservation};

/// What refusals call the quota.
const NAME: &str = "tenant";
/// The API server gives up on a write after 34 s. The rest is for clocks that differ.
const RESERVATION_LIFETIME: SignedDuration = SignedDuration::from_secs(45);
/// The note of a deletion must outlast the block from which its object may have been admitted.
const NOTE_LIFETIME: SignedDuration = SignedDuration::from_secs(10);
const RESERVATIONS_BEFORE_A_COUNT: usize = 200;
/// The Tenant must stay within the size of an object.
pub(super) const MAX_RESERVATIONS: usize = 1000;
/// No object's UID starts like this.
pub(super) const BLOCK_PREFIX: &str = "block-";

/// Whether a write is admitted. A refusal is in a ResourceQuota's words.
pub(super) type Verdict = Result<(), Status>;

/// What one write adds to the tenant's usage.
pub(super) struct QuotaRequest {
    /// The object as refusals name it, such as `pods "web"`.
    subject: String,
    uid: String,
    /// The resourceVersion that an update builds on. Empty for a new object.
    after: String,
    amounts: Amounts,
    unspecified: Vec<Unspecified>,
    is_dry_run: bool,
}

/// A Tenant's `spec.quota`, as it was written and as numbers.
pub(super) struct Limits<'a> {
    written: &'a Quantities,
    pub(super) hard: Amounts,
}

impl QuotaRequest {
    /// `old` is null for a new object.
    pub(super) fn of(resource: &str, new: &Value, old: &Value, is_dry_run: bool) -> Result<Self> {
        let mut amounts = usage::of(resource, new)?;
        let before = usage::of(resource, old)?;
        amounts.retain(|name, amount| {
            *amount = amount.saturating_sub(before.get(name).copied().unwrap_or_default());
            *amount > 0
        });
        Ok(Self {
            subject: format!("{resource} {:?}", new.name()),
            uid: new.uid().into(),
            after: old.resource_version().into(),
            amounts,
            unspecified: if resource == "pods" && old.is_null() {
                usage::unspecified(new)
            } else {
                Vec::new()
            },
            is_dry_run,
        })
    }

    /// Whether it makes an object, which is all that a block is for.
    pub(super) fn is_creation(&self) -> bool {
        self.after.is_empty() && !self.is_dry_run
    }

    pub(super) fn reservation(&self, amounts: Quantities) -> Reservation {
        Reservation {
            uid: self.uid.clone(),
            after: self.after.clone(),
            amounts,
            since: Time(Timestamp::now()),
            stored: false,
        }
    }

    /// Of the writes that build on one version of an object, only one can be stored. So rivals
    /// share a reservation.
    fn is_rival_of(&self, other: &Reservation) -> bool {
        other.uid == self.uid && other.after == self.after
    }

    fn forbidden(&self, why: &str) -> Status {
        Status::forbidden(format!("{} is forbidden: {why}", self.subject))
    }
}

impl<'a> Limits<'a> {
    pub(super) fn of(written: &'a Quantities) -> Result<Self> {
        Ok(Self {
            written,
            hard: amount::parse_all(written)?,
        })
    }

    /// What a request adds, of that which is limited.
    pub(super) fn wanted_by(&self, request: &QuotaRequest) -> Amounts {
        let mut wanted = request.amounts.clone();
        wanted.retain(|name, _| self.hard.contains_key(name));
        wanted
    }

    /// Refuses a pod with a container that does not say how much it needs of a limited resource.
    pub(super) fn check_specified(&self, request: &QuotaRequest) -> Verdict {
        let missing: Vec<_> = request
            .unspecified
            .iter()
            .filter(|one| self.hard.contains_key(one.limit))
            .map(|one| format!("{} for: {}", one.limit, one.containers.join(",")))
            .collect();
        if missing.is_empty() {
            return Ok(());
        }

        let why = format!("failed quota: {NAME}: must specify {}", missing.join("; "));
        Err(request.forbidden(&why))
    }

    /// Every name in `wanted` must have a limit.
    fn check_room(&self, request: &QuotaRequest, wanted: &Amounts, used: &Amounts) -> Verdict {
        let total = |name: &String| wanted[name] + used.get(name).copied().unwrap_or_default();
        let exceeded: Vec<_> = wanted
            .keys()
            .filter(|name| total(name) > self.hard[*name])
            .collect();
        if exceeded.is_empty() {
            return Ok(());
        }

        let list = |amounts: &Amounts| {
            let each = exceeded
                .iter()
                .map(|name| format!("{name}={}", self.format(name, amounts)));
            each.collect::<Vec<_>>().join(",")
        };
        let why = format!(
            "exceeded quota: {NAME}, requested: {}, used: {}, limited: {}",
            list(wanted),
            list(used),
            list(&self.hard)
        );
        Err(request.forbidden(&why))
    }

    /// Writes an amount with a binary suffix if its limit has one.
    fn format(&self, name: &str, amounts: &Amounts) -> String {
        let is_binary = self.written[name]
            .as_str()
            .is_some_and(|limit| limit.ends_with('i'));
        amount::format(amounts.get(name).copied().unwrap_or_default(), is_binary)
    }

    pub(super) fn quantities<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
        amounts: &Amounts,
    ) -> Quantities {
        names
            .map(|name| (name.clone(), self.format(name, amounts).into()))
            .collect()
    }
}

impl Ledger {
    /// Admits a write and reserves its amounts, or refuses it. Fails if the ledger cannot be read.
    pub(super) fn reserve(
        &mut self,
        request: &QuotaRequest,
        limits: &Limits<'_>,
    ) -> Result<Verdict> {
        if let Err(refusal) = limits.check_specified(request) {
            return Ok(Err(refusal));
        }
        let mut wanted = limits.wanted_by(request);
        if wanted.is_empty() {
            return Ok(Ok(()));
        }

        let mut used = amount::parse_all(&self.used)?;
        let mut in_blocks = Amounts::new();
        for other in &self.reserved {
            let amounts = amount::parse_all(&other.amounts)?;
            if request.is_rival_of(other) {
                amount::raise(&mut wanted, &amounts);
            } else if other.is_block() {
                amount::add(&mut in_blocks, &amounts);
            } else {
                amount::add(&mut used, &amounts);
            }
        }
        // A rival may have reserved under a limit that has since been lifted.
        wanted.retain(|name, _| limits.hard.contains_key(name));

        if let Err(refusal) = limits.check_room(request, &wanted, &used) {
            return Ok(Err(refusal));
        }
        amount::add(&mut used, &in_blocks);
        if limits.check_room(request, &wanted, &used).is_err() {
            return Ok(Err(Status::unavailable(
                "a replica of the gateway has set aside the rest of the tenant's quota; try again soon",
            )));
        }
        Ok(self.record(request, limits.quantities(wanted.keys(), &wanted)))
    }

    fn record(&mut self, request: &QuotaRequest, amounts: Quantities) -> Verdict {
        if self.reserved.len() >= MAX_RESERVATIONS {
            return Err(Status::unavailable(
                "too many admitted objects have not been stored; try again soon",
            ));
        }
        if request.is_dry_run {
            return Ok(());
        }

        self.reserved.retain(|other| !request.is_rival_of(other));
        self.reserved.push(request.reservation(amounts));
        Ok(())
    }

    /// What has been counted or admitted, for those limits that have been counted.
    pub(crate) fn in_use(&self, quota: &Quantities) -> Result<Quantities> {
        let sum = self.sum_with(|reservation| !reservation.is_block())?;
        Ok(Limits::of(quota)?.quantities(
            quota.keys().filter(|name| self.used.contains_key(*name)),
            &sum,
        ))
    }

    /// The last count, and the reservations that are `included`.
    pub(super) fn sum_with(&self, included: fn(&Reservation) -> bool) -> Result<Amounts> {
        let mut sum = amount::parse_all(&self.used)?;
        for reservation in self.reserved.iter().filter(|one| included(one)) {
            amount::add(&mut sum, &amount::parse_all(&reservation.amounts)?);
        }
        Ok(sum)
    }

    /// Notes that the object with this UID was stored, so that the next count can free its share.
    pub(super) fn confirm(&mut self, uid: &str) {
        let mut is_known = false;
        for reservation in &mut self.reserved {
            if reservation.is_for_new(uid) {
                reservation.stored = true;
                is_known = true;
            }
        }
        // Another replica may have admitted it from a block, and finds this when it returns that.
        if !is_known
            && self.reserved.len() < RESERVATIONS_BEFORE_A_COUNT
            && self.reserved.iter().any(Reservation::is_block)
        {
            self.reserved.push(Reservation {
                uid: uid.into(),
                after: String::new(),
                amounts: Quantities::new(),
                since: Time(Timestamp::now()),
                stored: true,
            });
        }
    }

    pub(super) fn needs_count(&self, limits: &Limits<'_>) -> bool {
        self.reserved.len() > RESERVATIONS_BEFORE_A_COUNT
            || !self.used.keys().eq(limits.hard.keys())
    }

    /// Replaces the usage by a count, and drops the reservations that the count settles. Returns
    /// false, and changes nothing, if the count is out of date.
    pub(super) fn take_over(&mut self, recount: &Recount, limits: &Limits<'_>) -> bool {
        if recount.basis.counts != self.counts
            || recount.resources != usage::counted_resources(limits.written)
        {
            return false;
        }

        let before = self.clone();
        self.used = limits.quantities(limits.hard.keys(), &recount.used);
        self.reserved
            .retain(|reservation| !reservation.is_settled_by(recount));
        self.counts += u64::from(*self != before);
        true
    }

    /// A merge patch that turns `stored` into this ledger.
    pub(super) fn patch_over(&self, stored: &Self) -> Value {
        let mut patch = json!(self);
        for gone in stored
            .used
            .keys()
            .filter(|name| !self.used.contains_key(*name))
        {
            patch["used"][gone] = Value::Null;
        }
        patch
    }
}

impl Reservation {
    pub(super) fn is_block(&self) -> bool {
        self.uid.starts_with(BLOCK_PREFIX)
    }

    pub(super) fn is_for_new(&self, uid: &str) -> bool {
        self.uid == uid && self.after.is_empty()
    }

    fn is_settled_by(&self, recount: &Recount) -> bool {
        let age = recount.began.duration_since(self.since.0);
        if self.amounts.is_empty() {
            return age > NOTE_LIFETIME;
        }
        if age > RESERVATION_LIFETIME {
            return true;
        }

        let counted = recount.versions.get(&self.uid);
        let predates_count = recount.basis.reserved.contains(self);
        if self.after.is_empty() {
            // The new object is in the count, or it was stored and has been deleted again.
            let was_stored = |one: &Self| one.is_for_new(&self.uid) && one.stored;
            counted.is_some() || recount.basis.reserved.iter().any(was_stored)
        } else {
            // Once the object has moved on, the update has been stored or never will be.
            predates_count && counted != Some(&self.after)
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::quota) fn pod(uid: &str) -> QuotaRequest {
        QuotaRequest::of(
            "pods",
            &json!({"metadata": {"uid": uid}}),
            &Value::Null,
            false,
        )
        .unwrap()
    }

    fn recount(basis: &Ledger, found: &[&str], seconds_later: i64) -> Recount {
        Recount {
            basis: basis.clone(),
            resources: vec!["pods"],
            began: Timestamp::now() + SignedDuration::from_secs(seconds_later),
            used: [("pods".into(), found.len() as u128 * amount::ONE)].into(),
            versions: found
                .iter()
                .map(|uid| ((*uid).into(), "1".into()))
                .collect(),
        }
    }

    #[test]
    fn a_count_frees_only_what_it_is_sure_of() {
        let written = [("pods".to_owned(), json!(9))].into();
        let limits = Limits::of(&written).unwrap();
        let mut ledger = Ledger::default();
        for uid in ["found", "in flight", "deleted", "deleted later"] {
            ledger.reserve(&pod(uid), &limits).unwrap().unwrap();
        }
        ledger.confirm("deleted");
        let first = recount(&ledger, &["found", "quick"], 0);
        ledger.confirm("deleted later");
        ledger.reserve(&pod("quick"), &limits).unwrap().unwrap();

        assert!(ledger.take_over(&first, &limits));
        let reserved: Vec<_> = ledger.reserved.iter().map(|one| &*one.uid).collect();
        assert_eq!(
            (reserved, &ledger.used["pods"]),
            (vec!["in flight", "deleted later"], &json!("2"))
        );
        assert!(!ledger.take_over(&first, &limits));
        assert!(
            ledger.take_over(&recount(&ledger, &[], 46), &limits) && ledger.reserved.is_empty()
        );
    }

    #[test]
    fn an_object_that_is_deleted_before_its_block_returns_is_freed() {
        let written = [("pods".to_owned(), json!(9))].into();
        let limits = Limits::of(&written).unwrap();
        let mut ledger = Ledger::default();
        ledger.reserve(&pod("block-1"), &limits).unwrap().unwrap();
        ledger.confirm("deleted");
        assert!(ledger.take_over(&recount(&ledger, &[], 1), &limits));
        assert_eq!(ledger.reserved.len(), 2);

        // The block returns while the next count is under way.
        let count = recount(&ledger, &[], 1);
        ledger.reserved.clear();
        ledger.reserve(&pod("deleted"), &limits).unwrap().unwrap();
        assert!(ledger.take_over(&count, &limits));
        assert_eq!(ledger.reserved, []);
    }
}
