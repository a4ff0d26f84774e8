//! The forwarded port of a merged context.
//!
//! The context's user is a credential plugin, which clients run before they dial. It starts the
//! forwarder if none is listening, so the context also works after a reboot, and leaves no key on
//! the disk.

use std::{
    env,
    net::Ipv4Addr,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::Duration,
};

use kubeveil_program::print_result;
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    Error,
    cli::{
        chart::{Release, forward::Forwarder},
        contexts,
        target::ReleaseFlags,
    },
    credentials::admin_credential,
    error::Doing,
};

const PLUGIN_API: &str = "client.authentication.k8s.io/v1";
/// A client runs the plugin again after this long, and so before an idle forwarder has ended.
const CREDENTIAL_LIFETIME: Duration = Duration::from_secs(5 * 60);
const IDLE_LIMIT: Duration = Duration::from_secs(15 * 60);
const START_LIMIT: Duration = Duration::from_secs(30);
const CHECK_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Background {
    #[command(flatten)]
    release: ReleaseFlags,
    #[arg(long)]
    local_port: u16,
}

/// The kubeconfig's user for a context on this local port.
pub(super) fn user(release: &Release, port: u16) -> Result<Value, Error> {
    const ACTION: &str = "write a kubeconfig";
    let program = env::current_exe().doing(ACTION)?;
    let mut exec = json!({
        "apiVersion": PLUGIN_API,
        "command": program.to_string_lossy(),
        "args": arguments("credential", release, port),
        "interactiveMode": "Never",
    });
    if release.flags.context().is_some() {
        // The client may run with any other kubeconfig.
        let files =
            env::join_paths(contexts::files(release.flags.kubeconfig.as_deref())?).doing(ACTION)?;
        exec["env"] = json!([{"name": "KUBECONFIG", "value": files.to_string_lossy()}]);
    }
    Ok(json!({"exec": exec}))
}

fn arguments(command: &str, release: &Release, port: u16) -> Vec<String> {
    let mut arguments = vec![
        command.to_owned(),
        release.names.cluster.clone(),
        format!("--namespace={}", release.names.host_namespace),
        format!("--local-port={port}"),
    ];
    arguments.extend(
        release
            .flags
            .context()
            .map(|context| format!("--context={context}")),
    );
    arguments
}

impl Background {
    pub(super) async fn credential(self) -> Result<(), Error> {
        let release = Release::find(&self.release).await?;
        release.running_set().await?;
        let admin = admin_credential(&release.host, &release.names).await?;
        self.start_forwarder(&release).await?;

        let expires = jiff::Timestamp::now() + CREDENTIAL_LIFETIME;
        let credential = json!({
            "apiVersion": PLUGIN_API,
            "kind": "ExecCredential",
            "status": {
                "clientCertificateData": admin.certificate_pem(),
                "clientKeyData": admin.key_pem(),
                "expirationTimestamp": format!("{expires:.0}"),
            },
        });
        print_result(&credential.to_string()).doing("write to stdout")
    }

    async fn start_forwarder(&self, release: &Release) -> Result<(), Error> {
        const ACTION: &str = "start the forwarder";
        let port = self.local_port;
        let is_open = async || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, port))
                .await
                .is_ok()
        };
        if is_open().await {
            return Ok(());
        }
        // In a group of its own, it outlives a Ctrl-C that ends the client.
        Command::new(env::current_exe().doing(ACTION)?)
            .args(arguments("forward", release, port))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .doing(ACTION)?;
        let opened = async {
            while !is_open().await {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(START_LIMIT, opened)
            .await
            .map_err(|_| Error::Timeout {
                what: format!("a forwarder on 127.0.0.1:{port}"),
                limit: START_LIMIT,
            })
    }

    pub(super) async fn forward(self) -> Result<(), Error> {
        let release = Release::find(&self.release).await?;
        let forwarder = Forwarder::listen(self.local_port).await?;
        tokio::select! {
            never = forwarder.serve(&release) => match never {},
            () = unneeded(&release, forwarder.open.subscribe()) => Ok(()),
        }
    }
}

/// Ends once no connection is open, and either none has been for long, or the virtual cluster
/// cannot be found.
async fn unneeded(release: &Release, mut open: watch::Receiver<usize>) {
    let mut idle = Duration::ZERO;
    while idle < IDLE_LIMIT {
        let has_changed = timeout(CHECK_EVERY, open.changed()).await.is_ok();
        if has_changed || *open.borrow() > 0 {
            idle = Duration::ZERO;
        } else if release.stateful_set().await.is_ok() {
            idle += CHECK_EVERY;
        } else {
            return;
        }
    }
}
