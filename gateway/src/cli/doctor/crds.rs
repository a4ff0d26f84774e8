//! How much of the host's budget tenants' CRDs take.

use anyhow::Result;

use super::{Verdict, some_of};
use crate::host::{Client, record};
use crate::model::crd_budget::CrdAmount;

/// Past this many tenths of the budget, the next large chart may not fit.
const NEARLY_FULL: u64 = 9;

pub(super) async fn check(client: &Client) -> Result<Verdict> {
    let definitions = client.definitions(None).await?;
    let used = CrdAmount::of(definitions.iter().map(|one| one.summary.bytes));
    let limit = record::rules(client)
        .await?
        .map(|rules| rules.crds)
        .unwrap_or_default()
        .for_host();
    let mut message = format!("tenants have {}", used.out_of(limit));
    let relayed = definitions.iter().filter(|one| one.is_relayed()).count();
    if relayed > 0 {
        message += &format!(
            "; {relayed} have a conversion webhook, so the host deletes namespaces only while a gateway runs"
        );
    }

    let halted = definitions.iter().filter(|one| one.is_halted);
    let halted = Vec::from_iter(halted.map(|one| one.host_name.clone()));
    let is_nearly_full = |used: u64, limit: u64| used > 0 && used * 10 >= limit * NEARLY_FULL;
    Ok(if !halted.is_empty() {
        Verdict::warning(
            format!(
                "{message}; these have an object that is too large to convert: {}",
                some_of(&halted)
            ),
            "have their tenants delete that object, and then replace the CRD",
        )
    } else if is_nearly_full(used.count, limit.count) || is_nearly_full(used.bytes, limit.bytes) {
        Verdict::warning(
            message,
            "raise limits.crds in the gateway's configuration, if the host's API servers have the memory",
        )
    } else {
        Verdict::ok(message)
    })
}
