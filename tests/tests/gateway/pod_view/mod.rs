//! Tenants' pods in the virtual cluster, as far as that can be tested with no kubelet.

mod dns;
mod hosts_container;
mod managed_fields;
mod webhook;

use std::fs;
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::LazyLock;

use kubeveil_control_plane::Port;
use kubeveil_tests::{
    Gateway, GatewayBuilder, Host, Process, Tenant, Value, eventually, folder, json, tools,
};

/// A `Port` holds its number for UDP on 127.0.0.1.
const DNS_HOST: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// A host of its own, since the webhook concerns every tenant there. The cluster's DNS is a real
/// CoreDNS.
struct Setting {
    gateway: Gateway,
    dns: Port,
    service_ip: String,
    _cluster_dns: Process,
}

impl Setting {
    fn shared() -> &'static Self {
        static SHARED: LazyLock<Setting> = LazyLock::new(|| Setting::start(|gateway| gateway));
        &SHARED
    }

    fn start(adjust: impl FnOnce(GatewayBuilder) -> GatewayBuilder) -> Self {
        let host = Host::start();
        host.admin.create_namespace("kubeveil-system");
        let service = json!({"metadata": {"name": "kubeveil-pods"}, "spec": {"ports": [{"name": "https", "port": 443}]}});
        let made = host
            .admin
            .post("/api/v1/namespaces/kubeveil-system/services", &service)
            .ok();
        let service_ip = made["spec"]["clusterIP"].as_str().unwrap().to_owned();
        let [dns, upstream] = [(); 2].map(|()| Port::reserve().unwrap());
        let corefile = folder("coredns").join("Corefile");
        let port = upstream.number();
        let kubeconfig = host.admin.kubeconfig();
        let settings = include_str!("Corefile").replace("PORT", &port.to_string());
        fs::write(
            &corefile,
            settings.replace("KUBECONFIG", kubeconfig.to_str().unwrap()),
        )
        .unwrap();
        let cluster_dns = Process::spawn(Command::new(tools::coredns()).arg("-conf").arg(corefile));

        let gateway = Gateway::builder(&host).init().with_own_webhook_url();
        let gateway = (gateway.config("dns: {sharedServices: [default/shared]}\n"))
            .arg("--pod-service=kubeveil-system/kubeveil-pods")
            .arg("--hosts-image=kubeveil:test")
            .arg(format!("--dns-listen={DNS_HOST}:{}", dns.number()))
            .arg(format!("--cluster-dns={DNS_HOST}:{port}"));
        Self {
            gateway: adjust(gateway).start(),
            dns,
            service_ip,
            _cluster_dns: cluster_dns,
        }
    }

    /// A tenant with the namespace `shop`, whose pods the host sends to the webhook.
    fn tenant(&self, spec: Value) -> Tenant<'_> {
        let tenant = Tenant::on(&self.gateway, spec);
        tenant.admin.create_namespace("shop");
        eventually("the webhook to be called", || {
            let tried = tenant
                .admin
                .kubectl("run probe -n shop --image a --dry-run=server -o yaml");
            let is_seen =
                format!("{tried:?}").contains("gateway-ca") || tried.stderr.contains("PodSecurity");
            is_seen.then_some(()).ok_or(tried)
        });
        tenant
    }
}

#[test]
fn the_service_kubernetes_has_the_address_that_pods_are_given() {
    let setting = Setting::shared();
    let tenant = Tenant::on(&setting.gateway, json!({}));
    let service = tenant
        .admin
        .get("/api/v1/namespaces/default/services/kubernetes")
        .ok();
    assert_eq!(service["spec"]["clusterIP"], setting.service_ip);
}
