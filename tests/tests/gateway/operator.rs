//! An operator lives the same life on a plain cluster and in a tenant, beside a tenant that gives
//! the same CRDs another schema.

use std::thread;

use kubeveil_tests::{Host, Tenant, json, operator::Operator};

#[test]
#[ignore = "needs Go"]
fn with_crds_and_a_conversion_webhook() {
    assert_parity("");
}

#[test]
#[ignore = "needs Go"]
fn with_admission_webhooks() {
    assert_parity("--admission");
}

fn assert_parity(extra_flags: &str) {
    let flags = ["memory", "disk"].map(|schema| format!("--schema={schema} {extra_flags}"));
    let (expected, actual) = thread::scope(|scope| {
        let plain = flags
            .each_ref()
            .map(|flags| scope.spawn(move || on_a_plain_cluster(flags)));
        let actual = in_two_tenants(&flags);
        (plain.map(|run| run.join().unwrap()), actual)
    });
    assert_ne!(expected[0], expected[1]);
    for (expected, actual) in expected.iter().zip(&actual) {
        assert_same(expected, actual);
    }
}

/// A cluster holds only one of the schemas. And while its conversion webhook is down, it deletes no
/// namespace, so this is not the shared host.
fn on_a_plain_cluster(flags: &str) -> String {
    let cluster = Host::start();
    let operator = Operator::install(&cluster.admin, flags);
    let life = operator.check();
    restart_and_remove(operator, life)
}

/// Both tenants have their CRDs all through both checks. The second still uses its own after the
/// first has deleted those of the same names.
fn in_two_tenants(flags: &[String; 2]) -> [String; 2] {
    let spec = json!({"allow": {"webhookHosts": ["127.0.0.1"]}});
    let tenants = [Tenant::with_spec(spec.clone()), Tenant::with_spec(spec)];
    let first = Operator::install(&tenants[0].admin, &flags[0]);
    let second = Operator::install(&tenants[1].admin, &flags[1]);
    let (first_life, second_life) = thread::scope(|scope| {
        let second_life = scope.spawn(|| second.check());
        (first.check(), second_life.join().unwrap())
    });
    [
        restart_and_remove(first, first_life),
        restart_and_remove(second, second_life),
    ]
}

/// Returns the whole transcript.
fn restart_and_remove(mut operator: Operator, life: String) -> String {
    operator.restart();
    life + &operator.remove()
}

fn assert_same(expected: &str, actual: &str) {
    let differences: Vec<_> = expected
        .lines()
        .zip(actual.lines())
        .filter(|(expected, actual)| expected != actual)
        .map(|(expected, actual)| format!(" plain: {expected}\ntenant: {actual}"))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert_eq!(expected.lines().count(), actual.lines().count());
}
