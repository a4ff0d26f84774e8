//! The command line of each part.

use std::{ffi::OsString, path::Path};

use crate::{Error, Pki, Port, Program, child::Launch};

#[derive(Debug)]
pub(crate) struct Ports {
    pub(crate) api: Port,
    pub(crate) etcd: Port,
    pub(crate) etcd_peer: Port,
}

impl Ports {
    pub(crate) fn reserve(api: Option<u16>) -> Result<Self, Error> {
        let api = api.map_or_else(Port::reserve, Port::exactly)?;
        Ok(Self {
            api,
            etcd: Port::reserve()?,
            etcd_peer: Port::reserve()?,
        })
    }
}

pub(crate) const KUBECONFIG: &str = "admin.kubeconfig";
pub(crate) const CONTROLLERS_KUBECONFIG: &str = "pki/controller-manager.kubeconfig";

pub(crate) fn launch(
    program: Program,
    path: &Path,
    data: &Path,
    ports: &Ports,
    extra: &[&str],
) -> Launch {
    let args = command_line(program, data, ports, extra);
    let log = data.join(format!("logs/{program}.log"));
    Launch {
        program,
        path: path.to_owned(),
        args,
        log,
    }
}

/// The default flags that `extra` does not name, then `extra`.
fn command_line(program: Program, data: &Path, ports: &Ports, extra: &[&str]) -> Vec<OsString> {
    let is_replaced = |name: &str| {
        extra
            .iter()
            .any(|flag| flag.trim_start_matches('-').split('=').next() == Some(name))
    };

    let values = values(program, ports)
        .into_iter()
        .map(|(name, value)| (name, OsString::from(value)));
    let files = files(program)
        .iter()
        .map(|&(name, file)| (name, data.join(file).into_os_string()));

    let mut flags = Vec::new();
    for (name, value) in values.chain(files) {
        if !is_replaced(name) {
            let mut flag = OsString::from(format!("--{name}="));
            flag.push(value);
            flags.push(flag);
        }
    }
    flags.extend(extra.iter().map(OsString::from));
    flags
}

/// The default flags whose value is not a path.
fn values(program: Program, ports: &Ports) -> Vec<(&'static str, String)> {
    let url = |port: &Port| format!("https://127.0.0.1:{}", port.number());
    let etcd = url(&ports.etcd);
    let peer = url(&ports.etcd_peer);
    let api_port = ports.api.number().to_string();
    let cluster = format!("default={peer}");
    let values: &[(&str, &str)] = match program {
        Program::Etcd => &[
            ("listen-client-urls", &etcd),
            ("advertise-client-urls", &etcd),
            ("listen-peer-urls", &peer),
            ("initial-advertise-peer-urls", &peer),
            ("initial-cluster", &cluster),
            ("client-cert-auth", "true"),
            ("peer-client-cert-auth", "true"),
            ("enable-grpc-gateway", "false"),
            // The default keeps 100,000 writes in memory.
            ("snapshot-count", "10000"),
        ],
        Program::ApiServer => &[
            ("etcd-servers", &etcd),
            ("bind-address", "127.0.0.1"),
            ("secure-port", &api_port),
            // An Endpoints object may not hold a loopback address, so the Service `kubernetes` gets
            // none.
            ("advertise-address", "127.0.0.1"),
            ("endpoint-reconciler-type", "none"),
            ("service-cluster-ip-range", "10.96.0.0/16"),
            (
                "service-account-issuer",
                "https://kubernetes.default.svc.cluster.local",
            ),
            ("authorization-mode", "RBAC"),
            ("allow-privileged", "true"),
            ("profiling", "false"),
            ("requestheader-allowed-names", Pki::FRONT_PROXY_USER),
            ("requestheader-username-headers", "X-Remote-User"),
            ("requestheader-group-headers", "X-Remote-Group"),
            ("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
        ],
        Program::ControllerManager | Program::Scheduler => &[
            ("leader-elect", "false"),
            ("secure-port", "0"),
            ("kube-api-qps", "200"),
            ("kube-api-burst", "400"),
        ],
        Program::Kubectl | Program::Helm => &[],
    };

    values
        .iter()
        .map(|&(name, value)| (name, value.to_owned()))
        .collect()
}

/// Flags whose value is a path inside the data folder.
fn files(program: Program) -> &'static [(&'static str, &'static str)] {
    match program {
        Program::Etcd => &[
            ("data-dir", "etcd"),
            ("cert-file", "pki/etcd.crt"),
            ("key-file", "pki/etcd.key"),
            ("trusted-ca-file", "pki/etcd-ca.crt"),
            ("peer-cert-file", "pki/etcd.crt"),
            ("peer-key-file", "pki/etcd.key"),
            ("peer-trusted-ca-file", "pki/etcd-ca.crt"),
        ],
        Program::ApiServer => &[
            ("etcd-cafile", "pki/etcd-ca.crt"),
            ("etcd-certfile", "pki/apiserver-etcd-client.crt"),
            ("etcd-keyfile", "pki/apiserver-etcd-client.key"),
            ("tls-cert-file", "pki/apiserver.crt"),
            ("tls-private-key-file", "pki/apiserver.key"),
            ("client-ca-file", "pki/trusted.crt"),
            ("service-account-key-file", "pki/sa.pub"),
            ("service-account-signing-key-file", "pki/sa.key"),
            (
                "kubelet-client-certificate",
                "pki/apiserver-kubelet-client.crt",
            ),
            ("kubelet-client-key", "pki/apiserver-kubelet-client.key"),
            ("requestheader-client-ca-file", "pki/front-proxy-ca.crt"),
            ("proxy-client-cert-file", "pki/front-proxy-client.crt"),
            ("proxy-client-key-file", "pki/front-proxy-client.key"),
        ],
        Program::ControllerManager => &[
            ("kubeconfig", CONTROLLERS_KUBECONFIG),
            ("service-account-private-key-file", "pki/sa.key"),
            ("root-ca-file", "pki/root.crt"),
            ("cluster-signing-cert-file", "pki/signer.crt"),
            ("cluster-signing-key-file", "pki/signer.key"),
            // It makes this folder, by default under /usr.
            ("flex-volume-plugin-dir", "volume-plugins"),
        ],
        Program::Scheduler => &[("kubeconfig", KUBECONFIG)],
        Program::Kubectl | Program::Helm => &[],
    }
}
