//! Runs Helm on the chart that this program carries.

use std::{fs, io::Read, path::PathBuf, process::Stdio, time::Duration};

use include_dir::{Dir, include_dir};
use kubeveil_control_plane::{Finder, KubernetesVersion, Program};
use kubeveil_controller::Json;
use kubeveil_program::archive;
use serde_json::Value;
use tempfile::TempDir;
use tokio::{process::Command, time::timeout};

use super::{Release, version_of};
use crate::{Error, error::Doing};

static CHART: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/chart");
const RUN_LIMIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(crate) struct ValueFlags {
    /// A file of chart values, in the chart's spelling or in vcluster's; repeats
    #[arg(long, short = 'f', value_name = "FILE")]
    pub(crate) values: Vec<PathBuf>,
    /// One value, as for Helm; repeats, and wins over the files
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub(crate) struct Helm<'a> {
    release: &'a Release,
    program: PathBuf,
    /// Holds the chart, and a copy of each file of values, which may have come from a pipe.
    folder: TempDir,
    value_flags: Vec<String>,
}

/// The chart's objects.
pub(crate) struct Rendered(Vec<Value>);

impl<'a> Helm<'a> {
    /// Finds or fetches Helm, and blocks meanwhile.
    pub(crate) fn new(release: &'a Release) -> Result<Self, Error> {
        const ACTION: &str = "unpack the chart";
        let program = Finder::new().find_alone(Program::Helm)?;
        let folder = tempfile::tempdir().doing(ACTION)?;
        // Unlike the folder above it, which is private, this one follows the umask.
        let chart = folder.path().join("chart");
        fs::create_dir(&chart)
            .and_then(|()| CHART.extract(&chart))
            .doing(ACTION)?;
        Ok(Self {
            release,
            program,
            folder,
            value_flags: Vec::new(),
        })
    }

    /// Adds values, which win over earlier ones.
    pub(crate) fn add_values(&mut self, yaml: impl AsRef<[u8]>) -> Result<(), Error> {
        let file = self
            .folder
            .path()
            .join(format!("values-{}.yaml", self.value_flags.len()));
        kubeveil_certs::write_private(&file, yaml)?;
        self.value_flags
            .push(format!("--values={}", file.display()));
        Ok(())
    }

    pub(crate) fn add_flags(&mut self, flags: &ValueFlags) -> Result<(), Error> {
        for file in &flags.values {
            let mut yaml = Vec::new();
            let read = archive::input(file).and_then(|mut input| input.read_to_end(&mut yaml));
            read.doing(format!("read {}", file.display()))?;
            self.add_values(yaml)?;
        }
        self.value_flags
            .extend(flags.set.iter().map(|value| format!("--set={value}")));
        Ok(())
    }

    /// Checks the values, and changes nothing.
    pub(crate) async fn render(&self) -> Result<Rendered, Error> {
        const ACTION: &str = "use these values";
        let mut helm = self.with_chart("template");
        helm.arg(format!("--kube-version={}.0", KubernetesVersion::DEFAULT));
        let objects = serde_saphyr::from_multiple(&run(helm, ACTION).await?);
        objects
            .map(Rendered)
            .map_err(|error| error.without_snippet().to_string())
            .doing(ACTION)
    }

    /// Installs or upgrades the release, and does not wait for its pods.
    pub(crate) async fn apply(&self, further_flags: &[&str]) -> Result<(), Error> {
        let mut helm = self.with_chart("upgrade");
        helm.arg("--install").args(further_flags);
        run(helm, "install the chart").await.map(drop)
    }

    pub(crate) async fn uninstall(&self) -> Result<(), Error> {
        run(self.command(&["uninstall"]), "uninstall the chart")
            .await
            .map(drop)
    }

    /// The values that the release was given, as YAML. `None` if there is no release.
    pub(crate) async fn stored_values(&self) -> Result<Option<String>, Error> {
        let mut helm = self.command(&["get", "values"]);
        helm.arg("--output=yaml");
        match run(helm, "read the release's values").await {
            Err(error) if error.to_string().ends_with("release: not found") => Ok(None),
            values => values.map(Some),
        }
    }

    fn with_chart(&self, verb: &str) -> Command {
        let mut helm = self.command(&[verb]);
        helm.arg(self.folder.path().join("chart"))
            .args(&self.value_flags);
        helm
    }

    fn command(&self, verb: &[&str]) -> Command {
        let Release { names, flags, .. } = self.release;
        let mut helm = Command::new(&self.program);
        helm.args(verb)
            .arg(&names.cluster)
            .args(["--namespace", &names.host_namespace]);
        if let Some(file) = &flags.kubeconfig {
            helm.arg("--kubeconfig").arg(file);
        }
        helm.args(
            flags
                .context()
                .map(|context| format!("--kube-context={context}")),
        );
        helm
    }
}

/// What Helm has printed.
async fn run(mut helm: Command, action: &str) -> Result<String, Error> {
    let output = timeout(
        RUN_LIMIT,
        helm.stdin(Stdio::null()).kill_on_drop(true).output(),
    )
    .await;
    let output = output
        .map_err(|_| Error::Timeout {
            what: format!("Helm to {action}"),
            limit: RUN_LIMIT,
        })?
        .doing("run Helm")?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        // Helm ends with advice on a flag that this program does not have.
        let complaint = complaint
            .split("\n\nUse --debug")
            .next()
            .unwrap_or_default();
        return Err(Error::failed(
            action,
            complaint.trim().trim_start_matches("Error: "),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Rendered {
    pub(crate) fn objects(&self) -> &[Value] {
        &self.0
    }

    /// The first object of a kind, or null.
    pub(crate) fn object(&self, kind: &str) -> &Value {
        self.0
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap_or(&Value::Null)
    }

    /// The spec of the control plane's pod.
    pub(crate) fn pod(&self) -> &Value {
        self.object("StatefulSet").at("spec.template.spec")
    }

    pub(crate) fn kubernetes_version(&self) -> Result<KubernetesVersion, Error> {
        Ok(version_of(self.object("StatefulSet")).parse()?)
    }

    /// The template of the claim for the control plane's data.
    pub(crate) fn data_claim(&self) -> Result<&Value, Error> {
        let templates = self
            .object("StatefulSet")
            .items("spec.volumeClaimTemplates");
        let advice = "with etcd.servers there is no volume to put the data on; see the manual for an external etcd";
        templates.first().ok_or_else(|| Error::Usage(advice.into()))
    }
}
