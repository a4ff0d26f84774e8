//! The forms that a kubeconfig for the upstream can take.

use std::path::Path;
use std::time::Duration;

use kube::config::AuthInfo;
use kubeveil_proxy::Upstream;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::{HOUR, PODS, Rig, bytes, failure, issue, kubeconfig};
use crate::upstream::{Seen, StandIn};

async fn agreeable() -> StandIn {
    StandIn::start(|_| async { crate::upstream::json(200, "{}") }).await
}

async fn rig_as(upstream: &StandIn, user: Value) -> Rig {
    let mut config = kubeconfig(upstream);
    config.auth_info = serde_json::from_value::<AuthInfo>(user).unwrap();
    Rig::with(config, |_, _| {}).await
}

async fn call(rig: &Rig, upstream: &StandIn) -> Seen {
    assert_eq!(bytes(rig.get(PODS).await).await.unwrap(), "{}");
    upstream.seen().pop().unwrap()
}

async fn let_pass(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

/// A plugin that prints this file.
fn plugin(output: &Path) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [output]}})
}

#[tokio::test]
async fn tokens_come_from_files_and_plugins() {
    let upstream = agreeable().await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    let output = folder.path().join("output");
    std::fs::write(&file, "own").unwrap();
    std::fs::write(&output, json!({"status": {"token": "own"}}).to_string()).unwrap();
    for user in [
        json!({"token": "own"}),
        json!({"tokenFile": file}),
        plugin(&output),
    ] {
        let seen = call(&rig_as(&upstream, user).await, &upstream).await;
        assert_eq!(seen.headers["authorization"], "Bearer own");
    }
}

#[tokio::test]
async fn a_plugins_certificate_is_presented_and_replaced_before_it_expires() {
    let upstream = agreeable().await;
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("output");
    let prepare = |user| {
        let own = issue(&upstream.ca, user, HOUR);
        let expiry = (jiff::Timestamp::now() + Duration::from_secs(30)).to_string();
        let status = json!({"clientCertificateData": own.certificate_pem(), "clientKeyData": own.key_pem(), "expirationTimestamp": expiry});
        std::fs::write(&output, json!({"status": status}).to_string()).unwrap();
    };
    prepare("first");
    let rig = rig_as(&upstream, plugin(&output)).await;
    prepare("second");
    assert_eq!(
        call(&rig, &upstream).await.certificate_user.unwrap(),
        "first"
    );
    let_pass(21).await;
    assert_eq!(
        call(&rig, &upstream).await.certificate_user.unwrap(),
        "second"
    );
}

#[tokio::test]
async fn certificate_files_are_read_again_and_a_half_written_pair_is_waited_out() {
    let upstream = agreeable().await;
    let folder = tempfile::tempdir().unwrap();
    let certificate = folder.path().join("tls.crt");
    let key = folder.path().join("tls.key");
    let [first, second] = ["first", "second"].map(|user| issue(&upstream.ca, user, HOUR));
    std::fs::write(&certificate, first.certificate_pem()).unwrap();
    std::fs::write(&key, first.key_pem()).unwrap();
    let rig = rig_as(
        &upstream,
        json!({"client-certificate": certificate, "client-key": key}),
    )
    .await;

    for (file, contents, user) in [
        (&certificate, second.certificate_pem(), "first"),
        (&key, second.key_pem(), "second"),
    ] {
        std::fs::write(file, contents).unwrap();
        let_pass(11).await;
        assert_eq!(call(&rig, &upstream).await.certificate_user.unwrap(), user);
    }
}

#[tokio::test]
async fn the_server_name_is_sent_and_verified_and_a_path_prefix_is_kept() {
    let upstream = agreeable().await;
    let mut config = kubeconfig(&upstream);
    config.cluster_url = format!("https://{}/clusters/a/", upstream.address)
        .parse()
        .unwrap();
    config.tls_server_name = Some("api.test".into());
    let seen = call(&Rig::with(config.clone(), |_, _| {}).await, &upstream).await;
    assert_eq!(
        (seen.server_name.as_deref(), &*seen.url),
        (
            Some("api.test"),
            "/clusters/a/api/v1/namespaces/acme--shop/pods"
        )
    );

    config.tls_server_name = Some("other.test".into());
    assert!(
        failure(
            Rig::with(config.clone(), |_, _| {}).await.get(PODS).await,
            503
        )
        .await
        .contains("certificate")
    );
    config.accept_invalid_certs = true;
    call(&Rig::with(config, |_, _| {}).await, &upstream).await;
}

#[tokio::test]
async fn a_proxy_url_is_used() {
    let upstream = agreeable().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = kubeconfig(&upstream);
    config.proxy_url = Some(
        format!("http://ann:p%40ss@{}", listener.local_addr().unwrap())
            .parse()
            .unwrap(),
    );
    let address = upstream.address;
    let (asked, question) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let mut client = BufReader::new(listener.accept().await.unwrap().0);
        let mut head = String::new();
        while client.read_line(&mut head).await.unwrap() > 2 {}
        asked.send(head).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(address).await.unwrap())
            .await
    });
    call(&Rig::with(config, |_, _| {}).await, &upstream).await;
    let head = question.await.unwrap();
    assert!(
        head.starts_with(&format!("CONNECT {address} ")) && head.contains("Basic YW5uOnBAc3M="),
        "{head}"
    );
}

#[tokio::test]
async fn a_kubeconfig_that_cannot_work_is_refused_with_the_cause() {
    let upstream = agreeable().await;
    for (user, cause) in [
        (json!({"as": "root"}), "`as` is set"),
        (json!({"client-certificate-data": "AA=="}), "together"),
        (
            json!({"client-certificate": "/absent", "client-key": "/absent"}),
            "/absent",
        ),
        (json!({"exec": {"command": "false"}}), "exit status"),
    ] {
        let mut config = kubeconfig(&upstream);
        config.auth_info = serde_json::from_value(user).unwrap();
        let error = Upstream::new(config).await.unwrap_err();
        let error = format!("{error}: {}", std::error::Error::source(&error).unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn no_source_quotes_what_a_failing_plugin_printed_as_its_credential() {
    let upstream = agreeable().await;
    for script in ["echo s3cret; exit 1", "echo 'status: s3cret'"] {
        let mut config = kubeconfig(&upstream);
        let user = json!({"exec": {"command": "sh", "args": ["-c", script]}});
        config.auth_info = serde_json::from_value(user).unwrap();
        let error = format!("{:?}", Upstream::new(config).await.unwrap_err());
        assert!(!error.contains("s3cret"), "{error}");
    }
}
