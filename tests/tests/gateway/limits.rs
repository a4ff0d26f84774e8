//! A gateway at its limits, and at the end of its own credentials.

use std::fs;
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use kubeveil_tests::{Gateway, Host, Tenant, eventually, folder, json, run, wait_until};

#[test]
fn one_tenants_limits_leave_another_alone() {
    let limits = "limits: {tenant: {watches: 3}, unsharedWatches: 1}\n";
    let gateway = Gateway::replica()
        .config(limits)
        .arg("--tenant-qps=5")
        .start();
    let [tenant, other] = [(); 2].map(|()| Tenant::on(&gateway, json!({})));
    let plain = "/api/v1/secrets?watch=1";
    let selective = "/api/v1/secrets?watch=1&labelSelector=!x";

    let _unshared = tenant.admin.request("GET", selective).watch();
    assert!(tenant.admin.get(selective).fails(429).contains("selector"));
    let spelled = |n| {
        tenant
            .admin
            .request("GET", plain)
            .header("accept", &format!("application/json;x=as={n}"))
    };
    let _shared = [1, 2].map(|n| spelled(n).watch());
    assert!(
        tenant
            .admin
            .get(plain)
            .fails(429)
            .contains("3 open watches")
    );

    let refusal = (0..1000)
        .map(|_| tenant.admin.get("/metrics"))
        .find(|response| response.status == 429)
        .unwrap();
    assert_eq!(refusal.header("retry-after"), "1");
    drop(other.admin.request("GET", selective).watch());
}

#[test]
fn running_out_of_file_descriptors_does_not_end_the_listener() {
    let gateway = Gateway::replica().start();
    let tenant = Tenant::on(&gateway, json!({}));
    run(Command::new("prlimit").args(["--nofile=100", "--pid", &gateway.id().to_string()])).ok();
    let address = gateway.url().replace("https://", "");
    let crowd: Vec<_> = (0..110)
        .map(|_| TcpStream::connect(&address).unwrap())
        .collect();
    wait_until("the descriptors to run out", || {
        gateway.log().contains("cannot accept")
    });
    drop(crowd);
    eventually("the gateway to serve again", || {
        tenant.admin.kubectl("get configmaps").result()
    });
}

#[test]
fn the_gateways_own_certificate_files_are_followed() {
    const LIFETIME: Duration = Duration::from_secs(30);
    let cluster = Host::shared().control_plane();
    let files = folder("own-certificate");
    let renew = |lifetime| {
        let credential = cluster.pki().issue_admin(lifetime).unwrap();
        fs::write(files.join("tls.key"), credential.key_pem()).unwrap();
        fs::write(files.join("tls.crt"), credential.certificate_pem()).unwrap();
    };
    fs::write(files.join("ca.crt"), cluster.pki().ca().certificate_pem()).unwrap();
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": cluster.url(), "certificate-authority": "ca.crt"}}],
        "users": [{"name": "a", "user": {"client-certificate": "tls.crt", "client-key": "tls.key"}}],
    });
    fs::write(files.join("kubeconfig"), kubeconfig.to_string()).unwrap();

    let builder = Gateway::replica().env("KUBEVEIL_KUBECONFIG", files.join("kubeconfig"));
    renew(LIFETIME);
    let expiry = Instant::now() + LIFETIME;
    let gateway = builder.start();
    renew(Duration::from_secs(3600));
    std::thread::sleep(expiry.saturating_duration_since(Instant::now()) + Duration::from_secs(1));
    Tenant::on(&gateway, json!({}))
        .admin
        .kubectl("create namespace shop")
        .ok();
}
