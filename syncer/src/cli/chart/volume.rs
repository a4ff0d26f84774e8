//! Files on a claim, reached through a short-lived pod of the syncer's image.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kubeveil_controller::Json;
use kubeveil_program::{Deletion, archive::Output};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{Progress, Release, Rendered, ensure};
use crate::{
    BoxError, Error,
    cli::snapshot::staged,
    error::Doing,
    resources::{CLAIMS, PODS},
};

const CONTAINER: &str = "volume";
const MOUNT: &str = "/volume";
/// A pod that a killed command has left ends by itself.
const LIFETIME_SECONDS: u64 = 2 * 3600;
const KEPT_OF_CHART: [&str; 6] = [
    "affinity",
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "securityContext",
    "tolerations",
];

/// What runs in that pod, whose image has no shell.
#[derive(clap::Subcommand)]
pub(crate) enum InPod {
    /// Do nothing, and keep the pod running
    Wait,
    /// Write those of the files that exist to standard output, as an archive
    Read { files: Vec<PathBuf> },
    /// Put a snapshot of this length from standard input where the first start finds it
    Stage { length: u64 },
}

impl InPod {
    pub(crate) fn run(self) -> Result<(), Error> {
        let volume = Path::new(MOUNT);
        match self {
            Self::Wait => loop {
                std::thread::park()
            },
            Self::Read { files } => pack(volume, &files).doing("read the volume"),
            Self::Stage { length } => stage(volume, length).doing("write to the volume"),
        }
    }
}

fn pack(volume: &Path, files: &[PathBuf]) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(io::stdout().lock(), Compression::fast()));
    for file in files {
        if volume.join(file).try_exists()? {
            archive.append_path_with_name(volume.join(file), file)?;
        }
    }
    io::Write::flush(&mut archive.into_inner()?.finish()?)
}

fn stage(volume: &Path, length: u64) -> io::Result<()> {
    let mut output = Output::create(&staged::file(volume).map_err(io::Error::other)?)?;
    if io::copy(&mut io::stdin().take(length), &mut output)? < length {
        return Err(io::Error::other("the snapshot was cut short on its way"));
    }
    output.commit()
}

pub(crate) struct VolumePod<'a> {
    release: &'a Release,
    progress: &'a Progress,
    pod: Value,
}

impl<'a> VolumePod<'a> {
    /// A pod that runs where and as whom the chart's will.
    pub(crate) fn new(release: &'a Release, chart: &Rendered, progress: &'a Progress) -> Self {
        let like = chart.pod();
        let mut container = json!({
            "name": CONTAINER,
            "args": ["volume", "wait"],
            "volumeMounts": [{"name": "volume", "mountPath": MOUNT}],
        });
        for field in ["image", "imagePullPolicy", "resources", "securityContext"] {
            container.set(field, like["containers"][0][field].clone());
        }
        let mut pod = json!({
            "metadata": {"namespace": release.names.host_namespace, "name": format!("{}-volume", release.names.cluster)},
            "spec": {
                "activeDeadlineSeconds": LIFETIME_SECONDS,
                "automountServiceAccountToken": false,
                "containers": [container],
                "enableServiceLinks": false,
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 1,
            },
        });
        let annotations = chart
            .object("StatefulSet")
            .at("spec.template.metadata.annotations");
        pod.set("metadata.annotations", annotations.clone());
        for field in KEPT_OF_CHART {
            pod["spec"].set(field, like[field].clone());
        }
        Self {
            release,
            progress,
            pod,
        }
    }

    /// Copies files from a claim into `folder`, as the user of `owner`, the pod spec that wrote
    /// them. The claim is mounted read-only.
    pub(crate) async fn read(
        mut self,
        claim: &str,
        owner: &Value,
        files: &[&str],
        folder: &Path,
    ) -> Result<(), Error> {
        let spec = &mut self.pod["spec"];
        spec.set("securityContext", owner["securityContext"].clone());
        spec["containers"][0].set(
            "securityContext",
            owner["containers"][0]["securityContext"].clone(),
        );
        if !spec.has("securityContext.runAsUser") {
            spec.set("securityContext.runAsUser", 0);
        }

        let action = format!("read the claim {claim}");
        let mut archive = tempfile::tempfile().doing(&action)?;
        let source = json!({"claimName": claim, "readOnly": true});
        self.run(source, &[&["read"], files].concat(), None, &archive)
            .await
            .doing(&action)?;
        archive.rewind().doing(&action)?;
        let mut archive = tar::Archive::new(GzDecoder::new(archive));
        archive.unpack(folder).doing(&action)?;
        // Reading on to the end has gzip compare its checksum.
        io::copy(&mut archive.into_inner(), &mut io::sink())
            .map(drop)
            .doing(action)
    }

