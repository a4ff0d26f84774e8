//! Certificates, identities and limits at the syncer's front door.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use kubeveil_certs::{CertificateAuthority, ClientIdentity, San, TenantBinding};
use kubeveil_tests::{
    Client, Login, Metrics, OidcKey, OidcProvider, Output, eventually, folder, json, run, tools,
    wait_until,
};

use crate::support::{Cluster, Json, Object, host, plain};

const HOUR: Duration = Duration::from_secs(3600);
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

pub(crate) fn command(cluster: &Cluster, arguments: &str) -> Output {
    let mut command = tools::under_test("kubeveil-syncer");
    command.args(arguments.split(' ')).args([
        "--name",
        &cluster.name,
        "--target-namespace",
        &cluster.namespace,
    ]);
    run(command.arg("--kubeconfig").arg(cluster.login.kubeconfig()))
}

pub(crate) fn issued(cluster: &Cluster, arguments: &str) -> Client {
    Client::from_kubeconfig(&command(cluster, format!("kubeconfig {arguments}").trim()).ok())
}

fn is_let_in(client: &Client) -> bool {
    client
        .request("GET", MAPS)
        .try_send()
        .is_ok_and(|response| response.status == 200)
}

fn store(folder: &Path, certificate: String, key: String) {
    fs::write(folder.join("tls.key"), key).unwrap();
    fs::write(folder.join("tls.crt"), certificate).unwrap();
}

#[test]
fn a_revocation_ends_one_users_credentials_and_streams() {
    plain()
        .admin()
        .kubectl("create clusterrolebinding viewers --clusterrole=view --group=viewers")
        .ok();
    let [rita, sam] =
        ["rita", "sam"].map(|user| issued(plain(), &format!("--user {user} --group viewers")));
    wait_until("the binding", || is_let_in(&rita));
    rita.post(MAPS, &json!({"metadata": {"name": "a"}}))
        .fails(403);
    let watch = rita.watch(&format!("{MAPS}?watch=1"));

    command(plain(), "revoke --user rita").ok();
    watch.rest();
    assert!(rita.get(MAPS).fails(401).contains("revoked"));
    assert!(is_let_in(&sam) && is_let_in(&issued(plain(), "--user rita --group viewers")));
    command(plain(), "revoke --user system:serviceaccount:a:b").fails("when it is deleted");
}

#[test]
fn a_ca_of_ones_own_is_used_and_rotated_with_an_overlap() {
    let ours = CertificateAuthority::generate("ours").unwrap();
    let ca_dir = folder("ca");
    let tls_dir = folder("tls");
    store(&ca_dir, ours.certificate_pem(), ours.key_pem());
    let public = CertificateAuthority::generate("public").unwrap();
    let provided = || {
        public
            .issue_serving(&San::parse_list("vc.test").unwrap(), HOUR)
            .unwrap()
    };
    let first = provided();
    store(&tls_dir, first.certificate_pem(), first.key_pem());
    fs::write(tls_dir.join("ca.crt"), public.certificate_pem()).unwrap();
    let mut cluster = Cluster::new(host(), "own-ca", "own-ca")
        .flag(&format!("--ca-dir={}", ca_dir.display()))
        .flag(&format!("--tls-dir={}", tls_dir.display()))
        .started();
    let old = cluster.admin().clone();
    assert_eq!(old.ca(), ours.certificate_pem());

    // The provided certificate is for its names alone, and follows its files.
    let by_name = issued(
        &cluster,
        &format!("--server https://localhost:{}", cluster.port.number()),
    );
    assert_eq!(by_name.ca(), public.certificate_pem());
    assert!(is_let_in(&by_name) && is_let_in(&old));
    let second = public
        .issue_serving(&San::parse_list("next.test").unwrap(), HOUR)
        .unwrap();
    store(&tls_dir, second.certificate_pem(), second.key_pem());
    wait_until("the new certificate", || {
        command(&cluster, "certs status").ok().contains("next.test")
    });

    let expiry =
        cluster.metric("kubeveil_certificate_expiry_timestamp_seconds{certificate=\"serving\"}");
    assert_eq!(
        UNIX_EPOCH + Duration::from_secs(expiry),
        second.info().not_after
    );

    // The same CA, and another virtual cluster's certificate.
    let binding = TenantBinding::new("own-ca", "earlier", std::time::SystemTime::now());
    let foreign = ours
        .issue_client(
            &ClientIdentity::new("a", ["system:masters"]).bound_to(binding),
            HOUR,
        )
        .unwrap();
    let foreign = old.with_login(Login::Certificate {
        chain: foreign.certificate_pem(),
        key: foreign.key_pem(),
    });
    assert!(
        foreign
            .get(MAPS)
            .fails(401)
            .contains("another virtual cluster")
    );

    command(&cluster, "certs rotate-ca finish").fails("no rotation");
    command(&cluster, "certs rotate-ca start").ok();
    let new = issued(&cluster, "");
    wait_until("the new CA to be trusted", || is_let_in(&new));
    assert!(
        is_let_in(&old)
            && command(&cluster, "certs status")
                .ok()
                .contains("previous CA")
    );
    let for_pods = Object::new(&new, "configmaps", "default", "kube-root-ca.crt");
    for_pods.until(|map| map["data"]["ca.crt"] == new.ca());

    command(&cluster, "certs rotate-ca finish").ok();
    wait_until("the old CA to be dropped", || !is_let_in(&old));
    assert!(!is_let_in(&new.with_login(old.login().clone())) && is_let_in(&new));
    for_pods.until(|map| {
        map["data"]["ca.crt"]
            .as_str()
            .unwrap()
            .matches("BEGIN")
            .count()
            == 1
    });

    // The admin's kubeconfig is issued anew, and a restart keeps the retired CA out.
    let exported =
        || Client::from_kubeconfig(&fs::read_to_string(cluster.data.join("kubeconfig")).unwrap());
    command(&cluster, "revoke --user kubernetes-admin").ok();
    wait_until("a new admin's kubeconfig", || {
        !is_let_in(&new) && is_let_in(&exported())
    });
    cluster.kill();
    cluster.start();
    wait_until("the complaint", || {
        cluster.log().contains("CN=ours was retired")
    });
    assert!(is_let_in(cluster.admin()) && !is_let_in(&old) && !is_let_in(&new));
}

