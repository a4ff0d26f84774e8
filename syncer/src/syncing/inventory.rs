//! The host Secret `NAME-modules`, which says what each module may have left behind.
//!
//! A module is added before its first write, and removed after its cleanup. So a module that was
//! switched off while the syncer was down is cleaned up after, and one that never ran needs no
//! rights.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_controller::{Json, Key};
use serde_json::json;
use tokio::sync::{Mutex, watch};

use crate::{
    Error, Names,
    context::{Cluster, Context},
    error::Doing,
    kinds::ManagedObjects,
    resources::SECRETS,
};

/// The Secret's one key, whose name is a stored format.
const FIELD: &str = "data.holdings";

type Entries = BTreeMap<String, Vec<ManagedObjects>>;

pub(crate) struct Inventory {
    entries: watch::Sender<Entries>,
    writing: Mutex<()>,
}

impl Inventory {
    pub(crate) fn key(names: &Names) -> Key {
        names.on_host(format!("{}-modules", names.cluster))
    }

    pub(crate) async fn load(host: &Cluster, names: &Names) -> Result<Self, Error> {
        let key = Self::key(names);
        let action = format!("read the host Secret {key}");
        let entries = match host.api(&SECRETS).get(&key).await.doing(&action)? {
            Some(secret) => {
                let json = STANDARD.decode(secret.text(FIELD)).doing(&action)?;
                serde_json::from_slice(&json).doing(action)?
            }
            None => Entries::new(),
        };
        Ok(Self {
            entries: watch::Sender::new(entries),
            writing: Mutex::default(),
        })
    }

    pub(crate) fn entries(&self) -> Entries {
        self.entries.borrow().clone()
    }

    pub(super) async fn add(
        &self,
        context: &Context,
        module: &str,
        new: Vec<ManagedObjects>,
    ) -> Result<(), Error> {
        let add = |entries: &mut Entries| {
            for objects in new {
                let managed = entries.entry(module.to_owned()).or_default();
                if !managed.contains(&objects) {
                    managed.push(objects);
                }
            }
        };
        self.change(context, add).await
    }

    pub(super) async fn remove(&self, context: &Context, module: &str) -> Result<(), Error> {
        self.change(context, |entries| drop(entries.remove(module)))
            .await
    }

    async fn change(
        &self,
        context: &Context,
        edit: impl FnOnce(&mut Entries),
    ) -> Result<(), Error> {
        // Held until the end, so that no module's change overwrites another's.
        let _writing = self.writing.lock().await;
        let mut entries = self.entries();
        edit(&mut entries);
        if entries == *self.entries.borrow() {
            return Ok(());
        }

        let api = context.host.api(&SECRETS);
        let key = Self::key(&context.names);
        let action = format!("write the host Secret {key}");
        let new = context.owner.owned(&key);
        let mut secret = api.get(&key).await.doing(&action)?.unwrap_or(new);
        secret.set(FIELD, STANDARD.encode(json!(entries).to_string()));
        api.save(&secret).await.doing(action)?;
        self.entries.send_replace(entries);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_format() {
        let secrets =
            json!({"apiVersion": "v1", "kind": "Secret", "plural": "secrets", "namespaced": true});
        let stored =
            json!({"a": [{"copies": secrets}, "tokens", "returned", {"mirrors": secrets}]});
        let managed = [
            ManagedObjects::Copies(SECRETS),
            ManagedObjects::Tokens,
            ManagedObjects::Returned,
            ManagedObjects::Mirrors(SECRETS),
        ];
        assert_eq!(
            serde_json::from_value::<Entries>(stored).unwrap()["a"],
            managed
        );
    }
}
