//! The stored form of the [`Keys`]. Every write is conditional, so of several that race, one wins.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kubeveil_certs::{Authorities, CertificateAuthority};
use kubeveil_program::keys::{CaChange, CaStore};

use super::keys::Keys;
use crate::host::resources::SECRETS;
use crate::host::{Api, Client, Outcome};
use crate::model::host_names::SYSTEM_NAMESPACE;

pub(super) const NAME: &str = "kubeveil-ca";

const SIGNING: &str = "tls";
const SEAL_KEY: &str = "seal.key";
const WRITE_ATTEMPTS: usize = 5;

/// Stores new keys unless there are some, and returns those that count. Without `ca`, one is
/// generated.
pub(crate) async fn create(client: &Client, ca: Option<CertificateAuthority>) -> Result<Keys> {
    let ca = match ca {
        Some(ca) => ca,
        None => Authorities::generate_ca(CaSecret::CA_NAME)?,
    };
    let keys = Keys::new(ca)?;
    let metadata = ObjectMeta {
        name: Some(NAME.into()),
        ..Default::default()
    };
    let mut secret = Secret {
        metadata,
        type_: Some("kubernetes.io/tls".into()),
        ..Default::default()
    };
    encode(&keys, &mut secret);

    match api(client).create(&secret).await {
        Ok(_) => Ok(keys),
        Err(error) if error.is(409) => load(client).await,
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn load(client: &Client) -> Result<Keys> {
    decode(&get(client).await?)
}

/// The Secret, for the steps of a rotation.
pub(crate) struct CaSecret<'a>(pub(crate) &'a Client);

impl CaStore for CaSecret<'_> {
    type Error = anyhow::Error;

    const CA_NAME: &'static str = "kubeveil-ca";

    async fn update_cas(&self, change: CaChange<'_>) -> Result<()> {
        for _ in 0..WRITE_ATTEMPTS {
            let mut secret = get(self.0).await?;
            let mut keys = decode(&secret)?;
            change(&mut keys.cas)?;
            encode(&keys, &mut secret);
            if api(self.0).replace(&secret).await.unless(409)?.is_some() {
                return Ok(());
            }
        }
        bail!("something else keeps changing the Secret {NAME}; stop it, and try again")
    }
}

fn api(client: &Client) -> Api<Secret> {
    client.api(&SECRETS).within(SYSTEM_NAMESPACE).typed()
}

pub(super) fn decode(secret: &Secret) -> Result<Keys> {
    let empty = BTreeMap::new();
    decode_data(secret.data.as_ref().unwrap_or(&empty)).with_context(|| {
        format!(
            "restore the Secret {SYSTEM_NAMESPACE}/{NAME}, \
             or delete it and run `kubeveil init` for a new CA"
        )
    })
}

fn decode_data(data: &BTreeMap<String, ByteString>) -> Result<Keys> {
    let file = |name: &str| data.get(name).map(|value| &value.0[..]);
    let seal_key = file(SEAL_KEY).and_then(|key| key.try_into().ok());
    let seal_key =
        seal_key.with_context(|| format!("{SEAL_KEY} is missing, or not 32 bytes long"))?;
    Ok(Keys {
        cas: Authorities::from_files(SIGNING, file)?,
        seal_key,
    })
}

fn encode(keys: &Keys, secret: &mut Secret) {
    let data = secret.data.get_or_insert_default();
    for (name, text) in keys.cas.to_files(SIGNING) {
        data.insert(name, ByteString(text.into_bytes()));
    }
    data.insert(SEAL_KEY.into(), ByteString(keys.seal_key.into()));
}

async fn get(client: &Client) -> Result<Secret> {
    let secret = api(client).get(NAME).await?;
    secret.with_context(|| {
        format!("the host has no Secret {SYSTEM_NAMESPACE}/{NAME}; run `kubeveil init` first")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_format() {
        let [signing, previous, retired] =
            [(); 3].map(|()| Authorities::generate_ca("test").unwrap());
        let digest = aws_lc_rs::digest::digest(
            &aws_lc_rs::digest::SHA256,
            &retired.trust_bundle().certificates()[0],
        );
        let files = [
            ("tls.crt", signing.certificate_pem()),
            ("tls.key", signing.key_pem()),
            ("previous.crt", previous.certificate_pem()),
            ("previous.key", previous.key_pem()),
            (
                "trusted.crt",
                previous.certificate_pem() + &signing.certificate_pem(),
            ),
            (
                "retired.sha256",
                digest
                    .as_ref()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect(),
            ),
            ("seal.key", "k".repeat(32)),
        ];
        let mut keys = decode_data(
            &files
                .map(|(name, text)| (name.into(), ByteString(text.into())))
                .into(),
        )
        .unwrap();
        assert_eq!(
            (keys.cas.signing(), keys.cas.serving(), keys.seal_key),
            (&signing, &previous, [b'k'; 32])
        );
        assert!(keys.cas.trusts(&previous));
        assert!(matches!(
            keys.cas.adopt(retired),
            Err(kubeveil_certs::Error::Retired(_))
        ));
    }
}
