//! Secrets, which the host gets only while something there needs them.

use super::{Behaviour, BuiltInKind, ManagedObjects, data};
use crate::resources::SECRETS;

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "secrets",
    is_on_by_default: true,
    manages: &[ManagedObjects::Copies(SECRETS)],
    tasks: |context| data::tasks(context, SECRETS, KIND.name),
    behaviour: Behaviour {
        depends_on: data::users,
        ..Behaviour::PLAIN
    },
};
