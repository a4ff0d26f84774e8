//! The pods that ask have loopback addresses. No other address here is ever dialled.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, UdpSocket};

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use kubeveil_tests::{Client, PATIENCE, Tenant, Value, block_on, eventually, json};

use super::{DNS_HOST, Setting};
use crate::support::text;

/// The address of a pod.
struct Asker(Ipv4Addr);

impl Asker {
    fn in_pod(tenant: &Tenant, last_byte: u8) -> Self {
        let asker = Self(Ipv4Addr::new(127, 0, 53, last_byte));
        asker.give_to(tenant);
        asker
    }

    fn give_to(&self, tenant: &Tenant) {
        tenant.admin.kubectl("run asker -n shop --image a").ok();
        let status = json!({"status": {"podIP": self.0, "podIPs": [{"ip": self.0}]}});
        tenant
            .host
            .patch(
                &tenant.host_path("/api/v1/namespaces/shop/pods/asker/status"),
                &status,
            )
            .ok();
    }

    fn send(&self, name: &str, kind: RecordType) -> UdpSocket {
        let socket = UdpSocket::bind((self.0, 0)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
            .send_to(
                &question(name, kind),
                (DNS_HOST, Setting::shared().dns.number()),
            )
            .unwrap();
        socket
    }

    fn over_tcp(&self, name: &str) -> Message {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((self.0, 0).into()).unwrap();
        let server = (DNS_HOST, Setting::shared().dns.number()).into();
        let mut stream = block_on(socket.connect(server))
            .unwrap()
            .into_std()
            .unwrap();
        stream
            .set_nonblocking(false)
            .and(stream.set_read_timeout(Some(PATIENCE)))
            .unwrap();
        let query = question(name, RecordType::A);
        let mut length = [0; 2];
        stream
            .write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat())
            .unwrap();
        stream.read_exact(&mut length).unwrap();
        let mut answer = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut answer).unwrap();
        Message::from_vec(&answer).unwrap()
    }

    /// CoreDNS learns of objects through a watch, so this waits.
    #[track_caller]
    fn assert_answer(&self, name: &str, kind: RecordType, expected: &str) {
        eventually(name, || {
            let answer = receive(&self.send(name, kind));
            assert!(
                !answer.to_string().replace(name, "").contains("--"),
                "a host name shows in {answer}"
            );
            Some(summary(&answer))
                .filter(|found| found != expected)
                .map_or(Ok(()), Err)
        });
    }
}

fn question(name: &str, kind: RecordType) -> Vec<u8> {
    let full = if name.ends_with('.') {
        name.into()
    } else {
        format!("{name}.cluster.local.")
    };
    let mut query = Message::query();
    query
        .queries
        .push(Query::query(Name::from_ascii(full).unwrap(), kind));
    query.to_vec().unwrap()
}

fn receive(socket: &UdpSocket) -> Message {
    let mut buffer = [0; 512];
    let length = socket.recv(&mut buffer).unwrap();
    Message::from_vec(&buffer[..length]).unwrap()
}

/// The data of its records, or else its code.
fn summary(answer: &Message) -> String {
    let records: Vec<_> = answer
        .answers
        .iter()
        .map(|record| record.data.to_string().replace(".cluster.local.", ""))
        .collect();
    if records.is_empty() {
        format!("{:?}", answer.metadata.response_code)
    } else {
        records.join(", ")
    }
}

/// Returns its address.
fn service(client: &Client, namespace: &str, name: &str, mut spec: Value) -> String {
    spec["ports"] = json!([{"name": "pg", "port": 5432}]);
    let made = client.post(
        &format!("/api/v1/namespaces/{namespace}/services"),
        &json!({"metadata": {"name": name}, "spec": spec}),
    );
    text(&made.ok()["spec"]["clusterIP"]).into()
}

fn headless(tenant: &Tenant, name: &str, network: &str, members: usize) {
    service(&tenant.admin, "shop", name, json!({"clusterIP": "None"}));
    let member = |index| json!({"addresses": [format!("{network}.{index}")], "hostname": format!("{name}-{index}")});
    let slice = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": [{"name": "pg", "port": 5432}],
        "endpoints": (1..=members).map(member).collect::<Vec<_>>(),
    });
    tenant
        .host
        .post(
            &tenant.host_path("/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices"),
            &slice,
        )
        .ok();
}

fn reverse(address: &str) -> String {
    Name::from(address.parse::<Ipv4Addr>().unwrap()).to_ascii()
}

