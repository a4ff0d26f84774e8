use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
};

use kubeveil_tests::{Client, Gateway, Tenant, eventually, json, wait_until};
use rustls::{ClientConnection, StreamOwned};

use crate::support::{PROTOBUF, configmaps};

type Connection = StreamOwned<ClientConnection, TcpStream>;

/// Sends the head of an HTTP/1.1 request, and then neither writes nor reads.
fn begin(client: &Client, line: &str, headers: &str) -> Connection {
    let session = ClientConnection::new(
        Arc::new(client.tls_config()),
        "127.0.0.1".try_into().unwrap(),
    )
    .unwrap();
    let socket = TcpStream::connect(client.server().trim_start_matches("https://")).unwrap();
    socket
        .set_read_timeout(Some(kubeveil_tests::PATIENCE))
        .unwrap();
    let mut connection = StreamOwned::new(session, socket);
    write!(
        connection,
        "{line} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n"
    )
    .unwrap();
    connection
}

fn status(connection: &mut Connection) -> String {
    let mut start = [0; 12];
    connection.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

fn large_map(name: &str) -> kubeveil_tests::Value {
    json!({"metadata": {"name": name}, "data": {"text": "x".repeat(900_000)}})
}

#[test]
fn what_one_tenant_holds_is_refused_to_it_alone() {
    let limits = "limits: {tenant: {memoryBytes: 20000000, connections: 30}}\n";
    let gateway = Gateway::replica().config(limits).start();
    let [tenant, neighbour] = [(); 2].map(|()| Tenant::on(&gateway, json!({})));
    held_uploads(&tenant, &neighbour);
    connections(&tenant, &neighbour);
    unread_protobuf_lists(&tenant, &neighbour);
    a_huge_role_is_refused_unparsed(&tenant);
}

fn held_uploads(tenant: &Tenant, neighbour: &Tenant) {
    let maps = configmaps("default");
    let upload = |tenant: &Tenant| {
        tenant
            .admin
            .request("POST", &format!("{maps}?dryRun=All"))
            .json(&large_map("a"))
            .try_send()
            .map(|answer| answer.status)
    };
    let announcement = "content-type: application/json\r\ncontent-length: 3300000\r\n";
    let mut held = Vec::new();
    wait_until("the budget to be used up", || {
        held.push(begin(&tenant.admin, &format!("POST {maps}"), announcement));
        upload(tenant).is_ok_and(|status| status == 429)
    });
    assert_eq!(upload(neighbour).unwrap(), 201);
    drop(held);
    wait_until("the budget to be free", || {
        upload(tenant).is_ok_and(|status| status == 201)
    });
}

fn connections(tenant: &Tenant, neighbour: &Tenant) {
    let mut open = Vec::new();
    let refusal = (0..31).find_map(|_| {
        let mut connection = begin(&tenant.admin, "GET /version", "");
        let answer = status(&mut connection);
        open.push(connection);
        (answer != "200").then_some(answer)
    });
    assert_eq!(refusal.as_deref(), Some("429"));
    neighbour.admin.get("/version").ok();
    drop(open);
    eventually("a free connection", || {
        tenant.admin.get("/version").result()
    });
}

fn unread_protobuf_lists(tenant: &Tenant, neighbour: &Tenant) {
    let maps = configmaps("default");
    for owner in [tenant, neighbour] {
        (0..7).for_each(|index| {
            drop(
                owner
                    .admin
                    .post(&maps, &large_map(&format!("m{index}")))
                    .ok(),
            )
        });
    }
    let _unread = Vec::from_iter((0..8).map(|_| {
        let mut list = begin(
            &tenant.admin,
            &format!("GET {maps}"),
            &format!("accept: {PROTOBUF}\r\n"),
        );
        let answer = status(&mut list);
        assert!(["200", "429"].contains(&&*answer), "{answer}");
        list
    }));
    let list = neighbour
        .admin
        .request("GET", &maps)
        .header("accept", PROTOBUF)
        .send();
    assert!(
        list.status == 200 && list.body.len() > 6_300_000,
        "{}",
        list.status
    );
}

fn a_huge_role_is_refused_unparsed(tenant: &Tenant) {
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": vec!["get"; 100_000]});
    let role = json!({"metadata": {"name": "huge"}, "rules": [rule]});
    wait_until("the lists to be given up", || {
        tenant
            .admin
            .post("/apis/rbac.authorization.k8s.io/v1/clusterroles", &role)
            .status
            == 413
    });
}

#[test]
fn a_yaml_list_may_be_larger_than_the_budget() {
    let gateway = Gateway::replica()
        .config("limits: {tenant: {memoryBytes: 12000000}}\n")
        .start();
    let tenant = Tenant::on(&gateway, json!({}));
    let maps = configmaps("default");
    (0..15).for_each(|index| {
        drop(
            tenant
                .admin
                .post(&maps, &large_map(&format!("m{index}")))
                .ok(),
        )
    });
    let yaml = tenant
        .admin
        .request("GET", &maps)
        .header("accept", "application/yaml")
        .send()
        .text();
    let list: kubeveil_tests::Value = serde_saphyr::from_str(&yaml).unwrap();
    assert!(list["items"] == tenant.admin.get(&maps).ok()["items"]);
}
