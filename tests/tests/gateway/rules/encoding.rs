//! Every rule's protobuf numbers lead to the same value as its JSON path, in the server's own
//! encodings.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use kubeveil_tests::{Client, Host, Request, Value, eventually, json};
use kubeveil_translate::{ApiRequest, Holds, Layout, PrefixMap, Rule, Rules, Translator};

use super::{
    WRITTEN_FOR,
    field::{Field, LAST_APPLIED, envelope, member, unwrap_envelope},
    specimens::{self, HOME},
};
use crate::support::PROTOBUF;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1";
const RULES_REVIEW: &str = "selfsubjectrulesreviews.authorization.k8s.io";
const BINDINGS: [&str; 2] = ["bindings", "pods/binding"];

/// One answer in both encodings.
struct Sample {
    resource: &'static str,
    path: String,
    json: Value,
    protobuf: Bytes,
}

impl Sample {
    fn of(resource: &'static str, path: &str, request: Request) -> Self {
        let json = request.clone().send().json();
        let protobuf = request.header("accept", PROTOBUF).send().body;
        Self {
            resource,
            path: path.into(),
            json,
            protobuf,
        }
    }

    /// This also covers the numbers inside records, which the table does not show.
    fn assert_patched_like_json(&self, tenant: &str, layout: Layout) {
        let translator = Translator::new(
            Arc::new(Rules::kubernetes()),
            Arc::new(PrefixMap::new(tenant).unwrap()),
        );
        let request = ApiRequest::parse("POST", &self.path).unwrap();
        let patched = translator
            .protobuf_to_virtual(&request, layout, &self.protobuf)
            .unwrap()
            .concat();
        assert!(
            self.json.to_string().contains(tenant),
            "{}: nothing to patch in {}",
            self.path,
            self.json
        );
        // This map renames no API groups.
        let patched = String::from_utf8_lossy(&patched).replace(&format!("zz.{tenant}--"), "");
        assert!(
            !patched.contains(tenant),
            "{}: a host name is left in {patched}",
            self.path
        );
    }
}

