//! Shorthands for common requests and programs.

use std::process::Command;

use crate::{
    Client, Output, PATIENCE, Process, Request, Response, Value, Watch, eventually, json, leak,
    tools,
};

/// Requests.
impl Client {
    /// A request to which headers and a body can be added.
    pub fn request(&self, method: &str, path: &str) -> Request {
        Request::new(self.clone(), method, path)
    }

    /// Sends a GET.
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.request("GET", path).send()
    }

    /// Sends a POST of JSON.
    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.request("POST", path).json(body).send()
    }

    /// Sends a PUT of JSON.
    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Response {
        self.request("PUT", path).json(body).send()
    }

    /// Sends a merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Response {
        self.request("PATCH", path)
            .body("application/merge-patch+json", patch.to_string())
            .send()
    }

    /// Sends a DELETE.
    #[track_caller]
    pub fn delete(&self, path: &str) -> Response {
        self.request("DELETE", path).send()
    }

    /// Opens a watch. `path` has the whole query, `watch=1` included.
    #[track_caller]
    pub fn watch(&self, path: &str) -> Watch {
        self.request("GET", path).watch()
    }

    /// The server's minor version, such as 34.
    #[track_caller]
    pub fn minor_version(&self) -> u32 {
        self.get("/version").ok()["minor"]
            .as_str()
            .unwrap()
            .trim_end_matches('+')
            .parse()
            .unwrap()
    }

    /// Creates a namespace, and waits for what the controllers put in it.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}))
            .ok();
        self.wait_for_namespace(name);
    }

    /// Waits for what the controllers put in each namespace.
    #[track_caller]
    pub fn wait_for_namespace(&self, name: &str) {
        for object in ["serviceaccounts/default", "configmaps/kube-root-ca.crt"] {
            eventually(object, || {
                self.get(&format!("/api/v1/namespaces/{name}/{object}"))
                    .result()
            });
        }
    }

    /// Makes a service account unless it exists, and returns a token of it.
    #[track_caller]
    pub fn service_account_token(&self, namespace: &str, name: &str) -> String {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        let created = self.post(&accounts, &json!({"metadata": {"name": name}}));
        assert!(matches!(created.status, 201 | 409), "{created:?}");
        let issued = self
            .post(&format!("{accounts}/{name}/token"), &json!({"spec": {}}))
            .ok();
        issued["status"]["token"].as_str().unwrap().into()
    }
}

/// Programs.
impl Client {
    /// A command that has this client as `KUBECONFIG`, the tools on `PATH`, and a home folder of
    /// its own.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let kubeconfig = self.kubeconfig();
        let mut command = Command::new(program);
        command
            .env("PATH", tools::search_path())
            .env("KUBECONFIG", &kubeconfig);
        let home = kubeconfig.parent().unwrap();
        command
            .env("HOME", home)
            .env("TMPDIR", home)
            .env_remove("XDG_CACHE_HOME");
        tools::without_proxy(&mut command);
        command
    }

    /// Runs kubectl. The arguments are split at spaces.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> Output {
        self.kubectl_with_input(arguments, "")
    }

    /// Runs kubectl with `input` on its standard input.
    #[track_caller]
    pub fn kubectl_with_input(&self, arguments: &str, input: &str) -> Output {
        self.run(
            self.command("kubectl").args(arguments.split_whitespace()),
            input,
        )
    }

    /// Runs a bash script that stops at its first failure.
    #[track_caller]
    pub fn bash(&self, script: &str) -> Output {
        self.run(
            self.command("bash")
                .args(["-euo", "pipefail", "-c", script]),
            "",
        )
    }

    #[track_caller]
    fn run(&self, command: &Command, input: &str) -> Output {
        let output = Output::of(Process::with_input(command, input.as_bytes()), PATIENCE * 2);
        self.check(
            &output.command,
            [&*output.stdout, &output.stderr].join("\n").as_bytes(),
        );
        output
    }

    /// Fails the test if this client is checked, and `shown` holds a host name.
    #[track_caller]
    pub fn check(&self, origin: &str, shown: &[u8]) {
        if self.is_checked {
            leak::assert_no_host_name(origin, shown);
        }
    }
}
