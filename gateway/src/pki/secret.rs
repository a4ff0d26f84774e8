//! The stored form of the [`Keys`]. Every write is conditional, so of several that race, one wins.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use kubeveil_certs::{CertificateAuthority, TrustBundle};

use super::{Keys, generate_ca};
use crate::host::{SYSTEM_NAMESPACE, call};

pub(super) const NAME: &str = "kubeveil-ca";

const SIGNING: [&str; 2] = ["tls.crt", "tls.key"];
const PREVIOUS: [&str; 2] = ["previous.crt", "previous.key"];
const TRUSTED: &str = "trusted.crt";
const RETIRED: &str = "retired.sha256";
const SEAL_KEY: &str = "seal.key";
const WRITE_ATTEMPTS: usize = 5;

/// Stores new keys unless there are some, and returns those that count. Without `ca`, one is generated.
pub(crate) async fn create(client: &Client, ca: Option<CertificateAuthority>) -> Result<Keys> {
    let keys = Keys::new(ca.map_or_else(generate_ca, Ok)?)?;
    let metadata = ObjectMeta { name: Some(NAME.into()), ..Default::default() };
    let mut secret = Secret { metadata, type_: Some("kubernetes.io/tls".into()), ..Default::default() };
    encode(&keys, &mut secret);
    match call(format!("create the Secret {NAME}"), api(client).create(&Default::default(), &secret)).await {
        Ok(_) => Ok(keys),
        Err(error) if error.is(409) => load(client).await,
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn load(client: &Client) -> Result<Keys> {
    decode(&get(client).await?)
}

/// Applies `change` to the stored keys, and again if someone else wrote first.
pub(crate) async fn update(client: &Client, change: impl Fn(&mut Keys) -> Result<()>) -> Result<Keys> {
    for _ in 0..WRITE_ATTEMPTS {
        let mut secret = get(client).await?;
        let mut keys = decode(&secret)?;
        change(&mut keys)?;
        encode(&keys, &mut secret);
        match call(
            format!("update the Secret {NAME}"),
            api(client).replace(NAME, &Default::default(), &secret),
        )
        .await
        {
            Ok(_) => return Ok(keys),
            Err(error) if error.is(409) => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!("something else keeps changing the Secret {NAME}; stop it, and try again")
}

pub(super) fn api(client: &Client) -> Api<Secret> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

pub(super) fn decode(secret: &Secret) -> Result<Keys> {
    let empty = BTreeMap::new();
    decode_data(secret.data.as_ref().unwrap_or(&empty)).with_context(|| {
        format!(
            "restore the Secret {SYSTEM_NAMESPACE}/{NAME}, or delete it and run `kubeveil init` for a new CA"
        )
    })
}

fn decode_data(data: &BTreeMap<String, ByteString>) -> Result<Keys> {
    let field =
        |key: &str| data.get(key).map(|value| &value.0[..]).with_context(|| format!("it has no {key}"));
    let ca = |[certificate, key]: [&'static str; 2]| {
        CertificateAuthority::from_pem(field(certificate)?, field(key)?).context(certificate)
    };
    let signing = ca(SIGNING)?;
    let previous = data.contains_key(PREVIOUS[0]).then(|| ca(PREVIOUS)).transpose()?;
    let mut trusted = TrustBundle::from_pem(field(TRUSTED)?).context(TRUSTED)?;
    trusted.extend(&signing.trust_bundle());
    let seal_key =
        field(SEAL_KEY)?.try_into().ok().with_context(|| format!("{SEAL_KEY} is not 32 bytes long"))?;
    let retired = str::from_utf8(field(RETIRED).unwrap_or_default()).context(RETIRED)?;
    let retired = retired.split_whitespace().map(str::to_ascii_lowercase).collect();
    Ok(Keys { signing, previous, trusted, retired, seal_key })
}

fn encode(keys: &Keys, secret: &mut Secret) {
    let data = secret.data.get_or_insert_default();
    data.retain(|key, _| !PREVIOUS.contains(&key.as_str()));
    let mut put = |key: &str, value: Vec<u8>| data.insert(key.into(), ByteString(value));
    for ([certificate, key], ca) in [(SIGNING, Some(&keys.signing)), (PREVIOUS, keys.previous.as_ref())] {
        if let Some(ca) = ca {
            put(certificate, ca.certificate_pem().into());
            put(key, ca.key_pem().into());
        }
    }
    put(TRUSTED, keys.trusted.to_pem().into());
    put(RETIRED, keys.retired.iter().flat_map(|fingerprint| fingerprint.bytes().chain(*b"\n")).collect());
    put(SEAL_KEY, keys.seal_key.into());
}

async fn get(client: &Client) -> Result<Secret> {
    let secret = call(format!("read the Secret {NAME}"), api(client).get_opt(NAME)).await?;
    secret.with_context(|| {
        format!("the host has no Secret {SYSTEM_NAMESPACE}/{NAME}; run `kubeveil init` first")
    })
}
