//! The commands, as an operator meets them.

mod reports;

use std::{fs, net::TcpListener, path::Path, process::Command};

use kubeveil_control_plane::Port;
use kubeveil_tests::{
    Client, Gateway, Host, Output, Process, Tenant, eventually, folder, json, run, tools,
    wait_until,
};

const ANY_PORTS: &str = "--listen 127.0.0.1:0 --ops-listen 127.0.0.1:0";

fn kubeveil(arguments: &str) -> Command {
    let mut command = tools::under_test("kubeveil");
    command.args(arguments.split_whitespace());
    command
}

pub(crate) fn as_client(client: &Client, arguments: &str) -> Command {
    let mut command = kubeveil(arguments);
    command.arg("--kubeconfig").arg(client.kubeconfig());
    command
}

#[track_caller]
fn assert_one_line_failure(output: Output, advice: &str) {
    assert_eq!(
        (output.code, &*output.stdout, output.stderr.lines().count()),
        (Some(1), "", 1),
        "{output:?}"
    );
    output.fails(advice);
}

#[test]
fn usage_errors_exit_with_2_and_show_the_right_spelling() {
    for (arguments, advice) in [
        (
            "serve --tls-san a.test,https://b.test:8443",
            "write b.test,",
        ),
        ("serve --listen 8443", "127.0.0.1:8443"),
        ("tenant create Team_A", "lower-case"),
        ("kubeconfig acme --ttl 30", "with a unit"),
        ("kubeconfig acme --server a.test", "https://"),
        ("kubeconfig acme --group dev", "--user"),
        ("revoke acme", "--user"),
        ("tenant list -o xml", "table, json, yaml"),
        ("tenant list --log-level loud", "the levels are"),
        ("explain --tenant acme", "--filename"),
        (
            "doctor --service-account gateway",
            "kubeveil-system/kubeveil",
        ),
        ("dev --context other", "host of its own"),
    ] {
        let output = run(&kubeveil(arguments));
        assert_eq!(output.code, Some(2), "{output:?}");
        output.fails(advice);
    }
    run(kubeveil("serve").env("KUBEVEIL_TLS_SAN", "a.test:443")).fails("write a.test,");
}

#[test]
fn other_failures_are_one_line_that_says_what_to_do() {
    let tenant = Tenant::create();
    let closed = Port::reserve().unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = folder("config").join("bad.yaml");
    fs::write(
        &config,
        "apiVersion: kubeveil.dev/v1alpha1\nreadnodes: true\n",
    )
    .unwrap();
    let damaged = config.with_file_name("damaged.kubeconfig");
    fs::write(&damaged, "users:\n- name: a\n\tuser: {token: secret}\n").unwrap();
    let unreachable = tenant
        .host
        .at(&format!("https://127.0.0.1:{}", closed.number()));
    for (command, advice) in [
        (kubeveil("tenant list"), "give --kubeconfig"),
        (
            kubeveil("tenant list --kubeconfig absent"),
            "cannot read the kubeconfig absent",
        ),
        (
            kubeveil(&format!("tenant list --kubeconfig {}", damaged.display())),
            "line ",
        ),
        (
            as_client(&unreachable, &format!("serve {ANY_PORTS}")),
            "check that it runs",
        ),
        (as_client(&tenant.admin, "tenant list"), "give the host's"),
        (
            as_client(&tenant.host, "tenant list --context absent"),
            "pick a context",
        ),
        (
            as_client(&tenant.host, "kubeconfig absent"),
            "there is no tenant absent",
        ),
        (
            as_client(&tenant.host, "tenant delete absent"),
            "there is no tenant absent",
        ),
        (
            as_client(&tenant.host, &format!("tenant create {}", tenant.name)),
            "exists already",
        ),
        (
            kubeveil(&format!("serve --listen {}", taken.local_addr().unwrap())),
            "another address with --listen",
        ),
        (
            kubeveil(&format!("serve --config {}", config.display())),
            "line 2",
        ),
    ] {
        assert_one_line_failure(run(&command), advice);
    }
}

#[test]
fn a_deleted_tenant_is_gone_and_its_credentials_do_not_open_its_successor() {
    let gateway = Gateway::shared();
    let admin = || {
        Client::from_kubeconfig(
            &gateway
                .kubeveil(&format!("kubeconfig reborn --server {}", gateway.url()))
                .ok(),
        )
    };
    assert_eq!(
        gateway.kubeveil("tenant create reborn").ok(),
        "tenant reborn created\n"
    );
    let first = admin();
    first.kubectl("create configmap old").ok();
    first.create_namespace("shop");
    wait_until("the list to count it", || {
        gateway
            .kubeveil("tenant list")
            .ok()
            .lines()
            .any(|row| row.split_whitespace().take(3).eq(["reborn", "Ready", "3"]))
    });

    assert_eq!(
        gateway.kubeveil("tenant delete reborn").ok(),
        "tenant reborn deleted\n"
    );
    assert!(
        !gateway
            .host()
            .admin
            .kubectl("get namespaces,tenants -o name")
            .ok()
            .contains("reborn")
    );
    gateway.kubeveil("tenant create reborn").ok();
    admin().kubectl("get configmap old").fails("NotFound");
    first.get("/api/v1/namespaces").fails(401);
}