    /// Puts a snapshot on the chart's data claim, which is made if need be.
    pub(crate) async fn stage(self, chart: &Rendered, mut snapshot: &File) -> Result<(), Error> {
        let name = self.release.data_claim();
        let claim = json!({
            "metadata": {
                "namespace": self.release.names.host_namespace,
                "name": name,
                "labels": chart.object("StatefulSet").at("spec.selector.matchLabels"),
            },
            "spec": chart.data_claim()?["spec"],
        });
        ensure(&self.release.host.api(&CLAIMS), &claim).await?;

        let action = format!("put the snapshot on the claim {name}");
        let length = snapshot.metadata().doing(&action)?.len().to_string();
        snapshot.rewind().doing(&action)?;
        let unread = tempfile::tempfile().doing(&action)?;
        self.run(
            json!({"claimName": name}),
            &["stage", &length],
            Some(snapshot),
            &unread,
        )
        .await
        .doing(action)
    }

    /// Starts the pod, runs one command in it, and removes it.
    async fn run(
        mut self,
        claim: Value,
        command: &[&str],
        input: Option<&File>,
        output: &File,
    ) -> Result<(), BoxError> {
        self.pod["spec"]["volumes"] = json!([{"name": "volume", "persistentVolumeClaim": claim}]);
        self.remove().await?;
        self.release.host.api(&PODS).create(&self.pod).await?;
        let outcome = async {
            self.progress.until(async || self.obstacle().await).await?;
            let limit = self.progress.left();
            let late = |_| Error::Timeout {
                what: "the copy to end".into(),
                limit,
            };
            timeout(limit, self.exec(command, input, output))
                .await
                .map_err(late)?
        };
        let outcome = outcome.await;
        outcome.and(self.remove().await.map_err(Into::into))
    }

    async fn obstacle(&self) -> Result<Option<String>, Error> {
        let pod = self.release.get(&PODS, self.pod.name()).await?;
        let pod = pod
            .ok_or("it was deleted")
            .doing(format!("use the pod {}", self.pod.name()))?;
        self.release.what_pod_needs(&pod).await
    }

    async fn exec(
        &self,
        command: &[&str],
        input: Option<&File>,
        output: &File,
    ) -> Result<(), BoxError> {
        let api = kube::Api::<Pod>::namespaced(self.release.host.client(), self.pod.namespace());
        let command = [&["kubeveil-syncer", "volume"], command].concat();
        let streams = AttachParams::default()
            .container(CONTAINER)
            .stdin(input.is_some());
        let mut process = api.exec(self.pod.name(), command, &streams).await?;
        let (Some(mut stdout), Some(mut stderr), Some(status)) =
            (process.stdout(), process.stderr(), process.take_status())
        else {
            return Err("the pod's streams are missing".into());
        };

        let mut stdin = process.stdin();
        let send = async {
            if let (Some(stdin), Some(input)) = (&mut stdin, input) {
                tokio::io::copy(&mut tokio::fs::File::from_std(input.try_clone()?), stdin).await?;
            }
            // A command that has failed reads no more, so its end is what counts.
            std::future::pending::<io::Result<()>>().await
        };
        let mut output = tokio::fs::File::from_std(output.try_clone()?);
        let mut complaint = String::new();
        let receive = async {
            tokio::try_join!(
                tokio::io::copy(&mut stdout, &mut output),
                stderr.read_to_string(&mut complaint)
            )
        };
        tokio::select! {
            biased;
            received = receive => drop(received?),
            failed = send => failed?,
        }
        output.flush().await?;

        match status.await {
            Some(status) if status.status.as_deref() == Some("Success") => Ok(()),
            Some(status) if complaint.is_empty() => Err(status.message.unwrap_or_default().into()),
            Some(_) => Err(complaint.trim().trim_start_matches("error: ").into()),
            None => Err("the connection to the pod broke".into()),
        }
    }

    async fn remove(&self) -> Result<(), Error> {
        // The host may have put a sidecar first.
        let is_ours =
            |container: &Value| container["args"] == self.pod["spec"]["containers"][0]["args"];
        match self.release.get(&PODS, self.pod.name()).await? {
            // A pod of somebody else's stays, and the host then refuses ours.
            Some(pod) if pod.items("spec.containers").iter().any(is_ours) => {
                self.progress
                    .delete(&Deletion::of(&self.release.host.api(&PODS), &pod))
                    .await
            }
            _ => Ok(()),
        }
    }
}
