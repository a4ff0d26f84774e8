//! The project's own Helm charts, on a real API server.

use std::{fs, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};

use kubeveil_control_plane::Port;

use crate::{Client, Output, PATIENCE, Process, Value, eventually, folder, run, source, tools};

/// A release of one of the charts in `deploy/helm`, installed or not.
#[derive(Debug)]
pub struct Release {
    host: Client,
    chart: &'static str,
    name: String,
    namespace: String,
    /// Stands for its claim, from one container to the next.
    data: PathBuf,
}

impl Release {
    /// Describes it. Each chart has the name of the program that it runs.
    pub fn new(host: &Client, chart: &'static str, name: &str, namespace: &str) -> Self {
        Self {
            host: host.clone(),
            chart,
            name: name.into(),
            namespace: namespace.into(),
            data: folder("claim"),
        }
    }

    /// Runs `helm template`.
    pub fn template(&self, values: &Value) -> Output {
        self.helm(&["template"], values)
    }

    /// The objects that these values give.
    #[track_caller]
    pub fn objects(&self, values: &Value) -> Vec<Value> {
        serde_saphyr::from_multiple(&self.template(values).ok()).unwrap()
    }

    /// The one object of this kind that these values give.
    #[track_caller]
    pub fn object(&self, kind: &str, values: &Value) -> Value {
        let found: Vec<_> = self
            .objects(values)
            .into_iter()
            .filter(|object| object["kind"] == kind)
            .collect();
        assert_eq!(found.len(), 1, "{kind}");
        found[0].clone()
    }

    /// Installs or upgrades it, and does not wait for its pods.
    #[track_caller]
    pub fn apply(&self, values: &Value) {
        self.helm(&["upgrade", "--install", "--create-namespace"], values)
            .ok();
    }

    /// Uninstalls it.
    #[track_caller]
    pub fn uninstall(&self) {
        run(self.host.command("helm").args([
            "uninstall",
            &self.name,
            "--namespace",
            &self.namespace,
        ]))
        .ok();
    }

    /// Its pods that are not on their way out.
    #[track_caller]
    pub fn pods(&self) -> Vec<Value> {
        let Self {
            name, namespace, ..
        } = self;
        let selector = format!("labelSelector=app.kubernetes.io/instance%3D{name}");
        let pods = self
            .host
            .get(&format!("/api/v1/namespaces/{namespace}/pods?{selector}"))
            .ok();
        let mut pods = pods["items"].as_array().unwrap().clone();
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// Where no kubelet does it: starts a container of one of its pods as a process, with the
    /// chart's arguments, its volumes and its service account.
    #[track_caller]
    pub fn start(&self, container: &str) -> Container {
        let pod = eventually("a pod", || self.pods().pop().ok_or("none"))["spec"].take();
        let mut containers = items(&pod["initContainers"]).chain(items(&pod["containers"]));
        let container = containers.find(|found| found["name"] == container).unwrap();
        let port = Port::reserve().unwrap();
        let ops_port = Port::reserve().unwrap();

        let mut outside = vec![
            (
                "0.0.0.0:8443".to_owned(),
                format!("127.0.0.1:{}", port.number()),
            ),
            ("0.0.0.0:5353".to_owned(), "127.0.0.1:0".into()),
            (
                "0.0.0.0:8080".to_owned(),
                format!("127.0.0.1:{}", ops_port.number()),
            ),
        ];
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&pod["volumes"])
                .find(|volume| volume["name"] == mount["name"])
                .unwrap();
            outside.push((text(&mount["mountPath"]).into(), self.mount(volume)));
        }
        let mut command = tools::under_test(self.chart);
        let local = |given: String| {
            outside.iter().fold(given, |given, (inside, outside)| {
                given.replace(&format!("={inside}"), &format!("={outside}"))
            })
        };
        command.args(items(&container["args"]).map(|argument| local(text(argument).into())));
        for variable in items(&container["env"]) {
            command.env(
                text(&variable["name"]),
                &local(format!("={}", text(&variable["value"])))[1..],
            );
        }
        // Those programs are found as in every other test.
        command.env_remove("KUBEVEIL_CONTROL_PLANE_BIN");
        // The images have no folder for temporary files.
        command.env("TMPDIR", "/nonexistent");
        let token = self
            .host
            .service_account_token(&self.namespace, text(&pod["serviceAccountName"]));
        let account = self.host.with_token(&token);
        let process = Process::spawn(command.env("KUBECONFIG", account.kubeconfig()));
        Container {
            process,
            account,
            port,
            ops_port,
        }
    }

    fn mount(&self, volume: &Value) -> String {
        if volume["persistentVolumeClaim"].is_object() {
            return self.data.to_str().unwrap().into();
        }
        let mounted = folder("volume");
        if let Some(name) = volume["secret"]["secretName"].as_str() {
            let path = format!("/api/v1/namespaces/{}/secrets/{name}", self.namespace);
            for (file, content) in self.host.get(&path).ok()["data"].as_object().unwrap() {
                fs::write(mounted.join(file), STANDARD.decode(text(content)).unwrap()).unwrap();
            }
        }
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let map = self
                .host
                .get(&format!(
                    "/api/v1/namespaces/{}/configmaps/{name}",
                    self.namespace
                ))
                .ok();
            for (file, content) in map["data"].as_object().unwrap() {
                fs::write(mounted.join(file), text(content)).unwrap();
            }
        }
        mounted.to_str().unwrap().into()
    }

    fn helm(&self, action: &[&str], values: &Value) -> Output {
        let mut helm = self.host.command("helm");
        helm.args(action)
            .arg(&self.name)
            .arg(source("../deploy/helm").join(self.chart));
        helm.args(["--namespace", &self.namespace, "--values", "-"]);
        Output::of(
            Process::with_input(&helm, values.to_string().as_bytes()),
            PATIENCE * 2,
        )
    }
}

/// A container of a chart, run as a process on loopback. Dropping it kills it.
#[derive(Debug)]
pub struct Container {
    /// The process.
    pub process: Process,
    /// Its service account, at the host.
    pub account: Client,
    port: Port,
    ops_port: Port,
}

impl Container {
    /// Waits until its readiness probe would pass, and returns the URL at which it serves.
    #[track_caller]
    pub fn ready(&mut self) -> String {
        let probe = format!("http://127.0.0.1:{}/readyz", self.ops_port.number());
        eventually("the container to be ready", || {
            assert!(self.process.status().is_none(), "{}", self.process.stderr());
            let answer = run(self
                .account
                .command("curl")
                .args(["--silent", "--fail", &probe]));
            answer.result().map_err(|_| self.process.stderr())
        });
        format!("https://127.0.0.1:{}", self.port.number())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