#[test]
fn revoke_ends_one_users_present_credentials_and_streams() {
    let tenant = Tenant::with_spec(json!({"access": [{"role": "view", "groups": ["dev"]}]}));
    let ann = tenant.user("ann", &["dev"]);
    let bob = tenant.user("bob", &["dev"]);
    let maps = "/api/v1/namespaces/default/configmaps";
    let watch = ann.watch(&format!("{maps}?watch=1"));
    tenant
        .gateway()
        .kubeveil(&format!("revoke {} --user ann", tenant.name))
        .ok();
    watch.rest();
    ann.get(maps).fails(401);
    bob.get(maps).ok();
    tenant.user("ann", &["dev"]).get(maps).ok();
}

/// One story, because each new host is costly.
#[test]
fn a_new_host_is_set_up_step_by_step_and_served_with_the_gateways_own_role() {
    let host = Host::start();
    let admin = |arguments: &str| run(&as_client(&host.admin, arguments));
    assert_one_line_failure(admin(&format!("serve {ANY_PORTS}")), "run `kubeveil init`");
    let manifests = admin("init --dry-run").ok();
    host.admin
        .kubectl_with_input("create --dry-run=server -f -", &manifests)
        .ok();
    assert_one_line_failure(admin("tenant list"), "run `kubeveil init`");

    for racer in [(); 3].map(|()| Process::spawn(&as_client(&host.admin, "init"))) {
        Output::of(racer, kubeveil_tests::PATIENCE).ok();
    }
    let secret = || {
        host.admin
            .get("/api/v1/namespaces/kubeveil-system/secrets/kubeveil-ca")
            .ok()
    };
    let first = secret();
    admin("init").ok();
    assert_eq!(secret(), first);
    assert_one_line_failure(
        admin("tenant create early --timeout 1s"),
        "once `kubeveil serve` runs",
    );

    let gateway = Gateway::builder(&host).with_own_role().start();
    let tenant = Tenant::on(
        &gateway,
        json!({"namespaceQuota": {"pods": 1}, "access": [{"role": "edit", "users": ["ann"]}]}),
    );
    let policy_binding =
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/kubeveil-services";
    host.admin.delete(policy_binding).ok();
    let found_by_itself =
        Client::from_kubeconfig(&admin(&format!("kubeconfig {}", tenant.name)).ok());
    found_by_itself.bash("kubectl create namespace shop; kubectl label namespace shop team=x; kubectl get configmaps -A; kubectl delete namespace shop").ok();
    tenant
        .service_account("default", "bot")
        .kubectl("auth whoami")
        .ok();
    admin("tenant delete early").ok();

    host.control_plane().stop_api_server();
    wait_until("readiness to name the host", || {
        gateway
            .ops("/readyz")
            .is_ok_and(|(code, why)| code == 503 && why.starts_with("host:"))
    });
    kubeveil_tests::block_on(host.control_plane().restart_api_server()).unwrap();
    wait_until("readiness", || gateway.ops("/readyz").unwrap().0 == 200);
    admin("tenant create late").ok();
    eventually("the deleted policy binding to be back", || {
        host.admin.get(policy_binding).result()
    });
    assert!(gateway.terminate().success());
}

#[test]
fn dev_keeps_its_data_and_kubeconfigs_across_a_restart() {
    let data = folder("dev").join("with space");
    let start = || {
        let dev = Process::spawn(
            kubeveil("dev --data-dir")
                .arg(&data)
                .env("PATH", tools::binaries().search_path()),
        );
        dev.wait_for_output("export KUBECONFIG=");
        let path = run(Command::new("sh")
            .arg("-c")
            .arg(format!("{}printf %s \"$KUBECONFIG\"", dev.stdout())))
        .ok();
        assert!(Path::new(&path).starts_with(&data) && dev.stderr().contains("admin.kubeconfig"));
        (
            dev,
            Client::from_kubeconfig(&fs::read_to_string(path).unwrap()),
        )
    };
    let (mut dev, before) = start();
    before.kubectl("create configmap kept").ok();
    dev.signal("TERM");
    assert!(dev.wait().success());

    let (_dev, after) = start();
    after.kubectl("get configmap kept").ok();
    before.kubectl("get configmap kept").ok();
}
