//! Reads all that a tenant has, a page at a time, into a backup.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kubeveil_controller::{Json, Resource};
use serde_json::{Value, json};

use super::format::{Header, Record, Writer};
use super::kind::Kind;
use super::left_out::is_left_out;
use crate::cli::session::{Session, Verb, escape, root_of};
use crate::host::resources::{DEFINITIONS, NAMESPACES, PODS};
use crate::kinds::stored_resources;
use crate::model::labels::OWNER_LABEL;
use crate::model::markers::{Markers, POD_SECURITY_LABEL, is_gateways, strictness};
use crate::model::tenant::{Placement, Tenant};

const PAGE_SIZE: usize = 100;
const CANNOT_WRITE: &str = "cannot write the backup";
/// Only the host that has stored an object can say these.
const OF_THE_STORE: [&str; 4] = [
    "creationTimestamp",
    "generation",
    "resourceVersion",
    "selfLink",
];

/// `tenant` is the host's object, with all of its spec. Returns how many objects were saved.
pub(super) async fn save(session: &Session, tenant: &Tenant, output: impl Write) -> Result<usize> {
    let (own_kinds, own_groups) = own_kinds(session).await?;
    let namespaced = namespaced_kinds(session, &own_groups).await?;
    let header = Header {
        tenant: tenant.name_any(),
        uids: tenant.credential_uids().cloned().collect(),
        saved_at: format!("{:.0}", Timestamp::now()),
        spec: json!(tenant.spec),
        resources: [vec![NAMESPACES], stored_resources(), namespaced, own_kinds].concat(),
    };

    let mut saving = Saving {
        writer: Writer::new(output, &header).context(CANNOT_WRITE)?,
        markers: Markers::of(&header.tenant.parse()?, tenant),
        placement: tenant.spec.placement.clone(),
        own_groups,
        namespaces: BTreeSet::new(),
        count: 0,
    };
    for kind in &header.resources {
        for_each(session, kind, |object| saving.add(kind, object)).await?;
    }
    saving.writer.finish().context(CANNOT_WRITE)?;
    Ok(saving.count)
}

struct Saving<W: Write> {
    writer: Writer<W>,
    markers: Markers,
    placement: Placement,
    own_groups: BTreeSet<String>,
    /// Those that were saved. They come first.
    namespaces: BTreeSet<String>,
    count: usize,
}

impl<W: Write> Saving<W> {
    fn add(&mut self, kind: &Resource, mut object: Value) -> Result<()> {
        let has_no_place = kind.namespaced && !self.namespaces.contains(object.namespace());
        if has_no_place || is_left_out(kind, &object, &self.own_groups) {
            return Ok(());
        }
        if object.is_terminating() {
            if object
                .items("metadata.finalizers")
                .contains(&json!("orphan"))
            {
                return Ok(());
            }
            return self
                .writer
                .add(&Record::Deleted(object.uid().into()))
                .context(CANNOT_WRITE);
        }

        for field in OF_THE_STORE {
            object["metadata"].remove(field);
        }
        // An operator may have no other record of what it has done. Any other status is the host's.
        if !self.own_groups.contains(kind.group()) {
            object.remove("status");
        }
        if *kind == NAMESPACES {
            self.take_markers_off(&mut object);
            self.namespaces.insert(object.name().into());
        }
        if *kind == PODS {
            self.placement.take_off(&mut object["spec"]);
        }
        // The host issues a new token. The old one would still open the original to a clone.
        if !kind.is_custom() && object["type"] == "kubernetes.io/service-account-token" {
            object.remove("data");
        }

        self.count += 1;
        self.writer
            .add(&Record::Object(object))
            .context(CANNOT_WRITE)
    }

    /// Leaves what the tenant has written. The rest follows from the Tenant that it is restored to.
    fn take_markers_off(&self, namespace: &mut Value) {
        namespace.remove("spec");
        let is_own_level =
            strictness(namespace.label(POD_SECURITY_LABEL)) > strictness(self.markers.level());
        for (map, markers) in [
            ("labels", &self.markers.labels),
            ("annotations", &self.markers.annotations),
        ] {
            if let Some(Value::Object(entries)) = namespace["metadata"].at_mut(map) {
                entries.retain(|key, _| match key.as_str() {
                    POD_SECURITY_LABEL => is_own_level,
                    _ => !is_gateways(key) && !markers.contains_key(key),
                });
            }
        }
    }
}

