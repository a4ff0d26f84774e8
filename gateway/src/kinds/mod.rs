//! The cluster-scoped kinds that tenants have, in a folder each.
//!
//! A kind says in which way it is served, and supplies the little that is particular to it. The
//! verbs, paging, watches, Tables, patches and authorization are the engine's, in `api`.

mod classes;
mod contract;
mod crds;
mod disguise;
mod hosts_own;
mod namespaces;
mod nodes;
mod protobuf;
mod redaction;
mod relayed;
mod reviews;
mod roles;
mod tenants;
mod volumes;
mod webhooks;

use anyhow::Result;
use kubeveil_controller::Resource;

pub(crate) use self::contract::ShareOf;
pub(crate) use self::contract::{
    BuiltIns, Context, Current, Invalid, Kind, MAX_PARSED_BYTES, Prefixed, PrefixedWrite, Review,
    Serving, Stored, StoredRefusal, StoredWrite,
};
pub(crate) use self::hosts_own::{COMPONENT_STATUSES, why_not_writable};
pub(crate) use self::roles::{decode_binding, decode_role, read_role_rules};
use crate::model::config::Config;
use crate::model::schema::Schema;

const FOLDERS: &[&[Kind]] = &[
    namespaces::KINDS,
    nodes::KINDS,
    volumes::KINDS,
    hosts_own::KINDS,
    classes::KINDS,
    roles::KINDS,
    webhooks::KINDS,
    crds::KINDS,
    reviews::KINDS,
    tenants::KINDS,
];

/// The schema of the tenants that add nothing to this configuration.
pub(crate) fn shared_schema(config: &Config) -> Result<Schema> {
    Schema::new(config, all().map(Kind::resource).collect())
}

/// How a cluster-scoped resource of a tenant's schema is served.
pub(crate) fn serving(group: &str, plural: &str) -> Option<Serving> {
    all()
        .find(|kind| kind.group == group && kind.plural == plural)
        .map(|kind| kind.serving)
}

/// The resources in which the host holds tenants' stored objects, which go with their tenant.
pub(crate) fn stored_resources() -> Vec<Resource> {
    let stored = all().filter_map(|kind| match kind.serving {
        Serving::Stored(stored) => Some(stored.resource()),
        Serving::Filtered(_) | Serving::Prefixed(_) | Serving::Review(_) => None,
    });
    stored.collect()
}

fn all() -> impl Iterator<Item = &'static Kind> {
    FOLDERS.iter().copied().flatten()
}
