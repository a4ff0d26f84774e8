//! A tenant's own ClusterRoles and ClusterRoleBindings.
//!
//! They are stored inert, so they can neither grant nor aggregate on the host. What counts is
//! derived from them: a ClusterRole that is cut down to the admins' rights, and for each binding a
//! RoleBinding in each namespace.

mod binding;
mod content;
mod effect;
mod encoding;
mod inert;
mod protobuf;
mod role;

use self::binding::Bindings;
use self::inert::Inert;
// The namespaced kinds have the same field numbers, and a Role only lacks `aggregationRule`.
pub(crate) use self::protobuf::{binding as decode_binding, role as decode_role};
use self::role::Roles;
pub(crate) use self::role::read_role_rules;
use super::contract::{Kind, Serving};
use crate::model::rbac::RBAC_GROUP;

pub(super) const KINDS: &[Kind] = &[
    Kind::new(RBAC_GROUP, "clusterroles", Serving::Stored(&Inert(&Roles))),
    Kind::new(
        RBAC_GROUP,
        "clusterrolebindings",
        Serving::Stored(&Inert(&Bindings)),
    ),
];
