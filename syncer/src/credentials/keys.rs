//! The host Secret `NAME-certs`. Every write is conditional, so of several that race, one wins.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::{
    Authorities, CertificateAuthority, ClientIdentity, Credential, TenantBinding,
};
use kubeveil_control_plane::Pki;
use kubeveil_controller::{Api, Json, Key};
use kubeveil_program::keys::{CaChange, CaStore};
use kubeveil_proxy::Proof;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    Error, Names,
    anchor::Anchor,
    context::Side,
    error::Doing,
    resources::SECRETS,
    store::{Note, Store},
};

/// A JSON object: for each user, the last time of issue that is revoked, in milliseconds since
/// 1970.
const REVOCATIONS: &str = "revocations.json";
const WRITE_ATTEMPTS: usize = 8;

/// What the Secret holds.
#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) pki: Pki,
    cluster: String,
    /// Of the key that signs tokens, which no rotation changes and no other virtual cluster has.
    fingerprint: String,
    revocations: BTreeMap<String, u64>,
}

impl Keys {
    pub(super) const ADMIN: &str = "kubernetes-admin";

    fn new(cluster: &str, pki: Pki, revocations: BTreeMap<String, u64>) -> Self {
        let fingerprint = fingerprint(pki.to_pems().get("sa.pub").map_or("", String::as_str));
        Self {
            pki,
            cluster: cluster.into(),
            fingerprint,
            revocations,
        }
    }

    pub(crate) fn cas(&self) -> &Authorities {
        self.pki.authorities()
    }

    /// A certificate that opens no other virtual cluster, and that no earlier revocation covers.
    pub(crate) fn issue(
        &self,
        user: &str,
        groups: &[String],
        lifetime: Duration,
    ) -> Result<Credential, Error> {
        let after_revocation = self
            .revoked_until(user)
            .map(|until| until + Duration::from_millis(1));
        let now = SystemTime::now().max(after_revocation.unwrap_or(SystemTime::UNIX_EPOCH));
        let binding = TenantBinding::new(&self.cluster, &self.fingerprint, now);
        Ok(self.cas().signing().issue_client(
            &ClientIdentity::new(user, groups).bound_to(binding),
            lifetime,
        )?)
    }

    /// One with every right.
    pub(crate) fn issue_master(&self, user: &str, lifetime: Duration) -> Result<Credential, Error> {
        self.issue(user, &["system:masters".into()], lifetime)
    }

    /// A certificate from the cluster's own signing requests has no binding.
    pub(crate) fn is_meant(&self, identity: &ClientIdentity) -> bool {
        identity
            .tenant
            .as_ref()
            .is_none_or(|binding| binding.uid == self.fingerprint)
    }

    pub(crate) fn has_revoked(&self, proof: &Proof) -> bool {
        proof.is_revoked(|user| self.revoked_until(user))
    }

    pub(super) fn revoked_until(&self, user: &str) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(*self.revocations.get(user)?))
    }

    pub(super) fn revocations_json(&self) -> String {
        json!(self.revocations).to_string()
    }

    /// Later than the last time, so that it covers what was issued since, whatever the clock says.
    pub(super) fn revoke(&mut self, user: &str) {
        let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let until = self.revocations.entry(user.into()).or_default();
        *until = now.max(until.saturating_add(1));
    }
}

#[derive(Clone)]
pub(crate) struct KeysSecret {
    api: Api,
    cluster: String,
    pub(super) key: Key,
}

impl KeysSecret {
    pub(crate) fn of(host: &Side, names: &Names) -> Self {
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
        anchor: &Anchor,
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
        let mut secret = anchor.owned(&self.key);
        encode(&keys, &mut secret);
        match self.api.create(&secret).await {
            Err(error) if error.code() == Some(409) => self.load().await,
            created => created
                .map(|_| keys)
                .doing(format!("make the host Secret {}", self.key)),
        }
    }

    pub(super) async fn load(&self) -> Result<Keys, Error> {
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
    pub(super) async fn update(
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

    pub(super) fn decode(&self, secret: &Value) -> Result<Keys, Error> {
        let action = format!("use the host Secret {}", self.key);
        let files: BTreeMap<_, _> = secret
            .entries("data")
            .map(|(name, data)| (name.into(), text(data)))
            .collect();
        let revocations = parse_revocations(files.get(REVOCATIONS).map(String::as_str));
        let revocations = revocations
            .map_err(|error| format!("{REVOCATIONS}: {error}"))
            .doing(&action)?;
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

/// Issued certificates hold it, so it must not depend on how a library wraps the lines of PEM.
fn fingerprint(public_key_pem: &str) -> String {
    let base64: String = public_key_pem
        .lines()
        .filter(|line| !line.starts_with("-----"))
        .collect();
    Sha256::digest(base64)[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// One value of a Secret's `data`.
pub(super) fn text(data: &str) -> String {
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
        let stored = "ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key previous.crt previous.key \
                      retired.sha256 revocations.json sa.key sa.pub trusted.crt";
        assert_eq!(names.join(" "), stored);
    }

    #[test]
    fn stored_format_of_the_fingerprint() {
        for lines in ["MFkwEwYH\n", "MFkw\r\nEwYH\r\n"] {
            let pem = format!("-----BEGIN PUBLIC KEY-----\n{lines}-----END PUBLIC KEY-----\n");
            assert_eq!(fingerprint(&pem), "f6bc71d1d9864797a40574fb14e68fc4");
        }
    }
}
