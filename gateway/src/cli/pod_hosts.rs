//! `kubeveil pod-hosts`, which the webhook puts in tenants' pods as an init container.

use anyhow::{Context, Result};
use clap::Args;
use kubeveil_program::pod::HOSTS_FILE;

const KUBELETS_FILE: &str = "/etc/hosts";

#[derive(Args)]
pub(super) struct PodHosts {
    /// The pod's subdomain
    subdomain: String,
    /// Its namespace, as the tenant sees it
    namespace: String,
}

impl PodHosts {
    pub(super) fn run(&self) -> Result<()> {
        let text = std::fs::read_to_string(KUBELETS_FILE)
            .with_context(|| format!("cannot read {KUBELETS_FILE}"))?;
        std::fs::write(HOSTS_FILE, self.rewrite(&text))
            .with_context(|| format!("cannot write {HOSTS_FILE}"))
    }

    /// The pod's own lines come before its `hostAliases`, which stay as they are.
    fn rewrite(&self, text: &str) -> String {
        let aliases_start = text.find("# Entries added by HostAliases");
        let (own, aliases) = text.split_at(aliases_start.unwrap_or(text.len()));
        let lines = own
            .lines()
            .map(|line| self.rewrite_line(line).unwrap_or_else(|| line.into()) + "\n");
        lines.chain([aliases.into()]).collect()
    }

    /// The kubelet writes `ADDRESS HOST.SUBDOMAIN.NAMESPACE.svc.DOMAIN HOST`.
    fn rewrite_line(&self, line: &str) -> Option<String> {
        let [address, full, host] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let front = format!("{host}.{}.", self.subdomain);
        let (_, rest) = full.strip_prefix(&front)?.split_once('.')?;
        Some(format!(
            "{address}\t{front}{}.{rest}\t{host}",
            self.namespace
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pods_own_full_name_changes() {
        let file = |namespace: &str| {
            format!(
                "# Kubernetes-managed hosts file.\n::1\tlocalhost ip6-localhost\n\
                 192.0.2.1\ta.mq.{namespace}.svc.cluster.local\ta\n\
                 2001:db8::1\ta.mq.{namespace}.svc.cluster.local\ta\n\n\
                 # Entries added by HostAliases.\n192.0.2.9\tb.mq.other.svc\tb\n"
            )
        };
        let command = PodHosts {
            subdomain: "mq".into(),
            namespace: "shop".into(),
        };
        assert_eq!(command.rewrite(&file("acme--shop")), file("shop"));
    }
}
