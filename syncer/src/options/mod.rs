//! The flags. Each is also an environment variable.

mod certificates;
mod etcd;
mod export;
mod values;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::builder::BoolishValueParser;
use ipnet::IpNet;
use kubeveil_control_plane::KubernetesVersion;

use self::{
    certificates::CertificateOptions,
    values::{Sans, api_server_flag, controller_manager_flag, label, plugin, sans, toleration},
};
pub(crate) use self::{
    etcd::EtcdOptions,
    export::ExportOptions,
    values::{ServerUrl, cluster_name, dns_label, listen_address, server_url},
};

/// The settings of one virtual cluster.
#[derive(Clone, Debug, clap::Parser)]
#[command(about = None, long_about = None)]
pub(crate) struct Options {
    /// The virtual cluster's name, which ends the names of its host objects
    #[arg(long, env = "KUBEVEIL_NAME", value_parser = cluster_name)]
    pub(crate) name: String,

    /// The host namespace in which its pods run
    #[arg(
        long,
        env = "KUBEVEIL_TARGET_NAMESPACE",
        value_name = "NAMESPACE",
        value_parser = dns_label
    )]
    pub(crate) target_namespace: String,

    /// Where its keys and logs are stored, and without --etcd-servers its objects
    #[arg(long, env = "KUBEVEIL_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: PathBuf,

    #[command(flatten)]
    pub(crate) etcd: EtcdOptions,

    /// The host's kubeconfig [default: KUBECONFIG, ~/.kube/config, the pod's service account]
    #[arg(long, env = "KUBEVEIL_KUBECONFIG", value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,

    /// The context of that kubeconfig
    #[arg(long, env = "KUBEVEIL_CONTEXT")]
    pub(crate) context: Option<String>,

    /// A folder with etcd, kube-apiserver and kube-controller-manager [default: found or fetched]
    #[arg(long, env = "KUBEVEIL_CONTROL_PLANE_BIN", value_name = "DIR")]
    pub(crate) control_plane_bin: Option<PathBuf>,

    /// The virtual cluster's minor version of Kubernetes [default: that of its data, if it has any]
    #[arg(long, env = "KUBEVEIL_KUBERNETES_VERSION", value_name = "X.Y")]
    pub(crate) kubernetes_version: Option<KubernetesVersion>,

    /// A further flag for kube-apiserver, as --NAME=VALUE; repeats
    #[arg(long, env = "KUBEVEIL_API_SERVER_ARG", value_name = "FLAG", allow_hyphen_values = true, value_parser = api_server_flag)]
    pub(crate) api_server_arg: Vec<String>,
    /// A further flag for kube-controller-manager, as --NAME=VALUE; repeats
    #[arg(long, env = "KUBEVEIL_CONTROLLER_MANAGER_ARG", value_name = "FLAG", allow_hyphen_values = true, value_parser = controller_manager_flag)]
    pub(crate) controller_manager_arg: Vec<String>,
    /// YAML objects to apply in the virtual cluster, once for each content of the file
    #[arg(long, env = "KUBEVEIL_MANIFESTS", value_name = "FILE")]
    pub(crate) manifests: Option<PathBuf>,
    /// The host's range of Service addresses, or two for dual stack [default: its ServiceCIDR
    /// "kubernetes"]
    #[arg(
        long,
        env = "KUBEVEIL_SERVICE_CIDR",
        value_name = "CIDR",
        value_delimiter = ','
    )]
    pub(crate) service_cidr: Vec<IpNet>,

    /// Where the virtual API is served
    #[arg(
        long,
        env = "KUBEVEIL_LISTEN",
        value_name = "ADDRESS",
        default_value = "0.0.0.0:8443"
    )]
    pub(crate) listen: SocketAddr,

    /// Where /healthz, /readyz, /metrics and /modules are served, over plain HTTP
    #[arg(
        long,
        env = "KUBEVEIL_OPS_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8080"
    )]
    pub(crate) ops_listen: SocketAddr,

    /// More names and addresses for the serving certificate; repeats, and takes comma lists
    #[arg(long, env = "KUBEVEIL_TLS_SAN", value_name = "NAME", value_parser = sans)]
    pub(crate) tls_san: Vec<Sans>,

    /// The server in the admin's kubeconfig [default: https://localhost:PORT]
    #[arg(
        long,
        env = "KUBEVEIL_OUT_KUBE_CONFIG_SERVER",
        value_name = "URL",
        value_parser = server_url
    )]
    pub(crate) out_kube_config_server: Option<ServerUrl>,

    #[command(flatten)]
    pub(crate) export: ExportOptions,
    #[command(flatten)]
    pub(crate) certificates: CertificateOptions,

    /// Log each request, with its user and target
    #[arg(long, env = "KUBEVEIL_AUDIT_LOG", value_parser = BoolishValueParser::new())]
    pub(crate) audit_log: bool,

    /// Kinds to switch on, or with a minus off, as in ingresses,-events
    #[arg(
        long,
        env = "KUBEVEIL_SYNC",
        value_name = "KINDS",
        allow_hyphen_values = true
    )]
    pub(crate) sync: Vec<String>,

    /// A SyncerConfig file. Its changes take effect while the syncer runs, and its switches win
    /// over the flags
    #[arg(long, env = "KUBEVEIL_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// The plugins that must register before anything is synced
    #[arg(
        long,
        env = "KUBEVEIL_PLUGINS",
        value_name = "NAMES",
        value_delimiter = ',',
        value_parser = plugin
    )]
    pub(crate) plugins: Vec<String>,

    /// Where plugins register, on loopback
    #[arg(long, env = "KUBEVEIL_PLUGIN_LISTEN_ADDRESS", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:10099", value_parser = listen_address)]
    pub(crate) plugin_listen_address: SocketAddr,

    /// How long the start waits for the plugins before it fails
    #[arg(long, env = "KUBEVEIL_PLUGIN_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "5m", value_parser = humantime::parse_duration)]
    pub(crate) plugin_timeout: Duration,

    /// With --sync nodes, show the nodes that are not in use too
    #[arg(long, env = "KUBEVEIL_SYNC_ALL_NODES")]
    pub(crate) sync_all_nodes: bool,

    /// Run pods only on the host nodes with these labels, and show only those
    #[arg(
        long,
        env = "KUBEVEIL_NODE_SELECTOR",
        value_name = "KEY=VALUE",
        value_delimiter = ',',
        value_parser = label
    )]
    pub(crate) node_selector: Vec<(String, String)>,

    /// Give every pod this toleration on the host; repeats, and takes comma lists
    #[arg(long, env = "KUBEVEIL_ENFORCE_TOLERATION", value_name = "KEY[=VALUE][:EFFECT]", value_delimiter = ',', value_parser = toleration)]
    pub(crate) enforce_toleration: Vec<serde_json::Value>,
    /// The image of the cluster's DNS server
    #[arg(
        long,
        env = "KUBEVEIL_COREDNS_IMAGE",
        value_name = "IMAGE",
        default_value = "registry.k8s.io/coredns/coredns:v1.12.1"
    )]
    pub(crate) coredns_image: String,

    /// An image with awk, which writes /etc/hosts for pods that have a subdomain
    #[arg(
        long,
        env = "KUBEVEIL_OVERRIDE_HOSTS_CONTAINER_IMAGE",
        value_name = "IMAGE",
        default_value = "docker.io/library/busybox:1.37"
    )]
    pub(crate) override_hosts_container_image: String,

    /// Give the host namespace this Pod Security level, if it has none or a lower one other than
    /// privileged
    #[arg(
        long,
        env = "KUBEVEIL_POD_SECURITY",
        value_name = "LEVEL",
        value_parser = ["baseline", "restricted"]
    )]
    pub(crate) pod_security: Option<String>,

    /// Start even where the host would admit a privileged pod, or where that cannot be told
    #[arg(long, env = "KUBEVEIL_ALLOW_PRIVILEGED_HOST")]
    pub(crate) allow_privileged_host: bool,

    /// Let the host delete the claims once both this ConfigMap and the Service NAME are gone
    #[arg(long, env = "KUBEVEIL_DELETE_CLAIMS_WITH", value_name = "CONFIGMAP")]
    pub(crate) delete_claims_with: Option<String>,

    /// Start on a new or restored data folder, and delete the host objects that it does not know,
    /// claims included
    #[arg(long, env = "KUBEVEIL_DISCARD_HOST_OBJECTS")]
    pub(crate) discard_host_objects: bool,

    /// Delete the running pods and bound claims of a restored or moved data folder that the host
    /// does not know
    #[arg(long, env = "KUBEVEIL_DISCARD_VIRTUAL_OBJECTS")]
    pub(crate) discard_virtual_objects: bool,
}

impl Options {
    /// Where this machine reaches the listener, which has `port`.
    pub(crate) fn local_url(&self, port: u16) -> String {
        match self.listen.ip() {
            ip if ip.is_unspecified() => format!("https://localhost:{port}"),
            ip => format!("https://{}", SocketAddr::new(ip, port)),
        }
    }
}
