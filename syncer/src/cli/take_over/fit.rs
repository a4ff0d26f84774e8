//! Holds the rendered chart against the vcluster and the host. What it finds would otherwise show
//! only after the last step.

use std::collections::BTreeSet;

use kube::core::{ApiResource, GroupVersion};
use kubeveil_controller::{Json, Key, Resource};
use serde_json::{Value, json};

use super::old::Old;
use crate::{
    Error,
    cli::chart::{Release, Rendered},
    error::Doing,
    resources::{NAMESPACES, NETWORK_POLICIES},
};

const ACCESS_REVIEWS: Resource = Resource::cluster(
    "authorization.k8s.io/v1",
    "SelfSubjectAccessReview",
    "selfsubjectaccessreviews",
);
/// Under `sync.toHost`. Each is off in the chart unless the values switch it on.
const OPTIONAL_KINDS: [&str; 7] = [
    "ingresses",
    "networkPolicies",
    "persistentVolumes",
    "podDisruptionBudgets",
    "priorityClasses",
    "serviceAccounts",
    "storageClasses",
];

pub(super) async fn problems(
    release: &Release,
    old: &Old,
    service: &Value,
    chart: &Rendered,
) -> Result<Vec<String>, Error> {
    let mut problems = lost_addresses(old, service, chart);
    problems.extend(lost_kinds(old, chart));
    problems.extend(lost_traffic(release, chart).await?);
    problems.extend(unfit_namespaces(release, chart).await?);
    problems.extend(lacking_rights(release, chart).await?);
    Ok(problems)
}

/// The values of a flag of the syncer's.
fn arguments<'a>(chart: &'a Rendered, start: &str) -> Vec<&'a str> {
    let all = chart.pod()["containers"][0].items("args").iter();
    let values = all.filter_map(|argument| argument.as_str()?.strip_prefix(start));
    values.flat_map(|value| value.split(',')).collect()
}

fn lost_addresses(old: &Old, service: &Value, chart: &Rendered) -> Vec<String> {
    let mut problems = Vec::new();
    let kind = service.text("spec.type");
    if kind != "ClusterIP" && kind != chart.object("Service").text("spec.type") {
        problems.push(format!(
            "its Service would lose its type; set service.type={kind}"
        ));
    }
    let host = old.config.text("controlPlane.ingress.host");
    if old.is_on("controlPlane.ingress.enabled")
        && chart.object("Ingress").at("spec.rules")[0]["host"] != host
    {
        problems.push(format!(
            "its Ingress for {host} would go; set controlPlane.ingress"
        ));
    }

    let covered = arguments(chart, "--tls-san=");
    if kind == "NodePort" && covered.is_empty() {
        problems.push("its certificate would lose the nodes' addresses; name those that clients dial in controlPlane.proxy.extraSANs".into());
    }
    for name in old
        .config
        .items("controlPlane.proxy.extraSANs")
        .iter()
        .filter_map(Value::as_str)
    {
        if !covered.contains(&name) {
            problems.push(format!(
                "its certificate would lose {name}; name that in controlPlane.proxy.extraSANs"
            ));
        }
    }
    problems
}

fn lost_kinds(old: &Old, chart: &Rendered) -> Vec<String> {
    let synced = arguments(chart, "--sync=");
    let mut problems = Vec::new();
    for kind in OPTIONAL_KINDS {
        let switch = format!("sync.toHost.{kind}.enabled");
        if old.is_on(&switch) && !synced.contains(&&*kind.to_lowercase()) {
            problems.push(format!(
                "its {kind} would no longer be synced; set {switch}=true"
            ));
        }
    }
    problems
}

/// Before 0.31, vcluster's policies limit only what leaves a pod.
async fn lost_traffic(release: &Release, chart: &Rendered) -> Result<Option<String>, Error> {
    // The control plane's own policy selects it by its release.
    let is_for_workloads = |object: &&Value| {
        object["kind"] == *NETWORK_POLICIES.kind
            && !object.has("spec.podSelector.matchLabels.release")
    };
    let policies = Vec::from_iter(chart.objects().iter().filter(is_for_workloads));
    let mut sources = policies
        .iter()
        .flat_map(|policy| policy.items("spec.ingress"))
        .flat_map(|rule| rule.items("from"));
    let admits_outsiders =
        sources.any(|source| source.has("ipBlock") || source.has("namespaceSelector"));
    if admits_outsiders || policies.is_empty() {
        return Ok(None);
    }
    let old = release
        .list(&NETWORK_POLICIES, &release.labelled("app=vcluster,release"))
        .await?;
    let was_closed = old
        .iter()
        .any(|policy| policy.items("spec.policyTypes").contains(&"Ingress".into()));
    let problem = "nothing outside would reach its pods any more; set policies.networkPolicy.allowedNamespaces or ingressCIDRs";
    Ok((!was_closed).then(|| problem.into()))
}

async fn unfit_namespaces(release: &Release, chart: &Rendered) -> Result<Vec<String>, Error> {
    let names: BTreeSet<_> = chart
        .objects()
        .iter()
        .map(Json::namespace)
        .filter(|name| !name.is_empty())
        .collect();
    let mut problems = Vec::new();
    for name in names {
        let found = match release.host.api(&NAMESPACES).get(&Key::cluster(name)).await {
            // Whoever is given a namespace may have no right to read it.
            Err(error) if error.code() == Some(403) => continue,
            found => found.doing(format!("read the host namespace {name}"))?,
        };
        let Some(namespace) = found else {
            problems.push(format!(
                "the values name the namespace {name}, which the host lacks"
            ));
            continue;
        };
        let label = "pod-security.kubernetes.io/enforce";
        if name == release.names.host_namespace && namespace.label(label) == "privileged" {
            problems.push(format!("the syncer does not start where pods may be privileged; label the namespace {label}=baseline"));
        }
    }
    Ok(problems)
}

async fn lacking_rights(release: &Release, chart: &Rendered) -> Result<Vec<String>, Error> {
    const ACTION: &str = "ask the host for your rights";
    let objects = chart.objects().iter().filter(|object| !object.is_null());
    let needed: BTreeSet<_> = objects
        .map(|object| {
            (
                object.text("apiVersion"),
                object.text("kind"),
                object.namespace(),
            )
        })
        .collect();
    let mut problems = Vec::new();
    for (api_version, kind, namespace) in needed {
        let version: GroupVersion = api_version.parse().doing(ACTION)?;
        let ApiResource { group, plural, .. } = ApiResource::from_gvk(&version.with_kind(kind));
        let asked =
            json!({"verb": "create", "group": group, "resource": plural, "namespace": namespace});
        let review = json!({"metadata": {}, "spec": {"resourceAttributes": asked}});
        let answer = release.host.api(&ACCESS_REVIEWS).create(&review).await;
        if answer.doing(ACTION)?["status"]["allowed"] != true {
            problems.push(format!("the chart has a {kind}, which you may not create"));
        }
    }
    Ok(problems)
}
