//! A stopped vcluster 0.21 or later, in the formats of its source. vcluster itself does not run: a
//! plain control plane with keys in its layout writes the state.

use std::{collections::BTreeMap, fs, path::PathBuf, thread, time::Duration};

use kubeveil_control_plane::{ControlPlane, Pki, Port, Program};
use kubeveil_syncer::Names;
use kubeveil_tests::{Client, Login, Value, block_on, folder, json, run, tools};

use crate::{
    storage::{claim, volume},
    support::{Json, Object},
};

const MARKER: &str = "vcluster.loft.sh";
/// RSA keys in PKCS#1. `server-ca` is as after a migration from k3s.
const KEYS: &str = r#"
for name in ca server-ca front-proxy-ca admin sa; do openssl genrsa -traditional -out $name.key 2048; done
for name in ca server-ca front-proxy-ca; do openssl req -x509 -key $name.key -subj /CN=$name -out $name.crt; done
openssl req -x509 -key admin.key -subj /O=system:masters/CN=kubernetes-super-admin -CA ca.crt -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth -out admin.crt
openssl rsa -in sa.key -pubout -out sa.pub
cp ca.crt client-ca.crt && cp ca.key client-ca.key
"#;

pub(crate) struct Vcluster {
    pub(crate) host: Client,
    pub(crate) name: String,
    /// As its volume would be with an embedded etcd.
    pub(crate) volume: PathBuf,
    /// Its admin and its pod, who trust only its server's CA.
    pub(crate) callers: Vec<Client>,
    node: String,
    keys: BTreeMap<String, String>,
}

impl Vcluster {
    /// It has the namespace of its own name, and there a pod on `node`, with a Service and a claim.
    pub(crate) fn stopped(host: &Client, name: &str, node: &str, has_server_ca: bool) -> Self {
        let mut vcluster = Self {
            host: host.clone(),
            name: name.into(),
            volume: folder("vcluster"),
            callers: Vec::new(),
            node: node.into(),
            keys: keys(host, has_server_ca),
        };
        vcluster.install();
        vcluster.callers = vcluster.run();
        vcluster
    }

    pub(crate) fn on_host(&self, resource: &str, name: &str) -> Object {
        Object::new(&self.host, resource, &self.name, name)
    }

    pub(crate) fn copy(&self, resource: &str, name: &str) -> Object {
        self.on_host(
            resource,
            &Names::new(&self.name, &self.name).namespaced("shop", name),
        )
    }

    /// The UIDs of the host objects that must outlive a takeover.
    pub(crate) fn uids(&self) -> Vec<String> {
        let kept = [
            self.copy("pods", "web"),
            self.copy("persistentvolumeclaims", "data"),
            self.copy("services", "web"),
            self.on_host("services", &self.name),
        ];
        let live = kept
            .iter()
            .map(Object::get)
            .filter(|object| !object.is_terminating());
        live.map(|object| object.uid().to_owned()).collect()
    }

