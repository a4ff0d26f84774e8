//! Renewal, rotation and the operator's own certificates, on a running gateway.

use std::{
    fs,
    path::Path,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kubeveil_certs::{CertificateAuthority, CertificateInfo, ClientIdentity, write_private};
use kubeveil_tests::{Client, Gateway, Host, Login, Tenant, eventually, folder, json, wait_until};

const DAY: Duration = Duration::from_secs(24 * 3600);
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// These tests change what all gateways of a host share, so they have a host of their own and take
/// turns.
fn own_host() -> MutexGuard<'static, Host> {
    static HOST: LazyLock<Mutex<Host>> = LazyLock::new(|| Mutex::new(Host::start()));
    HOST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The certificate that a new connection is shown, once `client` has verified it for `name`.
fn served(client: &Client, name: &'static str) -> std::io::Result<CertificateInfo> {
    let mut socket = std::net::TcpStream::connect(client.server().trim_start_matches("https://"))?;
    socket.set_read_timeout(Some(kubeveil_tests::PATIENCE))?;
    let mut tls =
        rustls::ClientConnection::new(client.tls_config().into(), name.try_into().unwrap())
            .unwrap();
    tls.complete_io(&mut socket)?;
    Ok(CertificateInfo::from_der(&tls.peer_certificates().unwrap()[0]).unwrap())
}

fn fresh_admin(tenant: &Tenant) -> Client {
    Client::from_kubeconfig(
        &tenant
            .gateway()
            .kubeveil(&format!("kubeconfig {}", tenant.name))
            .ok(),
    )
}

fn works(client: &Client) -> bool {
    client
        .request("GET", MAPS)
        .try_send()
        .is_ok_and(|response| response.status == 200)
}

fn write_pair(folder: &Path, certificate: String, key: String) {
    write_private(folder.join("tls.crt"), certificate).unwrap();
    write_private(folder.join("tls.key"), key).unwrap();
}

#[test]
fn the_serving_certificate_is_renewed_under_an_open_watch() {
    let host = own_host();
    let gateway = Gateway::builder(&host)
        .init()
        .arg("--tls-lifetime=10s")
        .arg("--tls-san=A.test., *.b.test")
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    let mut watch = tenant.admin.watch(&format!("{MAPS}?watch=1"));
    let first = served(&tenant.admin, "a.test").unwrap();
    wait_until("a new certificate", || {
        served(&tenant.admin, "x.b.test").unwrap().serial != first.serial
    });
    tenant.admin.kubectl("create configmap later").ok();
    watch.until("ADDED default/later");
    assert!(served(&tenant.admin, "c.test").is_err());
    assert!(
        gateway
            .kubeveil("certs status")
            .ok()
            .contains("*.b.test,a.test,localhost,127.0.0.1,::1")
    );
}

#[test]
fn the_public_url_is_certified_and_handed_out() {
    let host = own_host();
    let gateway = Gateway::builder(&host)
        .init()
        .arg("--public-url=https://gateway.test")
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    assert_eq!(fresh_admin(&tenant).server(), "https://gateway.test");
    served(&tenant.admin, "gateway.test").unwrap();
    let uncovered = gateway.kubeveil(&format!(
        "kubeconfig {} --server https://other.test",
        tenant.name
    ));
    assert!(uncovered.stderr.contains("--tls-san other.test"));
}

#[test]
fn a_rotation_locks_nobody_out_until_it_is_finished() {
    let host = own_host();
    let gateway = Gateway::builder(&host).init().start();
    let replica = Gateway::builder(&host).start();
    let tenant = Tenant::on(&gateway, json!({}));
    let on_both =
        |client: &Client| [gateway.url(), replica.url()].map(|url| works(&client.at(&url)));
    gateway
        .kubeveil("certs rotate-ca finish")
        .fails("no rotation");

    gateway.kubeveil("certs rotate-ca start").ok();
    gateway.kubeveil("certs rotate-ca start").fails("under way");
    assert!(
        gateway
            .kubeveil("certs status")
            .ok()
            .contains("previous CA")
    );
    let old = &tenant.admin;
    let new = fresh_admin(&tenant);
    wait_until("the new CA to be trusted", || on_both(&new) == [true; 2]);
    assert_eq!(on_both(old), [true; 2]);

    gateway.kubeveil("certs rotate-ca finish").ok();
    let old_login = new.with_login(old.login().clone());
    wait_until("the old CA to be dropped", || {
        on_both(&old_login) == [false; 2]
    });
    assert_eq!(on_both(&new), [true; 2]);
    assert_eq!(on_both(&fresh_admin(&tenant)), [true; 2]);
}

#[test]
fn the_operators_serving_certificate_is_followed_and_a_broken_one_ignored() {
    let host = own_host();
    let files = folder("tls");
    let issuer = CertificateAuthority::generate("corporate").unwrap();
    let renew = || {
        let credential = issuer.issue_serving(&[], DAY).unwrap();
        write_pair(&files, credential.certificate_pem(), credential.key_pem());
        credential.info().clone()
    };
    let first = renew();
    fs::write(files.join("ca.crt"), issuer.certificate_pem()).unwrap();
    let gateway = Gateway::builder(&host)
        .init()
        .env("KUBEVEIL_TLS_DIR", &files)
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    assert_eq!(served(&tenant.admin, "localhost").unwrap(), first);

    fs::write(files.join("tls.key"), issuer.key_pem()).unwrap();
    wait_until("the complaint", || {
        gateway.log().contains("does not belong")
    });
    assert!(works(&tenant.admin));
    let second = renew();
    wait_until("the new certificate", || {
        served(&tenant.admin, "localhost").unwrap() == second
    });

    let outsider = issuer
        .issue_client(&ClientIdentity::new("admin", ["kubeveil:admins"]), DAY)
        .unwrap();
    assert!(!works(&tenant.admin.with_login(Login::Certificate {
        chain: outsider.certificate_pem(),
        key: outsider.key_pem()
    })));
}

#[test]
fn a_new_ca_in_the_operators_folder_starts_a_rotation() {
    let host = own_host();
    let files = folder("ca");
    let bring = |name: &str| {
        let ca = CertificateAuthority::generate(name).unwrap();
        write_pair(&files, ca.certificate_pem(), ca.key_pem());
    };
    bring("first");
    let gateway = Gateway::builder(&host)
        .init()
        .arg("--ca-dir")
        .arg(&files)
        .start();
    let tenant = Tenant::on(&gateway, json!({}));

    bring("second");
    eventually("the second CA to sign", || {
        let status = gateway.kubeveil("certs status").ok();
        status
            .lines()
            .any(|row| row.starts_with("signing CA") && row.ends_with("CN=second"))
            .then_some(())
            .ok_or(status)
    });
    let new = fresh_admin(&tenant);
    assert!(works(&tenant.admin) && works(&new));
    gateway.kubeveil("certs rotate-ca finish").ok();
    wait_until("the second CA to serve", || {
        served(&new, "localhost").unwrap().issuer == "CN=second"
    });

    let other = folder("ca");
    let third = CertificateAuthority::generate("third").unwrap();
    write_pair(&other, third.certificate_pem(), third.key_pem());
    gateway
        .kubeveil(&format!("init --ca-dir {}", other.display()))
        .fails("rotate-ca start");
}

#[test]
fn a_retired_ca_in_the_operators_folder_stays_retired() {
    let host = own_host();
    let files = folder("ca");
    let ca = CertificateAuthority::generate("leaked").unwrap();
    write_pair(&files, ca.certificate_pem(), ca.key_pem());
    let gateway = Gateway::builder(&host)
        .init()
        .arg("--ca-dir")
        .arg(&files)
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    for step in ["finish", "start", "finish"] {
        gateway.kubeveil(&format!("certs rotate-ca {step}")).ok();
    }
    let stays_retired = || {
        wait_until("the complaint", || {
            gateway.log().contains("CN=leaked was retired")
        });
        assert!(!gateway.kubeveil("certs status").ok().contains("CN=leaked"));
        let new = fresh_admin(&tenant);
        wait_until("the new CA to serve", || works(&new));
        assert!(!works(&new.with_login(tenant.admin.login().clone())));
    };
    stays_retired();
    gateway.restart();
    stays_retired();
    gateway
        .kubeveil(&format!(
            "certs rotate-ca start --ca-dir {}",
            files.display()
        ))
        .fails("was retired");
}

#[test]
fn a_serving_certificate_near_its_end_is_warned_of_once() {
    let host = own_host();
    let files = folder("tls");
    let issuer = CertificateAuthority::generate("corporate").unwrap();
    let renew = |lifetime| {
        let credential = issuer.issue_serving(&[], lifetime).unwrap();
        write_pair(&files, credential.certificate_pem(), credential.key_pem());
    };
    renew(DAY);
    let gateway = Gateway::builder(&host)
        .init()
        .env("KUBEVEIL_TLS_DIR", &files)
        .start();
    // Certificates are backdated, so this one is in the last quarter of its life.
    renew(Duration::from_secs(90));
    wait_until("the warning", || {
        gateway
            .log()
            .contains("the serving certificate expires soon")
    });
    fs::remove_file(files.join("tls.key")).unwrap();
    wait_until("a later check", || gateway.log().contains("cannot read"));
    renew(DAY);
    wait_until("the renewal", || {
        gateway.log().matches("serving a new certificate").count() == 3
    });
    assert_eq!(gateway.log().matches("expires soon").count(), 1);
}

#[test]
fn a_service_account_is_not_taken_for_a_user_that_can_be_revoked() {
    let tenant = Tenant::create();
    let run = |command| {
        tenant.gateway().kubeveil(&format!(
            "{command} {} --user system:serviceaccount:ci:bot",
            tenant.name
        ))
    };
    run("revoke").fails("delete the service account");
    run("kubeconfig").fails("kubectl create token");
}

/// Go's parser is the judge of how several groups are written.
#[test]
fn the_api_server_reads_every_group_of_a_client_certificate() {
    let host = Host::shared();
    let credential = host
        .control_plane()
        .pki()
        .ca()
        .issue_client(&ClientIdentity::new("zoë", ["b", "a", "c, O=d"]), DAY)
        .unwrap();
    let client = host.admin.with_login(Login::Certificate {
        chain: credential.certificate_pem(),
        key: credential.key_pem(),
    });
    let user = client.kubectl("auth whoami -o json").json()["status"]["userInfo"].take();
    assert_eq!(
        (&user["username"], &user["groups"]),
        (
            &json!("zoë"),
            &json!(["b", "a", "c, O=d", "system:authenticated"])
        )
    );
}
