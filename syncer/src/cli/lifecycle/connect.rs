//! `connect`: a kubeconfig that reaches a virtual cluster from here.

use std::{
    ffi::OsString,
    net::{IpAddr, SocketAddr},
    os::unix::process::ExitStatusExt,
    process::ExitCode,
    time::Duration,
};

use kube::config::Kubeconfig;
use kubeveil_control_plane::Port;
use kubeveil_controller::{Json, with_causes};
use kubeveil_program::{config_of, keys::service_names, print_result};
use serde_json::Value;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::background;
use crate::{
    Error,
    cli::{
        chart::{Progress, Release, Timeout, forward::Forwarder},
        contexts,
        target::ReleaseFlags,
    },
    credentials::{Endpoint, KeysSecret, admin_credential},
    error::Doing,
    options::{ServerUrl, server_url},
};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Connect {
    #[command(flatten)]
    release: ReleaseFlags,
    /// Print the kubeconfig, and change no file
    #[arg(long, conflicts_with = "command")]
    print: bool,
    #[command(flatten)]
    route: Route,
    #[command(flatten)]
    timeout: Timeout,
    /// A command to run with KUBECONFIG set, which changes no file
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// The way to the virtual cluster.
#[derive(clap::Args)]
pub(super) struct Route {
    /// The URL to dial [default: the cluster's public address, or else a forwarded port]
    #[arg(long, env = "KUBEVEIL_SERVER", value_name = "URL", value_parser = server_url)]
    server: Option<ServerUrl>,
    /// Forward this local port, whatever address the cluster has
    #[arg(long, value_name = "PORT", conflicts_with = "server", value_parser = clap::value_parser!(u16).range(1..))]
    local_port: Option<u16>,
}

impl Connect {
    pub(super) async fn run(self) -> Result<ExitCode, Error> {
        let release = Release::find(&self.release).await?;
        let progress = self.timeout.start();
        release.await_ready(&progress).await?;
        if let [program, arguments @ ..] = &self.command[..] {
            let public = self.route.public_address(&release, &progress).await?;
            let work =
                async |kubeconfig: String| run_command(program, arguments, &kubeconfig).await;
            return connected(
                &release,
                public,
                self.route.local_port.unwrap_or(0),
                &progress,
                work,
            )
            .await;
        }

        if self.print {
            let kubeconfig = self.route.lasting_kubeconfig(&release, &progress).await?;
            let text = serde_saphyr::to_string(&kubeconfig).doing("write a kubeconfig")?;
            print_result(&text).doing("write to stdout")?;
        } else {
            self.route.make_current(&release, &progress).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Route {
    pub(super) async fn make_current(
        &self,
        release: &Release,
        progress: &Progress,
    ) -> Result<(), Error> {
        let kubeconfig = self.lasting_kubeconfig(release, progress).await?;
        let file = contexts::merge(release.flags.kubeconfig.as_deref(), &kubeconfig)?;
        let context = kubeconfig.text("current-context");
        eprintln!(
            "The current context in {} is now {context}.",
            file.display()
        );
        eprintln!(
            "To leave it: kubectl config use-context {}",
            contexts::host_of(context)
        );
        Ok(())
    }

    /// A kubeconfig that works after this process has ended. Its way has been tried.
    async fn lasting_kubeconfig(
        &self,
        release: &Release,
        progress: &Progress,
    ) -> Result<Value, Error> {
        let public = self.public_address(release, progress).await?;
        let is_forwarded = public.is_none();
        let text = connected(release, public, 0, progress, async |text| Ok(text)).await?;
        let mut kubeconfig: Value = serde_saphyr::from_str(&text).doing("write a kubeconfig")?;
        if is_forwarded {
            let port = match self.local_port {
                Some(port) => port,
                None => Port::reserve()?.number(),
            };
            kubeconfig["clusters"][0]["cluster"]["server"] = local_url(port).into();
            kubeconfig["users"][0]["user"] = background::user(release, port)?;
        }
        Ok(kubeconfig)
    }

    /// `None` if a port is to be forwarded.
    async fn public_address(
        &self,
        release: &Release,
        progress: &Progress,
    ) -> Result<Option<ServerUrl>, Error> {
        if self.server.is_some() || self.local_port.is_some() {
            return Ok(self.server.clone());
        }
        let exported = parse(&Endpoint::load(&release.host, &release.names).await?.url)?;
        let mut private = service_names(&release.key(), &Value::Null);
        private.extend(["localhost", "127.0.0.1"].map(String::from));
        if !private.contains(&exported.host.to_string()) {
            return Ok(Some(exported));
        }

        let service = async || Ok::<_, Error>(release.service().await?.unwrap_or_default());
        let is_unbalanced =
            async || {
                let service = service().await?;
                let is_waiting =
                    service.text("spec.type") == "LoadBalancer" && balancer(&service).is_none();
                Ok(is_waiting
                    .then(|| "the load balancer's address (--local-port does without)".into()))
            };
        progress.until(is_unbalanced).await?;
        balancer(&service().await?)
            .map(|url| parse(&url))
            .transpose()
    }
}

fn balancer(service: &Value) -> Option<String> {
    let ingress = service.items("status.loadBalancer.ingress").first()?;
    Some(match ingress.text("ip").parse::<IpAddr>() {
        Ok(ip) => format!("https://{}", SocketAddr::new(ip, 443)),
        Err(_) => format!("https://{}", ingress["hostname"].as_str()?),
    })
}

fn local_url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

fn parse(url: &str) -> Result<ServerUrl, Error> {
    server_url(url).doing(format!("use the address {url}"))
}

/// Gives `work` the admin's kubeconfig once that gets an answer. With no `public` address, `port`
/// is forwarded meanwhile.
async fn connected<T>(
    release: &Release,
    public: Option<ServerUrl>,
    port: u16,
    progress: &Progress,
    work: impl AsyncFnOnce(String) -> Result<T, Error>,
) -> Result<T, Error> {
    if let Some(server) = public {
        return work(tried_kubeconfig(release, &server, progress).await?).await;
    }
    let forwarder = Forwarder::listen(port).await?;
    let server = parse(&local_url(forwarder.port))?;
    tokio::select! {
        outcome = async { work(tried_kubeconfig(release, &server, progress).await?).await } => outcome,
        never = forwarder.serve(release) => match never {},
    }
}

async fn tried_kubeconfig(
    release: &Release,
    server: &ServerUrl,
    progress: &Progress,
) -> Result<String, Error> {
    const ACTION: &str = "use the admin's kubeconfig";
    let Release { host, names, flags } = release;
    let keys = KeysSecret::of(host, names).load().await?;
    let admin = admin_credential(host, names).await?;
    let name = contexts::name(names, &flags.context().unwrap_or_default());
    let text = Endpoint::load(host, names)
        .await?
        .kubeconfig(&name, server, &keys, &admin);

    let config = config_of(Kubeconfig::from_yaml(&text).doing(ACTION)?, None).await?;
    let client = kubeveil_controller::reloading_client(config).doing(ACTION)?;
    let is_silent = async || {
        let cause = match timeout(ANSWER_LIMIT, client.list_core_api_versions()).await {
            Ok(Ok(_)) => return Ok(None),
            Ok(Err(error)) => with_causes(&error),
            Err(late) => late.to_string(),
        };
        Ok(Some(format!("an answer from {} ({cause})", server.url)))
    };
    progress.until(is_silent).await?;
    Ok(text)
}

/// Returns the command's exit code, as a shell would give it.
async fn run_command(
    program: &OsString,
    arguments: &[OsString],
    kubeconfig: &str,
) -> Result<ExitCode, Error> {
    let action = format!("run {}", program.display());
    let folder = tempfile::tempdir().doing(&action)?;
    let file = folder.path().join("kubeconfig");
    kubeveil_certs::write_private(&file, kubeconfig)?;

    // Ctrl-C reaches the command too, and it decides whether to end.
    let _ignored = signal(SignalKind::interrupt()).doing(&action)?;
    let mut terminated = signal(SignalKind::terminate()).doing(&action)?;
    let mut command = tokio::process::Command::new(program);
    command
        .args(arguments)
        .env("KUBECONFIG", file)
        .kill_on_drop(true);
    let status = tokio::select! {
        status = command.status() => status.doing(action)?,
        _ = terminated.recv() => return Err(Error::failed(action, "this process was told to end")),
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(
        code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1),
    ))
}