#[test]
fn oidc_and_the_limits_follow_the_file_and_requests_are_audited() {
    const HEAD: &str = "apiVersion: kubeveil.dev/v1alpha1\n";
    let provider = OidcProvider::start();
    let key = OidcKey::new("one");
    let file = folder("config").join("syncer.yaml");
    provider.publish(&key);
    fs::write(&file, HEAD).unwrap();
    let cluster = Cluster::new(host(), "oidc", "oidc")
        .flag(&format!("--config={}", file.display()))
        .flag("--audit-log")
        .flag("--tls-lifetime=3s")
        .started();
    let with = |changes| {
        cluster
            .admin()
            .with_token(&key.sign(&provider.claims(changes)))
    };
    let ann = with(json!({}));
    ann.get(MAPS).fails(401);

    let limits = "limits: {tenant: {requestsPerSecond: 1}, connection: {maxBodyBytes: 2000}}";
    fs::write(
        &file,
        format!("{HEAD}oidc: [{}]\n{limits}\n", provider.entry()),
    )
    .unwrap();
    cluster
        .admin()
        .kubectl("create clusterrolebinding dev --clusterrole=view --group=dev")
        .ok();
    wait_until("the provider to count", || is_let_in(&ann));
    with(json!({"teams": ["system:masters"]}))
        .get(MAPS)
        .fails(401);
    with(json!({"aud": "another"})).get(MAPS).fails(401);

    let large = json!({"metadata": {"name": "large"}, "data": {"a": "a".repeat(2000)}});
    cluster.admin().post(MAPS, &large).fails(413);
    let refusal = eventually("the rate limit", || {
        let response = ann.get("/api/v1/namespaces/default/pods/web/log");
        if response.status == 429 {
            Ok(response)
        } else {
            Err(response)
        }
    });
    assert_eq!(refusal.header("retry-after"), "1");
    let is_line = |line: &str| {
        ["kubeveil::audit", "ann", "web-x-default-x-oidc"]
            .iter()
            .all(|word| line.contains(word))
    };
    assert!(cluster.log().lines().any(is_line), "{}", cluster.log());

    let watch = ann.watch(&format!("{MAPS}?watch=1"));
    command(&cluster, "revoke --user ann").ok();
    watch.rest();
    ann.get(MAPS).fails(401);

    let expiry = || {
        Object::new(host(), "secrets", "oidc", "vc-oidc")
            .get()
            .text("data.endpoint")
            .to_owned()
    };
    let before = expiry();
    wait_until("a renewal", || expiry() != before);
    cluster.admin().get(MAPS).ok();
    assert_eq!(
        Metrics(cluster.ops("/metrics").unwrap()).unserved_by_any_replica(),
        BTreeSet::new()
    );
}
