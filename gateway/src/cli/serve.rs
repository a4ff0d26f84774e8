//! `kubeveil serve`: turns its flags into a running gateway.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::BoolishValueParser;
use kubeveil_certs::San;
use kubeveil_controller::Key;
use kubeveil_program::shutdown_on_signal;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::listen::{bind, names};
use super::values::{Sans, ServerUrl};
use super::{HostArgs, values};
use crate::dns::NameServer;
use crate::guards::Address;
use crate::host::ClusterDns;
use crate::pki::{ServiceOptions, ServingOptions};
use crate::serve::{ConfigSource, Gateway, Options, PodOptions};

#[derive(Args)]
pub(super) struct Serve {
    /// Where tenants connect
    #[arg(
        long,
        env = "KUBEVEIL_LISTEN",
        default_value = "0.0.0.0:8443",
        value_name = "ADDRESS",
        value_parser = values::listen_address
    )]
    listen: SocketAddr,
    /// Where /healthz, /readyz, /metrics and /modules are served, over plain HTTP
    #[arg(
        long,
        env = "KUBEVEIL_OPS_LISTEN",
        default_value = "127.0.0.1:8080",
        value_name = "ADDRESS",
        value_parser = values::listen_address
    )]
    ops_listen: SocketAddr,
    /// The configuration file, which is read again when it changes
    #[arg(long, env = "KUBEVEIL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Requests a second for each tenant; 0 is no limit [default: the configuration's, or 500]
    #[arg(long, env = "KUBEVEIL_TENANT_QPS", value_name = "N")]
    tenant_qps: Option<u32>,
    /// The memory to keep within, such as 512Mi [default: the container's limit, or else 2Gi]
    #[arg(long, env = "KUBEVEIL_MEMORY_LIMIT", value_name = "SIZE", value_parser = memory_limit)]
    memory_limit: Option<usize>,
    /// The URL for kubeconfigs, which the certificate then covers [default: from --service or
    /// --listen, or else the first --tls-san]
    #[arg(long, env = "KUBEVEIL_PUBLIC_URL", value_name = "URL")]
    public_url: Option<ServerUrl>,
    /// A further DNS name, wildcard or IP address for the certificate; repeat it, or give a comma
    /// list
    #[arg(long, env = "KUBEVEIL_TLS_SAN", value_name = "NAME")]
    tls_san: Vec<Sans>,
    /// How long each serving certificate is valid; it is renewed after two thirds of that
    #[arg(
        long,
        env = "KUBEVEIL_TLS_LIFETIME",
        default_value = "720h",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    tls_lifetime: Duration,
    /// Serve the certificate in this folder (tls.crt, tls.key and optionally ca.crt), and follow
    /// its changes
    #[arg(
        long,
        env = "KUBEVEIL_TLS_DIR",
        value_name = "DIR",
        conflicts_with_all = ["tls_san", "tls_lifetime"]
    )]
    tls_dir: Option<PathBuf>,
    /// Start a rotation whenever this folder (tls.crt and tls.key) holds a new CA
    #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
    ca_dir: Option<PathBuf>,
    /// The Service in front of the replicas, whose names and addresses the certificate then covers
    #[arg(
        long,
        env = "KUBEVEIL_SERVICE",
        value_name = "NAMESPACE/NAME",
        value_parser = values::namespaced_name
    )]
    service: Option<Key>,
    /// How long to go on accepting connections after SIGTERM, while /readyz fails
    #[arg(
        long,
        env = "KUBEVEIL_SHUTDOWN_DELAY",
        default_value = "0s",
        value_name = "DURATION",
        value_parser = delay
    )]
    shutdown_delay: Duration,
    /// Log each request, with its tenant, its user, and its virtual and host names
    #[arg(long, env = "KUBEVEIL_AUDIT_LOG", value_parser = BoolishValueParser::new())]
    audit_log: bool,
    /// Where the host's API server reaches our webhooks [default: --service, or else the public
    /// URL]
    #[arg(long, env = "KUBEVEIL_WEBHOOK_URL", value_name = "URL")]
    webhook_url: Option<ServerUrl>,
    #[command(flatten)]
    pods: Pods,
}

