//! The host Secret `NAME-certs`. Every write is conditional, so of several that race, one wins.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::{Authorities, CertificateAuthority};
use kubeveil_control_plane::Pki;
use kubeveil_controller::{Api, Json, Key};
use kubeveil_program::keys::{CaChange, CaStore};
use serde_json::Value;

use super::Keys;
use crate::{
    Error, Names,
    context::{Cluster, OwnerService},
    error::Doing,
    resources::SECRETS,
    store::{Note, Store},
};

/// A JSON object: for each user, the last time of issue that is revoked, in milliseconds since
/// 1970.
const REVOCATIONS: &str = "revocations.json";

const WRITE_ATTEMPTS: usize = 8;

#[derive(Clone)]
pub(crate) struct KeysSecret {
    api: Api,
    cluster: String,
    pub(crate) key: Key,
}

impl KeysSecret {
    pub(crate) fn of(host: &Cluster, names: &Names) -> Self {
        let key = names.on_host(format!("{}-certs", names.cluster));
        Self {
            api: host.api(&SECRETS),
            cluster: names.cluster.clone(),
            key,
        }
    }

    /// The keys that count. Without a Secret, one is made: from the keys and revocations in
    /// `data_dir`, or else from new keys, which have the CA in `ca_dir`.
    pub(crate) async fn ensure(
        &self,
        owner: &OwnerService,
        data_dir: &Path,
        ca_dir: Option<&Path>,
    ) -> Result<Keys, Error> {
        let stored = Pki::stored_in(data_dir)?;
        let ca = ca_dir.map(CertificateAuthority::from_folder).transpose()?;
        if let Some(secret) = self.find().await? {
            return self.decode(&secret);
        }

        let pki = match (stored, ca) {
            (Some(pki), _) => pki,
            (None, Some(ca)) => Pki::generate()?.with_authorities(Authorities::new(ca)),
            (None, None) => Pki::generate()?,
        };

        let folder = Store::Folder(data_dir.into());
        let revocations = parse_revocations(folder.read(Note::Revocations).await?.as_deref())
            .doing(format!(
                "read {}",
                folder.place(Note::Revocations).display()
            ))?;
        let keys = Keys::new(&self.cluster, pki, revocations);
        let mut secret = owner.owned(&self.key);
        encode(&keys, &mut secret);

        match self.api.create(&secret).await {
            Err(error) if error.code() == Some(409) => self.load().await,
            created => created
                .map(|_| keys)
                .doing(format!("make the host Secret {}", self.key)),
        }
    }

    pub(crate) async fn load(&self) -> Result<Keys, Error> {
        self.decode(&self.read().await?)
    }

    /// The whole object, as it is now.
    pub(crate) async fn read(&self) -> Result<Value, Error> {
        let missing =
            "there is none; check --name and --target-namespace, and that the syncer has run";
        self.find()
            .await?
            .ok_or(missing)
            .doing(format!("read the host Secret {}", self.key))
    }

    /// Applies `change` to the stored keys, and again if someone else wrote first.
    pub(crate) async fn update(
        &self,
        change: impl Fn(&mut Keys) -> Result<(), Error>,
    ) -> Result<Keys, Error> {
        let action = format!("update the host Secret {}", self.key);
        for _ in 0..WRITE_ATTEMPTS {
            let mut secret = self.read().await?;
            let mut keys = self.decode(&secret)?;
            change(&mut keys)?;
            encode(&keys, &mut secret);
            match self.api.replace(&secret, "").await {
                Err(error) if error.code() == Some(409) => {}
                written => return written.map(|_| keys).doing(action),
            }
        }
        Err(Error::failed(action, "something else keeps changing it"))
    }

    pub(crate) fn decode(&self, secret: &Value) -> Result<Keys, Error> {
        let action = format!("use the host Secret {}", self.key);
        let files: BTreeMap<_, _> = secret
            .entries("data")
            .map(|(name, data)| (name.into(), text(data)))
            .collect();
        let revocations = parse_revocations(files.get(REVOCATIONS).map(String::as_str));
        let revocations = revocations.doing(format!("{action}: {REVOCATIONS}"))?;
        Ok(Keys::new(
            &self.cluster,
            Pki::from_pems(&files).doing(action)?,
            revocations,
        ))
    }

    async fn find(&self) -> Result<Option<Value>, Error> {
        self.api
            .get(&self.key)
            .await
            .doing(format!("read the host Secret {}", self.key))
    }
}

impl CaStore for KeysSecret {
    type Error = Error;

    const CA_NAME: &'static str = "kubernetes";

    async fn update_cas(&self, change: CaChange<'_>) -> Result<(), Error> {
        let updated = self.update(|keys| {
            let mut cas = keys.cas().clone();
            change(&mut cas)?;
            keys.pki = keys.pki.clone().with_authorities(cas);
            Ok(())
        });
        updated.await.map(drop)
    }
}

/// One value of a Secret's `data`.
pub(crate) fn text(data: &str) -> String {
    String::from_utf8_lossy(&STANDARD.decode(data).unwrap_or_default()).into_owned()
}

fn parse_revocations(json: Option<&str>) -> serde_json::Result<BTreeMap<String, u64>> {
    json.map_or_else(|| Ok(BTreeMap::new()), serde_json::from_str)
}

fn encode(keys: &Keys, secret: &mut Value) {
    let revocations = (REVOCATIONS.to_owned(), keys.revocations_json());
    for (name, file) in keys.pki.to_pems().into_iter().chain([revocations]) {
        secret["data"][name] = STANDARD.encode(file).into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stored_format_of_the_secret() {
        let revocations = parse_revocations(Some(r#"{"ann":1798761600000}"#)).unwrap();
        let keys = Keys::new("vc1", Pki::generate().unwrap(), revocations);
        let mut secret = json!({});
        assert_eq!(
            keys.revoked_until("ann"),
            humantime::parse_rfc3339("2027-01-01T00:00:00Z").ok()
        );
        encode(&keys, &mut secret);
        let names: Vec<_> = secret.entries("data").map(|(name, _)| name).collect();
        let stored = "ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key previous.crt \
                      previous.key retired.sha256 revocations.json sa.key sa.pub trusted.crt";
        assert_eq!(names.join(" "), stored);
    }
}
