//! The flags of an external etcd.

use std::path::PathBuf;

use http::Uri;
use kubeveil_control_plane::EtcdAccess;

use crate::Names;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct EtcdOptions {
    /// Keep the objects in this etcd, and not in the data folder. Replicas share it, and elect a
    /// leader
    #[arg(
        long,
        env = "KUBEVEIL_ETCD_SERVERS",
        value_name = "URLS",
        value_delimiter = ',',
        value_parser = server
    )]
    #[arg(requires_all = ["etcd_ca_file", "etcd_cert_file", "etcd_key_file"])]
    etcd_servers: Vec<String>,

    /// The CAs of that etcd's certificates
    #[arg(
        long,
        env = "KUBEVEIL_ETCD_CA_FILE",
        value_name = "FILE",
        requires = "etcd_servers"
    )]
    etcd_ca_file: Option<PathBuf>,

    /// A client certificate for that etcd
    #[arg(
        long,
        env = "KUBEVEIL_ETCD_CERT_FILE",
        value_name = "FILE",
        requires = "etcd_servers"
    )]
    etcd_cert_file: Option<PathBuf>,

    /// The key of that certificate
    #[arg(
        long,
        env = "KUBEVEIL_ETCD_KEY_FILE",
        value_name = "FILE",
        requires = "etcd_servers"
    )]
    etcd_key_file: Option<PathBuf>,

    /// What this cluster's keys in that etcd start with [default: /kubeveil/NAMESPACE/NAME]
    #[arg(
        long,
        env = "KUBEVEIL_ETCD_PREFIX",
        value_name = "PATH",
        requires = "etcd_servers",
        value_parser = prefix
    )]
    etcd_prefix: Option<String>,
}

impl EtcdOptions {
    /// The cluster's prefix and the way to its objects, if it has an external etcd.
    pub(crate) fn access(&self, names: &Names) -> Option<(String, EtcdAccess)> {
        let default = || format!("/kubeveil/{}/{}", names.host_namespace, names.cluster);
        let prefix = self.etcd_prefix.clone().unwrap_or_else(default);
        let access = EtcdAccess {
            servers: self.etcd_servers.clone(),
            ca_file: self.etcd_ca_file.clone()?,
            cert_file: self.etcd_cert_file.clone()?,
            key_file: self.etcd_key_file.clone()?,
            prefix: format!("{prefix}/registry"),
        };
        Some((prefix, access))
    }
}

fn server(text: &str) -> Result<String, &'static str> {
    let uri = text
        .trim()
        .parse::<Uri>()
        .ok()
        .filter(|uri| uri.scheme_str() == Some("https") && uri.path() == "/");
    let address = uri.and_then(|uri| Some(format!("https://{}:{}", uri.host()?, uri.port_u16()?)));
    address.ok_or("write it like https://etcd-0.example.com:2379; TLS and the port are required")
}

/// The API server cleans its prefix as a path, so only a clean one means the same to both.
fn prefix(text: &str) -> Result<String, &'static str> {
    let path = text.trim().trim_matches('/');
    // Another cluster keeps its objects below `registry`, and its snapshots and restores would
    // include these.
    if path
        .split('/')
        .any(|part| ["", ".", "..", "registry"].contains(&part))
    {
        return Err(
            "write it like /kubeveil/team-a/vc1, with no part that is empty, a dot, two dots or \
             \"registry\"",
        );
    }
    Ok(format!("/{path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_and_prefixes_are_read_as_people_write_them() {
        assert_eq!(
            server(" https://[::1]:2379/"),
            Ok("https://[::1]:2379".into())
        );
        assert!(
            ["http://a:2379", "a:2379", "https://a", "https://a:1/v3", ""]
                .iter()
                .all(|text| server(text).is_err())
        );
        assert_eq!(prefix("a/b/"), Ok("/a/b".into()));
        assert!(
            ["/", "/a//b", "/a/../b", "/registry"]
                .iter()
                .all(|text| prefix(text).is_err())
        );
    }
}
