//! Admits a write against a tenant's ledger, and settles the ledger by a count.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use serde_json::{Value, json};

use super::amount::Amounts;
use super::census::Census;
use super::{amount, usage};
use crate::model::tenant::{Ledger, Quantities, Reservation};

/// What refusals call the quota.
const NAME: &str = "tenant";
/// The API server gives up on a write after 34 s. The rest is for clocks that differ.
const RESERVATION_LIFETIME: SignedDuration = SignedDuration::from_secs(45);
const RESERVATIONS_BEFORE_A_COUNT: usize = 200;
/// The Tenant must stay within the size of an object.
const MAX_RESERVATIONS: usize = 1000;

/// What one write adds to the use.
pub(super) struct Claim {
    subject: String,
    uid: String,
    after: String,
    amounts: Amounts,
    unspecified: Vec<(&'static str, Vec<String>)>,
    is_dry_run: bool,
}

pub(super) struct Limits<'a> {
    written: &'a Quantities,
    hard: Amounts,
}

impl Claim {
    /// `old` is null for a new object.
    pub(super) fn of(resource: &str, new: &Value, old: &Value, is_dry_run: bool) -> Result<Self> {
        let mut amounts = usage::of(resource, new)?;
        let before = usage::of(resource, old)?;
        amounts.retain(|name, amount| {
            *amount = amount.saturating_sub(before.get(name).copied().unwrap_or_default());
            *amount > 0
        });
        Ok(Self {
            subject: format!("{resource} {:?}", new.text("metadata.name")),
            uid: new.text("metadata.uid").into(),
            after: old.text("metadata.resourceVersion").into(),
            amounts,
            unspecified: if resource == "pods" && old.is_null() {
                usage::unspecified(new)
            } else {
                Vec::new()
            },
            is_dry_run,
        })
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

    /// In the style of its limit.
    fn format(&self, name: &str, amounts: &Amounts) -> String {
        let is_binary = self.written[name]
            .as_str()
            .is_some_and(|limit| limit.ends_with('i'));
        amount::format(amounts.get(name).copied().unwrap_or_default(), is_binary)
    }

    fn quantities<'n>(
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
    /// The inner error is the refusal, in a ResourceQuota's words.
    pub(super) fn reserve(
        &mut self,
        claim: &Claim,
        limits: &Limits<'_>,
    ) -> Result<Result<(), Status>> {
        let unspecified = claim
            .unspecified
            .iter()
            .filter(|(name, _)| limits.hard.contains_key(*name));
        let unspecified: Vec<_> = unspecified
            .map(|(name, who)| format!("{name} for: {}", who.join(",")))
            .collect();
        if !unspecified.is_empty() {
            return Ok(Err(claim.forbidden(&format!(
                "failed quota: {NAME}: must specify {}",
                unspecified.join("; ")
            ))));
        }
        let mut wanted = claim.amounts.clone();
        wanted.retain(|name, _| limits.hard.contains_key(name));
        if wanted.is_empty() {
            return Ok(Ok(()));
        }
        // Of the writes that build on one version, only one can be stored.
        let is_rival =
            |other: &Reservation| (&other.uid, &other.after) == (&claim.uid, &claim.after);
        let mut used = amount::parse_all(&self.used)?;
        for other in &self.reserved {
            let amounts = amount::parse_all(&other.amounts)?;
            if is_rival(other) {
                amount::raise(&mut wanted, &amounts)
            } else {
                amount::add(&mut used, &amounts)
            }
        }
        wanted.retain(|name, _| limits.hard.contains_key(name));
        let total = |name: &String| wanted[name] + used.get(name).copied().unwrap_or_default();
        let exceeded: Vec<_> = wanted
            .keys()
            .filter(|name| total(name) > limits.hard[*name])
            .collect();
        if !exceeded.is_empty() {
            let [requested, used, limited] = [&wanted, &used, &limits.hard].map(|amounts| {
                let each = exceeded
                    .iter()
                    .map(|name| format!("{name}={}", limits.format(name, amounts)));
                each.collect::<Vec<_>>().join(",")
            });
            let why = format!(
                "exceeded quota: {NAME}, requested: {requested}, used: {used}, limited: {limited}"
            );
            return Ok(Err(claim.forbidden(&why)));
        }
        if self.reserved.len() >= MAX_RESERVATIONS {
            return Ok(Err(Status::unavailable(
                "too many admitted objects have not been stored; try again soon",
            )));
        }
        if !claim.is_dry_run {
            self.reserved.retain(|other| !is_rival(other));
            self.reserved.push(Reservation {
                uid: claim.uid.clone(),
                after: claim.after.clone(),
                amounts: limits.quantities(wanted.keys(), &wanted),
                since: Time(Timestamp::now()),
                stored: false,
            });
        }
        Ok(Ok(()))
    }

    /// What admission goes by, for those limits that have been counted.
    pub(crate) fn in_use(&self, quota: &Quantities) -> Result<Quantities> {
        let mut sum = amount::parse_all(&self.used)?;
        for reservation in &self.reserved {
            amount::add(&mut sum, &amount::parse_all(&reservation.amounts)?);
        }
        Ok(Limits::of(quota)?.quantities(
            quota.keys().filter(|name| self.used.contains_key(*name)),
            &sum,
        ))
    }

    pub(super) fn confirm(&mut self, uid: &str) {
        let created = self
            .reserved
            .iter_mut()
            .filter(|one| one.uid == uid && one.after.is_empty());
        created.for_each(|reservation| reservation.stored = true);
    }

    pub(super) fn needs_count(&self, limits: &Limits<'_>) -> bool {
        self.reserved.len() > RESERVATIONS_BEFORE_A_COUNT
            || !self.used.keys().eq(limits.hard.keys())
    }

    /// Puts the count in place of what it settles. False, and no change, if it is out of date.
    pub(super) fn take_over(&mut self, census: &Census, limits: &Limits<'_>) -> bool {
        if census.basis.counts != self.counts
            || census.resources != usage::counted_resources(limits.written)
        {
            return false;
        }
        let before = self.clone();
        self.used = limits.quantities(limits.hard.keys(), &census.used);
        self.reserved
            .retain(|reservation| !reservation.is_settled_by(census));
        self.counts += u64::from(*self != before);
        true
    }

    /// As a merge patch, which keeps what it does not name.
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
    fn is_settled_by(&self, census: &Census) -> bool {
        let counted = census.versions.get(&self.uid);
        let is_older = census.basis.reserved.contains(self);
        let has_lapsed = census.began.duration_since(self.since.0) > RESERVATION_LIFETIME;
        has_lapsed
            || match self.after.is_empty() {
                true => counted.is_some() || (is_older && self.stored),
                // Once the object has moved on, the update has been stored or never will be.
                false => is_older && counted != Some(&self.after),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(uid: &str) -> Claim {
        Claim::of(
            "pods",
            &json!({"metadata": {"uid": uid}}),
            &Value::Null,
            false,
        )
        .unwrap()
    }

    fn census(basis: &Ledger, found: &[&str], seconds_later: i64) -> Census {
        Census {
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
        let first = census(&ledger, &["found", "quick"], 0);
        ledger.confirm("deleted later");
        ledger.reserve(&pod("quick"), &limits).unwrap().unwrap();

        assert!(ledger.take_over(&first, &limits));
        let reserved: Vec<_> = ledger.reserved.iter().map(|one| &*one.uid).collect();
        assert_eq!(
            (reserved, &ledger.used["pods"]),
            (vec!["in flight", "deleted later"], &json!("2"))
        );
        assert!(!ledger.take_over(&first, &limits));
        assert!(ledger.take_over(&census(&ledger, &[], 46), &limits) && ledger.reserved.is_empty());
    }
}