#[test]
fn every_rule_has_the_servers_protobuf_numbers() {
    let host = &Host::shared().admin;
    let home = format!("numbers--{HOME}");
    host.create_namespace(&home);
    let bot = host.with_token(&host.service_account_token(&home, "bot"));
    let mut samples = reviews(host, &bot, &home);
    for specimen in specimens::all() {
        let (object, status) = specimen.render("a", "numbers--", "kubeveil:numbers:");
        let collection = specimen.collection("numbers--");
        let created = host.post(&collection, &object).ok();
        let path = format!(
            "{collection}/{}",
            created["metadata"]["name"].as_str().unwrap()
        );
        let request = match status {
            // In a dry run, so that no controller gets in between.
            Some(status) => host
                .request("PATCH", &format!("{path}/status?dryRun=All"))
                .body("application/merge-patch+json", status.to_string()),
            None => host.request("GET", &path),
        };
        let sample = Sample::of(specimen.resource, &collection, request);
        assert_ne!(sample.json["kind"], "Status", "{}", sample.json);
        sample.assert_patched_like_json("numbers", Layout::Object);
        samples.push(sample);
    }

    let mut problems = BTreeSet::new();
    for rule in Rule::built_in().filter(|rule| !BINDINGS.contains(&&*rule.resource)) {
        let field = Field::parse(&rule.path);
        if rule.resource == RULES_REVIEW && rule.holds == Holds::Namespace {
            // The server does not echo it, but its answer shows which namespace it looked at.
            let body = envelope(
                "authorization.k8s.io/v1",
                "SelfSubjectRulesReview",
                &field.encode(&home),
            );
            let answer = bot
                .request("POST", &format!("{REVIEWS}/selfsubjectrulesreviews"))
                .body(PROTOBUF, body);
            assert!(
                answer.send().ok()["status"]["evaluationError"]
                    .to_string()
                    .contains("absent")
            );
            continue;
        }
        let mut is_covered = false;
        for sample in samples
            .iter()
            .filter(|sample| sample.resource == rule.resource)
        {
            let in_json = field.in_json(&sample.json);
            is_covered |= !in_json.is_empty();
            if field.is_in_annotation() {
                continue;
            }
            let (json, protobuf) =
                comparable(&rule, &field, in_json, unwrap_envelope(&sample.protobuf));
            if json != protobuf {
                problems.insert(format!(
                    "{} {}: {json:?}, but {protobuf:?}",
                    rule.resource, rule.path
                ));
            }
        }
        // A claim has either source, and the two differ only in their first number.
        is_covered |= rule.path.contains("dataSource=7");
        if !is_covered && host.minor_version() >= WRITTEN_FOR {
            problems.insert(format!(
                "{} {}: no specimen sets it",
                rule.resource, rule.path
            ));
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}

/// Each occurrence as the sorted strings in it, which is all that can be compared without a schema.
fn comparable(
    rule: &Rule,
    field: &Field<'_>,
    in_json: Vec<Value>,
    message: &[u8],
) -> (Vec<Value>, Vec<Value>) {
    let text = |bytes: &[u8]| Value::from(String::from_utf8_lossy(bytes));
    if rule.path.contains("{json}")
        || !matches!(
            rule.holds,
            Holds::NamespaceSelector | Holds::ObjectReference | Holds::Subject
        )
    {
        return (in_json, field.in_protobuf(message, text));
    }
    // A record is the right one if it holds the same namespaces, since each is used only once.
    let namespaces = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let after = text.split("numbers--").skip(1);
        let found: BTreeSet<_> = after
            .map(|rest| {
                rest.chars()
                    .take_while(char::is_ascii_alphanumeric)
                    .collect::<String>()
            })
            .collect();
        json!(found)
    };
    let records = in_json.iter().filter(|record| **record != json!({}));
    (
        records
            .map(|record| namespaces(record.to_string().as_bytes()))
            .collect(),
        field.in_protobuf(message, namespaces),
    )
}

/// Reviews are not stored, so the server has to be brought to fill in their status.
fn reviews(host: &Client, bot: &Client, home: &str) -> Vec<Sample> {
    let binding = json!({
        "metadata": {"name": "dangling"},
        "roleRef": {"kind": "Role", "name": "absent"},
        "subjects": [{"kind": "ServiceAccount", "name": "bot"}],
    });
    host.post(
        &format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{home}/rolebindings"),
        &binding,
    )
    .ok();
    let rules = format!("{REVIEWS}/selfsubjectrulesreviews");
    let in_home = json!({"spec": {"namespace": home}});
    eventually("the binding to be noticed", || {
        bot.post(&rules, &in_home).ok()["status"]
            .get("evaluationError")
            .map(drop)
            .ok_or(())
    });

    let attributes = json!({"namespace": home, "verb": "list", "resource": "pods", "labelSelector": {"rawSelector": "(("}});
    let user = format!("system:serviceaccount:{home}:bot");
    let group = format!("system:serviceaccounts:{home}");
    let sample = |resource, client: &Client, path: &str, body: Value| {
        Sample::of(resource, path, client.request("POST", path).json(&body))
    };
    vec![
        sample(RULES_REVIEW, bot, &rules, in_home),
        sample(
            "selfsubjectaccessreviews.authorization.k8s.io",
            bot,
            &format!("{REVIEWS}/selfsubjectaccessreviews"),
            json!({"spec": {"resourceAttributes": attributes}}),
        ),
        sample(
            "localsubjectaccessreviews.authorization.k8s.io",
            host,
            &format!("{REVIEWS}/namespaces/{home}/localsubjectaccessreviews"),
            json!({"spec": {"resourceAttributes": attributes, "user": user, "groups": [group]}}),
        ),
        sample(
            "selfsubjectreviews.authentication.k8s.io",
            bot,
            "/apis/authentication.k8s.io/v1/selfsubjectreviews",
            json!({}),
        ),
    ]
}

#[test]
fn the_rules_for_metadata_roles_and_errors_have_the_servers_numbers() {
    let host = &Host::shared().admin;
    host.create_namespace("common--shop");
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/common--shop/roles";
    let role = json!({
        "metadata": {
            "name": "reader",
            "annotations": {LAST_APPLIED: json!({"metadata": {"namespace": "common--shop"}}).to_string()},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "common--shop", "uid": "1"}],
        },
        "rules": [{"apiGroups": [""], "verbs": ["get"], "resources": ["namespaces"], "resourceNames": ["common--shop"]}],
    });
    let request = host
        .request("POST", &format!("{roles}?dryRun=All"))
        .json(&role);
    Sample::of("", roles, request).assert_patched_like_json("common", Layout::Object);

    let accounts = "/api/v1/namespaces/common--shop/serviceaccounts";
    Sample::of("", accounts, host.request("GET", accounts))
        .assert_patched_like_json("common", Layout::List);

    let invalid = host
        .request("POST", "/api/v1/namespaces")
        .json(&json!({"metadata": {"name": "common--In.valid"}}));
    let status = Sample::of("", "/api/v1/namespaces", invalid);
    assert!(
        status.json["details"]["causes"][0]["message"]
            .as_str()
            .unwrap()
            .contains("common--")
    );
    status.assert_patched_like_json("common", Layout::Status);
}

/// The server never sends a Binding, so here a policy reports how it read ours.
#[test]
fn the_server_reads_a_bindings_target_where_the_rules_say() {
    let host = &Host::shared().admin;
    host.create_namespace("bindings");
    let policies = "/apis/admissionregistration.k8s.io/v1";
    let policy = json!({"metadata": {"name": "echo-bindings"}, "spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "bindings"}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": BINDINGS}],
        },
        "validations": [{"expression": "false", "messageExpression": "'target in ' + object.target.namespace"}],
    }});
    host.post(&format!("{policies}/validatingadmissionpolicies"), &policy)
        .ok();
    let binding = json!({"metadata": {"name": "echo-bindings"}, "spec": {"policyName": "echo-bindings", "validationActions": ["Deny"]}});
    host.post(
        &format!("{policies}/validatingadmissionpolicybindings"),
        &binding,
    )
    .ok();

    let rules: Vec<_> = Rule::built_in()
        .filter(|rule| BINDINGS.contains(&&*rule.resource))
        .collect();
    assert_eq!(rules.len(), BINDINGS.len());
    for rule in rules {
        let path = format!(
            "/api/v1/namespaces/bindings/{}",
            rule.resource.replace('/', "/web/")
        );
        // Two occurrences of a message merge, which gives the target its required name.
        let target = Field::parse(&rule.path).encode("elsewhere");
        let object = [
            member(1, &member(1, b"web")),
            member(2, &member(3, b"node")),
            target,
        ]
        .concat();
        eventually("the policy's answer", || {
            let response = host
                .request("POST", &path)
                .body(PROTOBUF, envelope("v1", "Binding", &object))
                .send();
            if response.text().contains("target in elsewhere") {
                Ok(())
            } else {
                Err(response)
            }
        });
    }
}
