//! The same commands print the same on a plain cluster and for a tenant.

use std::time::Duration;

use kubeveil_tests::{Output, Process, Tenant, go_client, json, source};

pub(crate) fn assert_parity(tenant: &Tenant, cases: &str) {
    let mut runner = tenant.admin.command(source("parity/run"));
    runner.args([
        tenant.host.kubeconfig(),
        tenant.admin.kubeconfig(),
        source(&format!("parity/{cases}.cases")),
    ]);
    Output::of(Process::spawn(&runner), Duration::from_secs(20 * 60)).ok();
}

#[test]
fn everyday() {
    assert_parity(&Tenant::create(), "everyday");
}

#[test]
fn wire() {
    assert_parity(&Tenant::create(), "wire");
}

#[test]
fn crds() {
    assert_parity(&Tenant::create(), "crds");
}

#[test]
fn operations() {
    assert_parity(&Tenant::create(), "operations");
}

#[test]
#[ignore = "needs Go"]
fn client_go() {
    let tenant = Tenant::with_spec(json!({"namespaceLimit": 50}));
    go_client::assert_parity(&tenant.host, &tenant.admin);
}
