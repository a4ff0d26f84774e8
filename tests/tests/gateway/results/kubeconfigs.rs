//! The commands reach the host with any kubeconfig and environment that kubectl does.

use std::{
    fs,
    path::{Path, PathBuf},
};

use kubeveil_tests::{Gateway, Output, Tenant, Value, eventually, folder, json, run, tools};

/// A kubeconfig for the shared host, in a folder of its own.
fn kubeconfig(files: PathBuf, server: &str, user: Value) -> PathBuf {
    fs::write(files.join("ca.crt"), Gateway::shared().host().admin.ca()).unwrap();
    let cluster = json!({"server": server, "certificate-authority": "ca.crt", "tls-server-name": "localhost"});
    let content = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": user}],
    });
    fs::write(files.join("kubeconfig"), content.to_string()).unwrap();
    files.join("kubeconfig")
}

/// The token of a new admin of the shared host.
fn admin_token(account: &str) -> String {
    let host = &Gateway::shared().host().admin;
    let token = host.service_account_token("default", account);
    let binding =
        format!("{account} --clusterrole cluster-admin --serviceaccount default:{account}");
    host.kubectl(&format!("create clusterrolebinding {binding}"))
        .ok();
    eventually("the binding", || {
        host.with_token(&token).get("/api/v1/nodes").result()
    });
    token
}

fn list_tenants(kubeconfig: &Path, variables: &[(&str, &str)]) -> Output {
    let mut command = tools::under_test("kubeveil");
    run(command
        .env("KUBECONFIG", kubeconfig)
        .envs(variables.iter().copied())
        .args(["tenant", "list"]))
}

#[test]
fn a_proxy_is_passed_by_for_a_host_in_no_proxy() {
    // That address is loopback to the kernel, and not to the rule that loopback needs no proxy.
    let server = Gateway::shared()
        .host()
        .admin
        .server()
        .replace("127.0.0.1", "0.0.0.0");
    let file = kubeconfig(
        folder("proxied"),
        &server,
        json!({"token": admin_token("proxied")}),
    );
    let dead_proxy = ("HTTPS_PROXY", "http://127.0.0.1:1");
    list_tenants(&file, &[dead_proxy, ("NO_PROXY", "example.com,0.0.0.0")]).ok();
    list_tenants(&file, &[dead_proxy, ("NO_PROXY", "127.0.0.1")]).fails("through the proxy");
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let files = folder("token-file");
    let server = Gateway::shared().host().admin.server();
    fs::write(files.join("token"), admin_token("filed") + "\r\n").unwrap();
    let file = kubeconfig(files, server, json!({"tokenFile": "token"}));
    list_tenants(&file, &[]).ok();
    let gateway = Gateway::replica().env("KUBEVEIL_KUBECONFIG", file).start();
    Tenant::on(&gateway, json!({}))
        .admin
        .kubectl("get configmaps")
        .ok();
}

#[test]
fn a_plugins_token_is_renewed_when_the_host_refuses_it() {
    let files = folder("plugin");
    let host = &Gateway::shared().host().admin;
    let credential = files.join("credential");
    let issue = |account| {
        let status =
            json!({"token": admin_token(account), "expirationTimestamp": "2999-01-01T00:00:00Z"});
        let issued = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        fs::write(&credential, issued.to_string()).unwrap();
    };
    issue("revoked");
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [credential], "interactiveMode": "Never"});
    let file = kubeconfig(files.clone(), host.server(), json!({"exec": plugin}));
    let gateway = Gateway::replica().env("KUBEVEIL_KUBECONFIG", file).start();
    let tenant = Tenant::on(&gateway, json!({}));

    let first = host.with_token(&host.service_account_token("default", "revoked"));
    first.get("/version").ok();
    issue("renewed");
    host.kubectl("delete serviceaccount revoked").ok();
    kubeveil_tests::wait_until("the host to forget the account", || {
        first.get("/version").status == 401
    });
    eventually("the proxy to renew its token", || {
        tenant
            .admin
            .get("/api/v1/namespaces/default/secrets")
            .result()
    });
    // An attempt that is refused halfway has made its namespace, so each takes a new name.
    let attempt = std::cell::Cell::new(0);
    eventually("the gateway's own client to", || {
        attempt.set(attempt.get() + 1);
        tenant
            .admin
            .kubectl(&format!("create namespace shop-{}", attempt.get()))
            .result()
    });
}

#[test]
fn a_client_certificate_of_version_1_is_named() {
    let files = folder("version-1");
    fs::write(files.join("tls.crt"), include_str!("version-1.crt")).unwrap();
    let user = json!({"client-certificate": "tls.crt", "client-key": "tls.key"});
    list_tenants(
        &kubeconfig(files, Gateway::shared().host().admin.server(), user),
        &[],
    )
    .fails("X.509 version 1");
}
