//! Tenants that follow a template, and the completion of both names.

use std::path::Path;

use kubeveil_tests::{Client, Gateway, Host, Value, json, tools, wait_until};

use crate::previews::pipeline_on;

const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";

fn config(once: &Value, followed: &Value) -> String {
    let templates = json!({"preview": {"spec": once}, "team": {"spec": followed}});
    json!({"apiVersion": "kubeveil.dev/v1alpha1", "templates": templates}).to_string()
}

/// What bash offers for the last word of `line`.
fn complete(client: &Client, line: &str) -> String {
    let program = tools::under_test("kubeveil");
    let script = format!(
        r#"kubeveil() {{ '{}' "$@"; }}
        source <(kubeveil completions bash)
        COMP_WORDS=(kubeveil {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); COMP_TYPE=9
        _clap_complete_kubeveil kubeveil "${{COMP_WORDS[-1]}}"
        echo "${{COMPREPLY[@]}}""#,
        Path::new(program.get_program()).display(),
    );
    client.bash(&script).ok().trim().into()
}

#[test]
fn only_followers_change_with_their_template_and_bash_completes_both_names() {
    let gateway = Gateway::builder(&Host::start())
        .init()
        .with_own_role()
        .start();
    let host = &gateway.host().admin;
    let spec = |name: &str| host.get(&format!("{TENANTS}/{name}")).ok()["spec"].take();
    let patch =
        |name: &str, spec: Value| host.patch(&format!("{TENANTS}/{name}"), &json!({"spec": spec}));

    let mut followed = json!({
        "followTemplate": true,
        "namespaceLimit": 5,
        "podSecurity": "restricted",
        "restrict": {"storageClasses": ["standard"]},
    });
    gateway.replace_config(&config(&json!({"namespaceLimit": 5}), &followed));
    wait_until("the new template", || {
        complete(host, "tenant create a --template te") == "team"
    });
    gateway
        .kubeveil("tenant create once --template preview")
        .ok();
    gateway
        .kubeveil("tenant create follower --template team")
        .ok();
    assert_eq!(spec("follower")["podSecurity"], "restricted");
    patch(
        "follower",
        json!({"podSecurity": "baseline", "restrict": {"registries": ["own.test"]}}),
    )
    .ok();

    followed["namespaceLimit"] = 7.into();
    followed["restrict"] = json!({"ingressClasses": ["internal"]});
    gateway.replace_config(&config(&followed, &followed));
    wait_until("the change to reach its namespaces", || {
        let namespace = host.get("/api/v1/namespaces/follower--default").ok();
        namespace["metadata"]["annotations"]["kubeveil.dev/only-ingress-classes"] == "internal"
    });
    let follower = spec("follower");
    assert_eq!(follower["namespaceLimit"], 7);
    assert_eq!(follower["podSecurity"], "baseline");
    assert_eq!(
        follower["restrict"],
        json!({"ingressClasses": ["internal"], "registries": ["own.test"]})
    );
    gateway.kubeveil("tenant resume once").ok();
    assert_eq!(
        (&spec("once")["namespaceLimit"], &spec("once")["restrict"]),
        (&json!(5), &Value::Null)
    );

    patch("once", json!({"template": "team"})).fails(422);
    patch(
        "once",
        json!({"template": "team", "followTemplate": true, "namespaceLimit": null}),
    )
    .ok();
    wait_until("the tenant to join", || spec("once")["namespaceLimit"] == 7);

    let pipeline = pipeline_on(host, "ci");
    let mut preview = json!({"apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": "for-ci"}, "spec": {
        "template": "preview", "owner": "system:serviceaccount:default:ci", "expiresAt": "2999-01-01T00:00:00Z",
    }});
    pipeline.post(TENANTS, &preview).ok();
    preview["metadata"]["name"] = "greedy".into();
    let copies = json!([{"kind": "Secret", "namespace": "kubeveil-system", "name": "kubeveil-ca"}]);
    preview["spec"]["copies"] = copies.clone();
    assert!(
        pipeline
            .post(TENANTS, &preview)
            .fails(403)
            .contains("no other settings")
    );
    wait_until("its own tenant alone", || {
        complete(&pipeline, "tenant delete fo") == "for-ci"
    });
    for change in [
        json!({"copies": copies}),
        json!({"template": "team"}),
        json!({"followTemplate": false}),
    ] {
        let answer = pipeline.patch(&format!("{TENANTS}/for-ci"), &json!({"spec": change}));
        assert!(answer.fails(403).contains("only a tenant's expiry"));
    }

    let elsewhere = format!("--kubeconfig {} kubeconfig fo", host.kubeconfig().display());
    assert_eq!(complete(&pipeline, &elsewhere), "follower for-ci");
    assert_eq!(complete(host, "tenant des"), "describe");
    assert_eq!(complete(host, "tenant create fo"), "");

    gateway.replace_config("apiVersion: kubeveil.dev/v1alpha1\n");
    wait_until("the loss of the template to show", || {
        gateway
            .kubeveil("tenant describe follower")
            .ok()
            .contains("RuleUnmet")
    });
    assert_eq!(spec("follower"), follower);
}
