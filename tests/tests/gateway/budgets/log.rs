//! Whoever reads the gateway's log can stop reading, or go away.

use std::process::{Child, Stdio};

use kubeveil_tests::{Gateway, Tenant, json, wait_until};

use crate::support::configmaps;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

#[test]
fn with_an_audit_log_that_nobody_reads_nothing_is_done_unrecorded() {
    let tenant = Tenant::create();
    let gateway = Gateway::replica().arg("--audit-log").start();
    let admin = tenant.admin.at(&gateway.url());
    gateway.kill();
    for is_closed in [true, false] {
        let mut running = Running(gateway.command().stderr(Stdio::piped()).spawn().unwrap());
        let _unread = running.0.stderr.take().filter(|_| !is_closed);
        let is_alive = || {
            gateway
                .ops("/healthz")
                .is_ok_and(|(status, _)| status == 200)
        };
        wait_until("the gateway to start", is_alive);

        let long_line = admin.request(
            "GET",
            &format!("{}/{}", configmaps("default"), "x".repeat(8000)),
        );
        wait_until("the log to stall", || {
            (0..30).any(|_| {
                long_line
                    .clone()
                    .try_send()
                    .is_ok_and(|answer| answer.text().contains("audit log"))
            })
        });
        let refusal = admin
            .post(
                &configmaps("default"),
                &json!({"metadata": {"name": "unrecorded"}}),
            )
            .fails(503);
        assert!(refusal.contains("audit log"), "{refusal}");
        tenant
            .admin
            .get(&format!("{}/unrecorded", configmaps("default")))
            .fails(404);
        assert!(is_alive());
    }
}