/// Visits the objects of a resource in all namespaces, without those of the host's own.
async fn for_each(
    session: &Session,
    kind: &Resource,
    mut visit: impl FnMut(Value) -> Result<()>,
) -> Result<()> {
    let mut first = format!("{}?limit={PAGE_SIZE}", kind.collection(""));
    if kind.is_stored() {
        first += &format!("&labelSelector={}", escape(OWNER_LABEL));
    }

    let mut url = first.clone();
    loop {
        let page = read(session, &url).await;
        let mut page = page.with_context(|| format!("cannot list {}", kind.qualified()))?;
        for item in page.items_mut("items") {
            item.set("apiVersion", &*kind.api_version);
            item.set("kind", &*kind.kind);
            visit(item.take())?;
        }
        match page.text("metadata.continue") {
            "" => return Ok(()),
            token => url = format!("{first}&continue={}", escape(token)),
        }
    }
}

/// The kinds of the tenant's CRDs, and their groups. Each is read in its stored version if that is
/// served, so that it can be restored while its conversion webhook is not running yet.
async fn own_kinds(session: &Session) -> Result<(Vec<Resource>, BTreeSet<String>)> {
    let mut kinds = Vec::new();
    let mut groups = BTreeSet::new();
    for_each(session, &DEFINITIONS, |crd| {
        let group = crd.text("spec.group");
        groups.insert(group.to_owned());
        let is_established = |one: &Value| one["type"] == "Established" && one["status"] == "True";
        if crd.is_terminating() || !crd.items("status.conditions").iter().any(is_established) {
            return Ok(());
        }

        let served = crd
            .items("spec.versions")
            .iter()
            .filter(|version| version["served"] == true);
        match served.min_by_key(|version| version["storage"] != true) {
            Some(version) => kinds.push(Resource::new(
                format!("{group}/{}", version.text("name")),
                crd.text("spec.names.kind").into(),
                crd.text("spec.names.plural").into(),
                crd.text("spec.scope") == "Namespaced",
            )),
            None => eprintln!(
                "warning: the CRD {} serves no version, so its objects are left out",
                crd.name()
            ),
        }
        Ok(())
    })
    .await?;
    Ok((kinds, groups))
}

/// The host's resources in which the tenant can make objects, each in its preferred version.
async fn namespaced_kinds(
    session: &Session,
    own_groups: &BTreeSet<String>,
) -> Result<Vec<Resource>> {
    let discover = async |path: &str| {
        let found = read(session, path).await;
        found.with_context(|| format!("cannot discover the resources at {path}"))
    };

    let mut api_versions = vec!["v1".to_owned()];
    for group in discover("/apis").await?.items("groups") {
        // Metrics cannot be written, and their server is often down.
        let name = group.text("name");
        if !own_groups.contains(name) && !name.ends_with("metrics.k8s.io") {
            let mut versions = group.items("versions").to_vec();
            versions.sort_by_key(|version| *version != group["preferredVersion"]);
            api_versions.extend(
                versions
                    .iter()
                    .map(|version| version.text("groupVersion").into()),
            );
        }
    }

    let mut kinds: Vec<Resource> = Vec::new();
    for api_version in api_versions {
        for listed in discover(&root_of(&api_version)).await?.items("resources") {
            let kind = Resource::new(
                api_version.clone(),
                listed.text("kind").into(),
                listed.text("name").into(),
                true,
            );
            let is_writable = ["create", "list"]
                .iter()
                .all(|verb| listed.items("verbs").contains(&json!(verb)));
            let is_event = kind.plural == "events" && !kind.is_custom();
            let is_new = !kinds
                .iter()
                .any(|known| known.qualified() == kind.qualified());
            if listed["namespaced"] == true && is_writable && is_new && !is_event {
                kinds.push(kind);
            }
        }
    }
    Ok(kinds)
}

async fn read(session: &Session, url: &str) -> Result<Value> {
    session.call(Verb::Get, url).await?.accepted()
}
