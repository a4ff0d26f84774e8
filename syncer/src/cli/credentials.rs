//! `kubeconfig`, `revoke` and `certs`. They work through the host, and a running syncer follows
//! within seconds.

use std::{path::PathBuf, time::Duration};

use clap::Subcommand;

use kubeveil_program::keys::{self, ExpiryRow};
use kubeveil_program::{parse_duration, print_result};

use super::target::Target;
use crate::{
    Error,
    credentials::{Endpoint, Keys, KeysSecret},
    error::Doing,
    options::{self, ServerUrl},
};

#[derive(Subcommand)]
pub(crate) enum CredentialsCommand {
    /// Print a kubeconfig for a user of a virtual cluster
    Kubeconfig(Kubeconfig),
    /// End every certificate and OIDC token that a user has now, and the user's open streams
    Revoke {
        #[command(flatten)]
        target: Target,
        /// The user; the admin is kubernetes-admin
        #[arg(long, env = "KUBEVEIL_USER", value_name = "NAME", value_parser = user)]
        user: String,
    },
    /// Inspect certificates and rotate the CA
    #[command(subcommand)]
    Certs(Certs),
}

#[derive(clap::Args)]
pub(crate) struct Kubeconfig {
    #[command(flatten)]
    target: Target,
    /// The URL to dial [default: that in the admin's kubeconfig]
    #[arg(long, env = "KUBEVEIL_SERVER", value_name = "URL", value_parser = options::server_url)]
    server: Option<ServerUrl>,
    /// A user, who has only what the virtual cluster's RBAC grants [default: the admin]
    #[arg(long, env = "KUBEVEIL_USER", value_name = "NAME", value_parser = user)]
    user: Option<String>,
    /// One of that user's groups
    #[arg(long, env = "KUBEVEIL_GROUP", value_name = "NAME", requires = "user")]
    group: Vec<String>,
    /// How long it is valid
    #[arg(
        long,
        env = "KUBEVEIL_TTL",
        default_value = "720h",
        value_name = "DURATION",
        value_parser = parse_duration
    )]
    ttl: Duration,
}

#[derive(Subcommand)]
pub(crate) enum Certs {
    /// Show the CAs and the serving certificates, with their names and expiry
    Status(Target),
    /// Replace the CA in two steps, with an overlap in which old and new kubeconfigs both work
    #[command(subcommand)]
    RotateCa(Step),
}

#[derive(Subcommand)]
pub(crate) enum Step {
    /// Issue from a new CA, and keep accepting the old one
    Start {
        #[command(flatten)]
        target: Target,
        /// Use the CA in this folder (tls.crt and tls.key) instead of a generated one
        #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
        ca_dir: Option<PathBuf>,
    },
    /// Drop the old CA. Kubeconfigs from before `start` stop working
    Finish(Target),
}

impl CredentialsCommand {
    pub(crate) async fn run(self) -> Result<(), Error> {
        let result = match self {
            Self::Kubeconfig(command) => command.render().await?,
            Self::Revoke { target, user } => {
                let revoke = |keys: &mut Keys| {
                    keys.revoke(&user);
                    Ok(())
                };
                secret(&target).await?.update(revoke).await?;
                format!("revoked all that was issued to {user:?} until now\n")
            }
            Self::Certs(Certs::Status(target)) => status(&target).await?,
            Self::Certs(Certs::RotateCa(Step::Start { target, ca_dir })) => {
                keys::start_rotation(&secret(&target).await?, ca_dir.as_deref()).await?;
                "rotation started; hand out new kubeconfigs, restart the pods that call the API, \
                 and then run `kubeveil-syncer certs rotate-ca finish`\n"
                    .into()
            }
            Self::Certs(Certs::RotateCa(Step::Finish(target))) => {
                keys::finish_rotation(&secret(&target).await?).await?;
                keys::FINISHED.into()
            }
        };
        print_result(&result).doing("write to stdout")
    }
}

impl Kubeconfig {
    async fn render(self) -> Result<String, Error> {
        let (host, names) = self.target.connect().await?;
        let keys = KeysSecret::of(&host, &names).load().await?;
        let endpoint = Endpoint::load(&host, &names).await?;
        let server = match self.server {
            Some(server) => server,
            None => options::server_url(&endpoint.url)
                .map_err(|error| Error::Usage(error.to_string()))?,
        };

        if !endpoint.own.covers(&server.host) && !endpoint.is_provided_for(&server.host) {
            eprintln!(
                "warning: no certificate covers {0}; start the syncer with --tls-san {0}",
                server.host
            );
        }

        let (name, credential) = match &self.user {
            Some(user) => (
                format!("{user}@{}", names.cluster),
                keys.issue(user, &self.group, self.ttl)?,
            ),
            None => (
                names.cluster.clone(),
                keys.issue_master(Keys::ADMIN, self.ttl)?,
            ),
        };
        Ok(endpoint.kubeconfig(&name, &server, &keys, &credential))
    }
}

async fn secret(target: &Target) -> Result<KeysSecret, Error> {
    let (host, names) = target.connect().await?;
    Ok(KeysSecret::of(&host, &names))
}

async fn status(target: &Target) -> Result<String, Error> {
    let (host, names) = target.connect().await?;
    let keys = KeysSecret::of(&host, &names).load().await?;
    let endpoint = Endpoint::load(&host, &names).await?;
    let mut rows = ExpiryRow::of_cas(keys.cas())?;
    let front_proxy = keys.pki.front_proxy_ca().info();
    rows.push(ExpiryRow {
        certificate: "front-proxy CA",
        expires: front_proxy.not_after,
        names: vec![front_proxy.subject.clone()],
    });

    for (certificate, served) in [
        ("serving", Some(endpoint.own)),
        ("provided", endpoint.provided),
    ] {
        rows.extend(served.map(|served| ExpiryRow {
            certificate,
            expires: served.expires(),
            names: served.sans,
        }));
    }
    Ok(ExpiryRow::table(&rows))
}

fn user(name: &str) -> Result<String, &'static str> {
    match name {
        "" => Err("it is empty"),
        _ if name.starts_with("system:serviceaccount:") => {
            Err("a service account has tokens, which end when it is deleted")
        }
        _ => Ok(name.into()),
    }
}
