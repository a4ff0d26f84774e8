//! ConfigMaps, which the host gets only while something there needs them.

use super::{Behaviour, BuiltInKind, ManagedObjects, data};
use crate::resources::CONFIG_MAPS;

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "configmaps",
    is_on_by_default: true,
    manages: &[ManagedObjects::Copies(CONFIG_MAPS)],
    tasks: |context| data::tasks(context, CONFIG_MAPS, KIND.name),
    behaviour: Behaviour {
        depends_on: data::users,
        ..Behaviour::PLAIN
    },
};