#[derive(Args)]
#[command(next_help_heading = "Tenants' pods")]
struct Pods {
    /// The Service that leads from port 53 to --dns-listen, and from 443 to --listen. With it,
    /// tenants' pods live in the virtual cluster
    #[arg(
        long,
        env = "KUBEVEIL_POD_SERVICE",
        value_name = "NAMESPACE/NAME",
        value_parser = values::namespaced_name,
        requires = "hosts_image"
    )]
    pod_service: Option<Key>,
    /// Where they ask for names, over UDP and TCP
    #[arg(
        long,
        env = "KUBEVEIL_DNS_LISTEN",
        default_value = "0.0.0.0:5353",
        value_name = "ADDRESS",
        value_parser = values::listen_address
    )]
    dns_listen: SocketAddr,
    /// The cluster's DNS [default: the first name server in /etc/resolv.conf]
    #[arg(
        long,
        env = "KUBEVEIL_CLUSTER_DNS",
        value_name = "ADDRESS",
        value_parser = values::name_server
    )]
    cluster_dns: Option<SocketAddr>,
    /// The cluster's DNS domain [default: the one in /etc/resolv.conf, or else cluster.local]
    #[arg(
        long,
        env = "KUBEVEIL_CLUSTER_DOMAIN",
        value_name = "DOMAIN",
        value_parser = values::domain
    )]
    cluster_domain: Option<String>,
    /// An image of kubeveil, for the init container that gives a pod with a subdomain its full name
    #[arg(long, env = "KUBEVEIL_HOSTS_IMAGE", value_name = "IMAGE")]
    hosts_image: Option<String>,
}

impl Pods {
    async fn bind(self) -> Result<Option<PodOptions>> {
        let Some((service, hosts_image)) = self.pod_service.zip(self.hosts_image) else {
            return Ok(None);
        };
        let cluster = ClusterDns::find(self.cluster_dns, self.cluster_domain)?;
        tracing::info!(
            server = %cluster.server,
            domain = cluster.domain,
            "forwarding tenants' DNS queries"
        );
        let name_server = NameServer::bind(self.dns_listen, &cluster).await?;
        Ok(Some(PodOptions {
            name_server,
            service,
            cluster,
            hosts_image,
        }))
    }
}

impl Serve {
    pub(super) async fn run(self, host: HostArgs) -> Result<()> {
        let shutdown = shutdown_on_signal().context("cannot listen for signals")?;
        let config = ConfigSource::open(self.config.as_deref())?;
        let listener = bind(self.listen, "--listen").await?;
        let ops_listener = bind(self.ops_listen, "--ops-listen").await?;

        let sans: Vec<_> = self.tls_san.into_iter().flat_map(|list| list.0).collect();
        let service = self.service.map(|key| ServiceOptions {
            key,
            gives_url: self.public_url.is_none(),
            outside_host: sans.iter().find_map(San::url_host),
        });
        allow_all_descriptors();
        let pods = self.pods.bind().await?;

        let inside_names = inside_names(pods.as_ref(), self.webhook_url.as_ref())?;
        let (url, sans) = names(listener.local_addr()?, self.public_url, sans);
        let serving = ServingOptions {
            url,
            sans,
            inside_names,
            lifetime: self.tls_lifetime,
            certificate_dir: self.tls_dir,
            ca_dir: self.ca_dir,
        };
        let options = Options {
            webhook_address: self.webhook_url.map(|url| Address::Url {
                base: url.text,
                host: url.host,
            }),
            pods,
            tenant_qps: self.tenant_qps,
            memory_limit: self.memory_limit,
            service,
            shutdown_delay: self.shutdown_delay,
            audit_log: self.audit_log,
        };

        let Some(host) = shutdown.run_until_cancelled(host.connect()).await else {
            return Ok(());
        };
        let gateway = Gateway {
            host: host?,
            config,
            listener,
            ops_listener,
            serving,
            options,
        };
        gateway.run(shutdown, || ()).await
    }
}

/// The names by which tenants' pods and the host's API server reach the gateway.
fn inside_names(pods: Option<&PodOptions>, webhook_url: Option<&ServerUrl>) -> Result<Vec<San>> {
    let mut names = match pods {
        Some(pods) => pods.api_names()?,
        None => Vec::new(),
    };
    names.extend(webhook_url.map(|url| url.host.clone()));
    Ok(names)
}

fn delay(text: &str) -> Result<Duration, &'static str> {
    let delay = humantime::parse_duration(text)
        .ok()
        .filter(|delay| *delay <= Duration::from_secs(3600));
    delay.ok_or("write it with a unit, like 5s; it can be up to 1h")
}

/// Each connection and each DNS query holds a file descriptor, and a container's soft limit can be
/// as low as 1024.
fn allow_all_descriptors() {
    let most = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit {
        current: most,
        maximum: most,
    };
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

fn memory_limit(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = if let Some(number) = text.strip_suffix("Gi") {
        (number, 1 << 30)
    } else if let Some(number) = text.strip_suffix("Mi") {
        (number, 1 << 20)
    } else {
        (text, 1)
    };
    let bytes = number
        .parse::<usize>()
        .ok()
        .and_then(|number| number.checked_mul(unit));
    bytes
        .filter(|bytes| *bytes >= 64 << 20)
        .ok_or("it must be a whole number of Mi or Gi, and at least 64Mi")
}
