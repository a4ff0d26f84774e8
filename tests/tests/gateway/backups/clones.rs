//! Clones, and files that ask for more than a tenant may have.

use std::fs;

use kubeveil_tests::{Tenant, eventually, folder, json, run};

use super::{TENANTS, admin_of, command, edit, kubeveil};
use crate::previews::pipeline;

#[test]
fn a_preview_starts_as_a_clone_of_what_its_pipeline_may_read() {
    let staging = Tenant::with_spec(json!({"allow": {"ingressHosts": ["clone.test"]}}));
    let gateway = staging.gateway();
    staging
        .admin
        .bash(
            "kubectl create secret generic db --from-literal password=staging
        kubectl create service clusterip web --tcp 80
        kubectl create ingress web --rule clone.test/=web:80
        kubectl create clusterrole reader --verb list --resource '*.*'
        kubectl create clusterrolebinding reader --clusterrole reader --user ci",
        )
        .ok();
    let ci = pipeline("cloning-ci");
    let clone = |flags: &str| {
        let arguments = format!(
            "tenant clone {} pr-40 --template preview --ttl 1h {flags}",
            staging.name
        );
        run(&command(gateway, &ci, &arguments))
    };
    let reading_as = |user| {
        format!(
            "--source-kubeconfig {}",
            staging.user(user, &[]).kubeconfig().display()
        )
    };

    clone("").fails("spec.owner");
    clone(&reading_as("stranger")).fails("cannot read the tenant");
    staging.host.get(&format!("{TENANTS}/pr-40")).fails(404);
    let as_reader = reading_as("ci");
    clone(&as_reader).fails("ingresses.networking.k8s.io/default/web was refused");
    clone(&format!("{as_reader} --skip ingresses")).ok();
    assert!(clone(&as_reader).ok().contains("already"));

    let preview = admin_of(gateway, "pr-40");
    assert_eq!(
        preview.kubectl("get secrets,ingresses -o name").ok(),
        "secret/db\n"
    );
    preview.kubectl("get service web").ok();
    let spec = staging.host.get(&format!("{TENANTS}/pr-40")).ok()["spec"].take();
    assert!(
        spec["allow"].is_null() && spec["expiresAt"].is_string(),
        "{spec}"
    );
    kubeveil(gateway, &format!("tenant clone pr-40 {}", staging.name)).fails("is no clone");
}

#[test]
fn a_file_that_is_cut_or_asks_for_more_gives_nothing() {
    let tenant = Tenant::create();
    let gateway = tenant.gateway();
    tenant
        .admin
        .bash(
            "kubectl create rolebinding devs --clusterrole view --group devs
        kubectl create deployment web --image none",
        )
        .ok();
    let file = folder("backup").join("acme.backup");
    kubeveil(
        gateway,
        &format!("tenant backup {} -o {}", tenant.name, file.display()),
    )
    .ok();
    let name = format!("copy-{}", tenant.name);
    let restore = |flags| {
        kubeveil(
            gateway,
            &format!("tenant restore {name} -f {} {flags}", file.display()),
        )
    };

    let whole = fs::read(&file).unwrap();
    fs::write(&file, &whole[..whole.len() - 4]).unwrap();
    restore("").fails("it is cut short");
    fs::write(&file, whole).unwrap();
    restore("--skip ingress").fails("give a plural");
    edit(&file, |backup| {
        backup
            .replacen(r#""spec":{}"#, r#""spec":{"podSecurity":"privileged"}"#, 1)
            .replacen(
                r#""name":"devs","namespace""#,
                r#""name":"kubeveil-devs","namespace""#,
                1,
            )
    });
    assert!(
        restore("")
            .fails("--accept-settings")
            .contains("podSecurity: privileged")
    );
    tenant.host.get(&format!("{TENANTS}/{name}")).fails(404);

    kubeveil(gateway, &format!("tenant create {name}")).ok();
    restore("--accept-settings").fails("belong to the gateway");
    let copy = admin_of(gateway, &name);
    copy.kubectl("get deployment web").fails("not found");
    restore("--skip rolebindings/default/kubeveil-devs").ok();
    eventually("the workload", || {
        copy.kubectl("get deployment web").result()
    });
    assert_eq!(
        tenant.host.get(&format!("{TENANTS}/{name}")).ok()["spec"],
        json!({})
    );
}
