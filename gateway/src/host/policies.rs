//! Expands `manifests/policies.yaml` into ValidatingAdmissionPolicies and their bindings.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use ipnet::IpNet;
use kubeveil_program::guards::{PRIVATE_RANGES, SAFE_VOLUMES, SNIPPET};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::config::Network;
use crate::model::labels::{ADOPTED_ANNOTATION, TENANT_LABEL};
use crate::model::markers::allowances;
use crate::model::tenant::{Allow, rule_keys};

const TEMPLATES: &str = concat!(
    include_str!("../../manifests/rule-policies.yaml"),
    include_str!("../../manifests/policies.yaml"),
);
const API_VERSION: &str = "admissionregistration.k8s.io/v1";

const REGISTER: &str = "authorizer.serviceAccount('kubeveil-system', 'kubeveil-register') \
    .group('kubeveil.dev').resource('register')";
/// A match condition cannot read the namespace's object, and so cannot use this.
const TENANT: &str = "(request.namespace.contains('--') ? request.namespace.split('--')[0] \
    : namespaceObject.metadata.labels['kubeveil.dev/tenant'])";
/// This is for match conditions too, where the tenant of an adopted namespace is unknown. So there,
/// and for an adopted account, it holds whichever tenant the caller is of. A namespace's own
/// accounts count even if the register is lost.
const BY_TENANT: &str = "((request.namespace.contains('--') \
    ? request.userInfo.username.startsWith('kubeveil:' + request.namespace.split('--')[0] + ':') \
    || request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace.split('--')[0] + '--') \
    : request.userInfo.username.matches('^(kubeveil:|system:serviceaccount:[^:]*--)')) \
    || request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') \
    || $BY_ADOPTED)";
/// Kubernetes' own controllers make most calls, and are spared the question to the authorizer.
const BY_ADOPTED: &str = "(request.userInfo.username.startsWith('system:serviceaccount:') \
    && !request.userInfo.username.startsWith('system:serviceaccount:kube-system:') \
    && $REGISTER.name(request.userInfo.username.split(':')[2]).check('adopt').allowed())";
/// The terms of a selector must all hold, so one that admits only the tenant's namespaces is
/// enough. An adopted namespace's name does not, since it can be released.
const CONFINED: &str = "(s.?matchLabels[?'kubeveil.dev/tenant'].orValue('') == $TENANT \
    || s.?matchLabels[?'kubernetes.io/metadata.name'].orValue('').startsWith($TENANT + '--') \
    || s.?matchExpressions.orValue([]).exists(e, e.operator == 'In' && e.values.all(v, \
    (e.key == 'kubeveil.dev/tenant' && v == $TENANT) \
    || (e.key == 'kubernetes.io/metadata.name' && v.startsWith($TENANT + '--')))))";
/// One range holds another if its bits start the other's. CEL's own `cidr()` cannot be used before
/// Kubernetes 1.31. Network plugins disagree about leading zeros in IPv4, and about IPv4 within
/// IPv6.
const BITS: &str = "c.matches(':.*[.]|(^|[.])0[0-9]+[./]') ? '' \
    : [c.lowerAscii().split('/')].map(part, \
    (!c.contains(':') \
        ? '4' + part[0].split('.').map(o, $NIBBLES[int(o) / 16] + $NIBBLES[int(o) % 16]).join('') \
        : '6' + $HEX.split('').map(d, $NIBBLES['0123456789abcdef'.indexOf(d)]).join('') \
    ).substring(0, 1 + int(part[1]))) \
    .map(bits, bits.matches('^60{80}1{16}') ? '' : bits)[0]";
/// The 32 digits of the IPv6 address `part[0]`.
const HEX: &str = "[part[0].split('::').map(half, half.split(':').filter(group, group != '') \
    .map(group, ('000' + group).substring(group.size() - 1)).join(''))] \
    .map(halves, \
    halves.join('00000000000000000000000000000000'.substring(halves.join('').size())))[0]";

pub(super) struct Policies {
    /// In the order in which they must be applied.
    pub(super) objects: Vec<Value>,
    /// A namespace name that exactly this revision of the policies refuses.
    pub(super) probe: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    name: String,
    #[serde(default)]
    everywhere: bool,
    rules: Value,
    when: Option<String>,
    #[serde(default)]
    variables: Vec<Value>,
    validations: Vec<Value>,
}