#[test]
fn each_tenant_resolves_its_own_names_in_every_form_and_no_others() {
    use RecordType::{A, AAAA, AXFR, PTR, SRV};
    let setting = Setting::shared();
    let tenant = setting.tenant(json!({"allow": {"serviceTypes": ["ExternalName"]}}));
    let other = setting.tenant(json!({}));
    let asker = Asker::in_pod(&tenant, 1);
    let other_asker = Asker::in_pod(&other, 2);
    let [db, other_db] = [&tenant, &other].map(|one| service(&one.admin, "shop", "db", json!({})));
    let [shared, private] =
        ["shared", "private"].map(|name| service(&tenant.host, "default", name, json!({})));
    headless(&tenant, "mq", "192.0.2", 1);
    let theirs = format!("db.{}.svc", other.host_namespace("shop"));
    for (name, target) in [
        ("alias", "db.shop.svc.cluster.local"),
        ("outside", "www.example.com"),
        ("loop", "loop.shop.svc.cluster.local"),
        ("peek", "private.default.svc.cluster.local"),
    ] {
        service(
            &tenant.admin,
            "shop",
            name,
            json!({"type": "ExternalName", "externalName": target}),
        );
    }

    other_asker.assert_answer("db.shop.svc", A, &other_db);
    for (name, kind, expected) in [
        ("Db.Shop.svc", A, &*db),
        ("db.shop.svc", AAAA, "NoError"),
        ("_pg._tcp.db.shop.svc", SRV, "0 100 5432 db.shop.svc"),
        (&reverse(&db), PTR, "db.shop.svc"),
        ("mq-1.mq.shop.svc", A, "192.0.2.1"),
        ("_pg._tcp.mq.shop.svc", SRV, "0 100 5432 mq-1.mq.shop.svc"),
        (&reverse("192.0.2.1"), PTR, "mq-1.mq.shop.svc"),
        ("192-0-2-7.shop.pod", A, "192.0.2.7"),
        ("alias.shop.svc", A, &format!("db.shop.svc, {db}")),
        ("outside.shop.svc", A, "www.example.com., 192.0.2.80"),
        ("www.example.com.", A, "192.0.2.80"),
        ("kubernetes.default.svc", A, &setting.service_ip),
        (&reverse(&setting.service_ip), PTR, "kubernetes.default.svc"),
        ("shared.default.svc", A, &shared),
        ("peek.shop.svc", A, "private.default.svc"),
        ("loop.shop.svc", A, "ServFail"),
        ("private.default.svc", A, "NXDomain"),
        (&reverse(&private), PTR, "NXDomain"),
        (&theirs, A, "NXDomain"),
        (&reverse(&other_db), PTR, "NXDomain"),
        ("cluster.local.", AXFR, "Refused"),
    ] {
        asker.assert_answer(name, kind, expected);
    }
}

#[test]
fn a_large_answer_is_cut_over_udp_and_whole_over_tcp() {
    let tenant = Setting::shared().tenant(json!({}));
    let asker = Asker::in_pod(&tenant, 3);
    headless(&tenant, "many", "198.51.100", 200);
    eventually("all records", || {
        Some(asker.over_tcp("many.shop.svc").answers.len())
            .filter(|&count| count != 200)
            .map_or(Ok(()), Err)
    });
    let cut = receive(&asker.send("many.shop.svc", RecordType::A));
    assert!(cut.metadata.truncation && !cut.answers.is_empty());
}

#[test]
fn a_stranger_is_refused_and_a_pod_that_has_just_started_is_waited_for() {
    let tenant = Setting::shared().tenant(json!({}));
    let asker = Asker(Ipv4Addr::new(127, 0, 53, 4));
    let name = "www.example.com.";
    let ask = || asker.send(name, RecordType::A);
    assert_eq!(summary(&receive(&ask())), "Refused");

    // On a busy machine, the pod may come too late for the first of these.
    let answers: Vec<_> = std::thread::scope(|scope| {
        let start = scope.spawn(|| asker.give_to(&tenant));
        let mut sent = vec![ask()];
        while !start.is_finished() {
            sent.push(ask());
            std::thread::sleep(std::time::Duration::from_millis(250));
        }
        sent.iter()
            .map(|socket| summary(&receive(socket)))
            .skip_while(|answer| answer == "Refused")
            .collect()
    });
    assert!(
        !answers.is_empty() && answers.iter().all(|answer| answer == "192.0.2.80"),
        "{answers:?}"
    );

    let status = tenant.host_path("/api/v1/namespaces/shop/pods/asker/status");
    tenant
        .host
        .patch(&status, &json!({"status": {"phase": "Succeeded"}}))
        .ok();
    asker.assert_answer(name, RecordType::A, "Refused");
}
