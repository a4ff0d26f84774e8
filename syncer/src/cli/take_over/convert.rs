//! Turns a vcluster's state into a snapshot, and notes what the host must agree with.

use std::{collections::HashSet, io, path::Path};

use kubeveil_controller::Key;
use kubeveil_program::archive::invalid;

use super::state;
use crate::cli::snapshot::{
    Checked,
    format::{Entry, Header, Writer},
    objects,
};

const PREFIX: &[u8] = b"/registry";
/// Holds the old control plane's own addresses.
const STALE_FOLDER: &[u8] = b"/masterleases/";
/// The keys that no object is stored under, or that lead to the old control plane's pods.
const STALE: [&[u8]; 3] = [
    b"/health",
    b"/endpointslices/default/kubernetes",
    b"/services/endpoints/default/kubernetes",
];
/// Where pods, claims, Services and Ingresses are. A copy of one cannot be made anew without a loss.
const COMPARED: [&[u8]; 4] = [
    b"/pods/",
    b"/persistentvolumeclaims/",
    b"/services/specs/",
    b"/ingress/",
];

pub(super) struct Converted {
    pub(super) snapshot: Checked,
    pub(super) count: usize,
    /// Of the objects in [`COMPARED`].
    pub(super) uids: HashSet<String>,
    pub(super) bound_claims: Vec<Key>,
}

pub(super) fn convert(source: &Path, header: &Header) -> io::Result<Converted> {
    let file = tempfile::tempfile()?;
    let mut writer = Writer::new(&file, header)?;
    let mut count = 0;
    let mut uids = HashSet::new();
    let mut bound_claims = Vec::new();
    let mut is_cluster = false;
    state::read(source, &mut |key, value| {
        let Some(key) = key.strip_prefix(PREFIX).filter(|key| is_kept(key)) else {
            return Ok(());
        };
        if value.starts_with(b"k8s:enc:") {
            return Err(invalid(
                "its objects are encrypted; have vcluster store them with the provider identity first",
            ));
        }
        // A snapshot does not say which keys have a lease.
        let entry = Entry {
            key: key.to_vec(),
            value,
            expires: key.starts_with(b"/events/"),
        };
        if COMPARED.iter().any(|folder| key.starts_with(folder)) {
            uids.insert(objects::uid(&entry)?);
        }
        bound_claims.extend(objects::bound(&entry)?.as_ref().map(Key::of));
        is_cluster |= key == b"/namespaces/kube-system";
        count += 1;
        writer.add(&entry)
    })?;
    if !is_cluster {
        return Err(invalid("it holds no Kubernetes cluster under /registry"));
    }
    writer.finish()?;
    Ok(Converted {
        snapshot: Checked::new(file)?,
        count,
        uids,
        bound_claims,
    })
}

fn is_kept(key: &[u8]) -> bool {
    key.starts_with(b"/") && !key.starts_with(STALE_FOLDER) && !STALE.contains(&key)
}
