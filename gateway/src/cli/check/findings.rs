//! What a check has found, and the remedy for each cause.

use kubeveil_controller::Json;
use serde::Serialize;
use serde_json::Value;

/// Words in a cause, and what mends it. The first that matches counts.
const REMEDIES: &[(&str, &str)] = &[
    (
        "PodSecurity",
        "change the pod as the message says, or have the operator raise spec.podSecurity of the Tenant",
    ),
    (
        "must specify",
        "give each container those resources, or have the operator set spec.containerDefaults of the Tenant",
    ),
    (
        "exceeded quota",
        "ask for less, or have the operator raise the limit; `kubectl describe tenant` shows them all",
    ),
    (
        "no PriorityClass",
        "add that PriorityClass, or name one that `kubectl get priorityclasses` lists",
    ),
    (
        "no such kind",
        "add its CRD, as with `helm template --include-crds`; a kind of Kubernetes' own that tenants lack needs the syncer",
    ),
    (
        "this class is the host's",
        "give the class another name, or leave it out and use the host's",
    ),
    (
        "egress",
        "if the pods need a private address, have the operator add it to spec.allow.egressCIDRs of the Tenant",
    ),
    (
        "syncer",
        "leave the object out, or run the tenant on the syncer",
    ),
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Refused,
    /// It is accepted, but cut down, or the host has a remark.
    Warning,
    Unchecked,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) verdict: Verdict,
    object: String,
    cause: String,
    pub(super) remedy: String,
}

impl Finding {
    pub(super) fn new(object: &Value, verdict: Verdict, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        let name = Some(object.name()).filter(|name| !name.is_empty());
        Self {
            verdict,
            object: format!(
                "{}/{}",
                object.text("kind"),
                name.unwrap_or(object.text("metadata.generateName"))
            ),
            remedy: remedy(verdict, &cause),
            cause,
        }
    }

    pub(super) fn text(&self) -> String {
        let verdict = match self.verdict {
            Verdict::Refused => "refused",
            Verdict::Warning => "warning",
            Verdict::Unchecked => "not checked",
        };
        format!(
            "{verdict}: {}\n  cause:  {}\n  remedy: {}\n\n",
            self.object, self.cause, self.remedy
        )
    }
}

fn remedy(verdict: Verdict, cause: &str) -> String {
    let word_after = |marker: &str| {
        let (_, rest) = cause.split_once(marker)?;
        let word = rest.split(|c: char| !c.is_ascii_alphabetic()).next();
        word.filter(|word| !word.is_empty())
    };
    let change = if verdict == Verdict::Refused {
        "change the object"
    } else {
        "accept this"
    };
    if let Some(field) = word_after("allow.") {
        return format!("{change}, or have the operator extend spec.allow.{field} of the Tenant");
    }
    if let Some(field) = word_after("spec.restrict.") {
        return format!(
            "{change}, or have the operator extend spec.restrict.{field} of the Tenant"
        );
    }
    if let Some(exemption) = word_after("the exemption ") {
        return format!(
            "{change}, or have the operator add {exemption} to spec.allow.exemptions of the Tenant"
        );
    }
    let known = REMEDIES.iter().find(|(words, _)| cause.contains(words));
    let remedy = known.map(|(_, remedy)| *remedy).unwrap_or(match verdict {
        Verdict::Refused => "change the object as the message says",
        Verdict::Warning => "none is needed to install it; if the workload depends on what is cut, run the tenant on the syncer",
        Verdict::Unchecked => "install what it needs, and check again",
    });
    remedy.into()
}