impl Policies {
    pub(super) fn render(writable: &[String], network: &Network) -> Result<Self> {
        let mut revision = DefaultHasher::new();
        (
            env!("CARGO_PKG_VERSION"),
            TEMPLATES,
            writable,
            &network.blocked_cidrs,
            &network.allowed_cidrs,
        )
            .hash(&mut revision);
        let probe = format!("kubeveil-probe-{:016x}", revision.finish());

        let placeholders = placeholders(writable, network, &probe);
        let templates: Vec<Template> = serde_saphyr::from_str(TEMPLATES)?;
        let mut objects: Vec<_> = templates
            .into_iter()
            .flat_map(Template::into_objects)
            .collect();
        for object in &mut objects {
            fill_in(object, &placeholders);
        }
        Ok(Self { objects, probe })
    }
}

/// Each placeholder with its CEL. They are filled in in this order, so one may use those after it.
fn placeholders(writable: &[String], network: &Network, probe: &str) -> Vec<(String, String)> {
    let nibbles = Vec::from_iter((0..16).map(|value| format!("{value:04b}")));
    // JSON strings and lists of them are CEL literals too.
    let mut placeholders = vec![
        ("$BY_TENANT".to_owned(), BY_TENANT.to_owned()),
        ("$BY_ADOPTED".into(), BY_ADOPTED.into()),
        ("$CONFINED".into(), CONFINED.into()),
        ("$ADOPTED".into(), listed_in(ADOPTED_ANNOTATION, "")),
        ("$TENANT".into(), TENANT.into()),
        ("$WRITABLE".into(), json!(writable).to_string()),
        ("$BLOCKED".into(), as_bits(&network.blocked_cidrs)),
        ("$PRIVATE".into(), as_bits(&PRIVATE_RANGES)),
        ("$OPEN".into(), as_bits(&network.allowed_cidrs)),
        ("$REGISTER".into(), REGISTER.into()),
        ("$SAFE_VOLUMES".into(), json!(SAFE_VOLUMES).to_string()),
        ("$SNIPPET".into(), json!(SNIPPET).to_string()),
        ("$BITS".into(), BITS.into()),
        ("$HEX".into(), HEX.into()),
        ("$NIBBLES".into(), json!(nibbles).to_string()),
        ("$PROBE".into(), json!(probe).to_string()),
    ];

    // `kubeveil.dev/allowed-tolerations` becomes `$ALLOWED_TOLERATIONS`.
    for key in allowances(&Allow::default())
        .map(|(key, _)| key)
        .chain(rule_keys())
    {
        let name = key.rsplit('/').next().unwrap_or(key);
        let name = name.to_uppercase().replace('-', "_");
        let unset = if name.starts_with("ONLY_") { "*" } else { "" };
        placeholders.push((format!("${name}"), listed_in(key, unset)));
    }
    placeholders
}

/// The comma list in an annotation of the request's namespace.
fn listed_in(key: &str, unset: &str) -> String {
    let text = format!("namespaceObject.metadata.?annotations[?'{key}'].orValue('{unset}')");
    format!("{text}.split(',').filter(item, item != '')")
}

impl Template {
    fn into_objects(mut self) -> [Value; 2] {
        let selector = if self.everywhere {
            json!({})
        } else {
            json!({"matchExpressions": [{"key": TENANT_LABEL, "operator": "Exists"}]})
        };
        let conditions = Vec::from_iter(
            self.when
                .map(|when| json!({"name": "applies", "expression": when})),
        );
        for validation in &mut self.validations {
            validation["reason"] = "Forbidden".into();
        }

        let object = |kind, spec| {
            json!({
                "apiVersion": API_VERSION,
                "kind": kind,
                "metadata": {"name": self.name},
                "spec": spec,
            })
        };
        let policy = json!({
            "failurePolicy": "Fail",
            "matchConstraints": {"namespaceSelector": selector, "resourceRules": self.rules},
            "matchConditions": conditions,
            "variables": self.variables,
            "validations": self.validations,
        });
        [
            object("ValidatingAdmissionPolicy", policy),
            object(
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": self.name, "validationActions": ["Deny"]}),
            ),
        ]
    }
}

/// A CEL list of the ranges, each as [`BITS`] spells it.
fn as_bits(ranges: &[IpNet]) -> String {
    let spell = |range: &IpNet| {
        let mut bits = match range {
            IpNet::V4(range) => format!("4{:032b}", range.addr().to_bits()),
            IpNet::V6(range) => format!("6{:0128b}", range.addr().to_bits()),
        };
        bits.truncate(1 + usize::from(range.prefix_len()));
        bits
    };
    format!("dyn({})", Value::from_iter(ranges.iter().map(spell)))
}

fn fill_in(value: &mut Value, placeholders: &[(String, String)]) {
    match value {
        Value::String(text) => {
            for (name, meaning) in placeholders {
                *text = text.replace(name, meaning);
            }
        }
        Value::Array(items) => {
            for item in items {
                fill_in(item, placeholders);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                fill_in(field, placeholders);
            }
        }
        _ => {}
    }
}