    /// A release with the objects of vcluster's chart that matter here, and its Secrets.
    fn install(&self) {
        let name = &self.name;
        let labels = json!({"app": "vcluster", "release": name});
        let object = |api_version: &str, kind: &str, name: &str, mut object: Value| {
            object.set("apiVersion", api_version);
            object.set("kind", kind);
            object["metadata"] = json!({"name": name, "labels": labels});
            object.to_string()
        };
        let pod = json!({
            "initContainers": [{"name": "kubernetes", "image": format!("ghcr.io/loft-sh/kubernetes:v{}.1", tools::binaries().version())}],
            "containers": [{"name": "syncer", "image": "ghcr.io/loft-sh/vcluster-oss:0.30.0", "securityContext": {"runAsUser": 0}}],
        });
        let set = json!({"replicas": 0, "serviceName": "headless", "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let ports = json!([{"name": "https", "port": 443, "targetPort": 8443}, {"name": "kubelet", "port": 10250, "targetPort": 8443}]);
        let config = "networking:\n  advanced:\n    clusterDomain: cluster.local\n";
        let objects = [
            object("apps/v1", "StatefulSet", name, json!({"spec": set})),
            object(
                "v1",
                "Service",
                name,
                json!({"spec": {"selector": labels, "ports": ports}}),
            ),
            object(
                "v1",
                "ServiceAccount",
                &format!("vc-workload-{name}"),
                json!({}),
            ),
            object(
                "v1",
                "Secret",
                &format!("vc-config-{name}"),
                json!({"stringData": {"config.yaml": config}}),
            ),
        ];

        let chart = folder("chart");
        fs::create_dir(chart.join("templates")).unwrap();
        fs::write(
            chart.join("Chart.yaml"),
            "{apiVersion: v2, name: vcluster, version: 0.30.0}",
        )
        .unwrap();
        fs::write(chart.join("templates/all.yaml"), objects.join("\n---\n")).unwrap();
        let mut helm = self.host.command("helm");
        helm.args([
            "install",
            name,
            "--create-namespace",
            "--set=telemetry.enabled=false",
            "--namespace",
            name,
        ]);
        run(helm.arg(chart)).ok();
        self.host.wait_for_namespace(name);

        let owned = |data: Value| json!({"metadata": {"ownerReferences": self.owners()}, "stringData": data});
        self.on_host("secrets", &format!("{name}-certs"))
            .create(owned(json!(self.keys)));
        self.on_host("secrets", &format!("vc-{name}")).create(owned(
            json!({"certificate-authority": self.keys["server-ca.crt"]}),
        ));
        let node_labels = json!({format!("{MARKER}/belongs-to"): name});
        let node =
            json!({"metadata": {"labels": node_labels}, "spec": {"ports": [{"port": 10250}]}});
        self.on_host("services", &format!("{name}-node-{}", self.node))
            .create(node);
    }

    fn owners(&self) -> Value {
        let service = self.on_host("services", &self.name).get();
        json!([{"apiVersion": "v1", "kind": "Service", "name": self.name, "uid": service.uid()}])
    }

    /// Runs its control plane for long enough to fill it, and returns its callers.
    fn run(&self) -> Vec<Client> {
        let controllers = "--controllers=*,-nodelifecycle,-persistentvolume-binder,-attachdetach";
        let builder = ControlPlane::builder(tools::binaries().clone(), &self.volume)
            .pki(Pki::from_pems(&self.keys).unwrap())
            .flag(Program::ControllerManager, controllers);
        let control_plane = block_on(builder.start()).unwrap();
        let inner =
            Client::from_kubeconfig(&fs::read_to_string(control_plane.kubeconfig()).unwrap());
        inner.create_namespace("shop");
        self.add_cluster_parts(&inner);
        let pod = self.add_workload(&inner);

        let request = json!({"spec": {
            "audiences": ["https://kubernetes.default.svc.cluster.local", "https://kubernetes.default.svc"],
            "expirationSeconds": 315_360_000,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": pod.uid()},
        }});
        let token = inner
            .post(
                "/api/v1/namespaces/shop/serviceaccounts/default/token",
                &request,
            )
            .ok();
        // etcd writes its database ten times a second, and is killed here.
        thread::sleep(Duration::from_secs(1));

        let admin = Login::Certificate {
            chain: self.keys["admin.crt"].clone(),
            key: self.keys["admin.key"].clone(),
        };
        let logins = [admin, Login::Token(token.text("status.token").into())];
        logins
            .map(|login| Client::new(inner.server(), &self.keys["server-ca.crt"], login))
            .into()
    }

    /// What vcluster itself keeps inside.
    fn add_cluster_parts(&self, inner: &Client) {
        let node = json!({"metadata": {"labels": {format!("{MARKER}/fake-node"): "true"}}});
        Object::new(inner, "nodes", "", &self.node).create(node);

        let dns = json!({"k8s-app": "vcluster-kube-dns"});
        let template = json!({"metadata": {"labels": dns}, "spec": {"containers": [{"name": "coredns", "image": "coredns"}]}});
        let deployment = json!({"spec": {"replicas": 0, "selector": {"matchLabels": dns}, "template": template}});
        Object::new(inner, "deployments", "kube-system", "coredns").create(deployment);
        self.add_service(inner, "kube-system", "kube-dns", &dns);

        let replicated = json!({"metadata": {"labels": {format!("{MARKER}/controlled-by"): "vcluster"}}, "spec": {"clusterIP": "None"}});
        Object::new(inner, "services", "shop", "replicated").create(replicated);
        Object::new(inner, "configmaps", "shop", "imported")
            .create(json!({"data": {"age": "old"}}));
        self.on_host("configmaps", "offered")
            .create(json!({"data": {"age": "new"}}));

        let in_its_process = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
        Object::new(inner, "services", "kube-system", "metrics-server").create(in_its_process);
        let service = json!({"namespace": "kube-system", "name": "metrics-server", "port": Port::reserve().unwrap().number()});
        Object::new(inner, "apiservices", "", "v1beta1.metrics.k8s.io").create(json!({"spec": {
            "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "insecureSkipTLSVerify": true, "service": service,
        }}));
    }

    /// Returns the virtual pod.
    fn add_workload(&self, inner: &Client) -> Value {
        let inside = |resource, name| Object::new(inner, resource, "shop", name);
        inside("configmaps", "deleted").create(json!({}));
        inside("configmaps", "deleted").delete();
        inside("configmaps", "changed").create(json!({"data": {"text": "first"}}));
        inside("configmaps", "changed").patch(json!({"data": {"text": "last".repeat(10_000)}}));
        self.add_service(inner, "shop", "web", &json!({"app": "web"}));
        self.add_claim(inner);

        let mount = json!({"name": "data", "mountPath": "/data"});
        let pod = |claim: &str, image: &str| {
            json!({
                "metadata": {"labels": {"app": "web"}},
                "spec": {
                    "automountServiceAccountToken": false,
                    "containers": [{"name": "app", "image": image, "volumeMounts": [mount]}],
                    "nodeName": self.node,
                    "terminationGracePeriodSeconds": 1,
                    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
                },
            })
        };
        inside("pods", "web").create(pod("data", "translated:1"));
        let running = json!({"status": {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}});
        let original = inside("pods", "web").merge("status", running);

        let mut copy = pod(&format!("data-x-shop-x-{}", self.name), "busybox:lab");
        copy.set(
            "spec.serviceAccountName",
            format!("vc-workload-{}", self.name),
        );
        copy["metadata"]["annotations"][format!("{MARKER}/token-abcdefgh")] = "mounted".into();
        self.copy("pods", "web")
            .create(self.marked(copy, &original));
        original
    }

    fn add_claim(&self, inner: &Client) {
        let disk = Object::new(&self.host, "persistentvolumes", "", &self.name);
        disk.create(volume(&self.name));
        let data = Object::new(inner, "persistentvolumeclaims", "shop", "data");
        let original = data.create(claim(&self.name));
        let copy = self.copy("persistentvolumeclaims", "data");
        copy.create(self.marked(claim(&self.name), &original));
        let bound = copy.becomes("status.phase", "Bound");
        data.patch(json!({"spec": {"volumeName": self.name}}));
        data.merge("status", json!({"status": bound["status"]}));

        let mut fake = json!({"metadata": {"labels": {format!("{MARKER}/fake-pv"): "true"}}, "spec": disk.get()["spec"]});
        fake.remove("spec.hostPath");
        fake.set("spec.flexVolume.driver", "fake");
        fake.set("spec.persistentVolumeReclaimPolicy", "Delete");
        fake.set(
            "spec.claimRef",
            json!({"namespace": "shop", "name": "data", "uid": original.uid()}),
        );
        Object::new(inner, "persistentvolumes", "", &self.name).create(fake);
    }

    /// The host picks the address, so its Service comes first.
    fn add_service(&self, inner: &Client, namespace: &str, name: &str, selector: &Value) {
        let copy = self.on_host("services", &format!("{name}-x-{namespace}-x-{}", self.name));
        let mut service = json!({"spec": {"selector": selector, "ports": [{"port": 53}]}});
        let address = copy.create(service.clone())["spec"]["clusterIP"].take();
        service.set("spec.clusterIP", address);
        let original = Object::new(inner, "services", namespace, name).create(service);
        let mut marked = self.marked(json!({}), &original);
        marked["spec"]["selector"] = marked["metadata"]["labels"].clone();
        copy.patch(marked);
    }

    fn marked(&self, mut copy: Value, original: &Value) -> Value {
        let metadata = &mut copy["metadata"];
        metadata["ownerReferences"] = self.owners();
        for (key, value) in [
            ("managed-by", &*self.name),
            ("namespace", original.namespace()),
        ] {
            metadata["labels"][format!("{MARKER}/{key}")] = value.into();
        }
        for (key, value) in [
            ("object-name", original.name()),
            ("object-namespace", original.namespace()),
            ("object-uid", original.uid()),
            (
                "object-kind",
                &format!("/v1, Kind={}", original.text("kind")),
            ),
        ] {
            metadata["annotations"][format!("{MARKER}/{key}")] = value.into();
        }
        copy
    }
}

fn keys(host: &Client, has_server_ca: bool) -> BTreeMap<String, String> {
    let folder = folder("keys");
    let one_ca = if has_server_ca {
        ""
    } else {
        "cp ca.crt server-ca.crt && cp ca.key server-ca.key"
    };
    host.bash(&format!("cd {}{KEYS}{one_ca}", folder.display()))
        .ok();
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files
        .map(|file| {
            (
                file.file_name().into_string().unwrap(),
                fs::read_to_string(file.path()).unwrap(),
            )
        })
        .collect()
}
