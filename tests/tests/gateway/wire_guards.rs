//! Headers, paths and upgrades, before the real API server.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;

use kubeveil_tests::{Client, PATIENCE, Tenant, json};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn dial(client: &Client) -> TcpStream {
    let address = client
        .server()
        .trim_start_matches("https://")
        .to_socket_addrs()
        .unwrap()
        .next()
        .unwrap();
    let socket = TcpStream::connect_timeout(&address, PATIENCE).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// All that comes back for `requests`, which are sent at once over HTTP/1.1.
fn exchange(client: &Client, requests: &str) -> String {
    let session = rustls::ClientConnection::new(
        Arc::new(client.tls_config()),
        "localhost".try_into().unwrap(),
    );
    let mut stream = rustls::StreamOwned::new(session.unwrap(), dial(client));
    let mut answer = Vec::new();
    stream.write_all(requests.as_bytes()).unwrap();
    stream.read_to_end(&mut answer).ok();
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn no_header_changes_who_the_host_thinks_is_calling() {
    let tenant = Tenant::create();
    let other = Tenant::create();
    let token = other.admin.service_account_token("default", "bot");
    for (index, (name, value)) in [
        (
            "connection",
            "Impersonate-User, Impersonate-Group, Authorization",
        ),
        ("authorization", &*format!("Bearer {token}")),
        ("x-remote-user", "admin"),
        ("x-remote-group", "system:masters"),
        ("x-forwarded-user", "admin"),
    ]
    .into_iter()
    .enumerate()
    {
        // Only the host's admission knows who wrote: it refuses a guard's name to all but the
        // gateway.
        let create = |path: &str, object| {
            tenant
                .admin
                .request("POST", path)
                .http1()
                .header(name, value)
                .json(&object)
                .send()
        };
        create(MAPS, json!({"metadata": {"name": format!("m{index}")}})).ok();
        tenant.stored(&format!("{MAPS}/m{index}"));
        let quota = create(
            "/api/v1/namespaces/default/resourcequotas",
            json!({"metadata": {"name": "kubeveil-quota"}}),
        );
        assert!(matches!(quota.status, 403 | 422), "{name}: {quota:?}");
    }
}

#[test]
fn an_upgrade_that_the_host_refuses_leaves_no_way_through() {
    let tenant = Tenant::create();
    let upgrade =
        "Host: a\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nContent-Length: 0\r\n\r\n";
    let next = "GET /api/v1/namespaces/kubeveil-system/secrets/kubeveil-ca HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    for first in [
        "POST /api/v1/namespaces/default/pods/absent/exec?command=sh",
        &format!("GET {MAPS}"),
    ] {
        let answer = exchange(
            &tenant.admin,
            &format!("{first} HTTP/1.1\r\n{upgrade}{next}"),
        );
        assert!(
            answer.starts_with("HTTP/1.1 ") && !answer.contains("HTTP/1.1 101"),
            "{answer}"
        );
        assert!(
            !answer.contains("tls.key"),
            "the second request went to the host as it was"
        );
    }
}

#[test]
fn a_path_cannot_leave_its_namespace() {
    let tenant = Tenant::create();
    for line in [
        "GET /api/v1/namespaces/default/../kubeveil-system/secrets",
        "GET /api/v1/namespaces/default%2F..%2Fkubeveil-system/secrets",
        "GET /api/v1/namespaces//secrets",
        "GET /api/v1/namespaces/default/pods/a/proxy/../../../../kubeveil-system/secrets",
        "CONNECT localhost:1",
    ] {
        let answer = exchange(
            &tenant.admin,
            &format!("{line} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"),
        );
        assert!(
            answer.starts_with("HTTP/1.1 4") && answer.contains("\"kind\":\"Status\""),
            "{line}: {answer}"
        );
    }
}
