//! A chart of our own with what public ones ask for. `scripts/try-chart` tries those themselves.

use kubeveil_tests::{Tenant, eventually, names, source, wait_until};

const READ_BY_THE_OPERATOR: [&str; 7] = [
    "/api/v1/nodes",
    "/api/v1/persistentvolumes",
    "/api/v1/namespaces/default/secrets",
    "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/apiregistration.k8s.io/v1/apiservices",
    "/apis/demanding.test/v1/jars",
];

#[test]
fn two_default_tenants_install_upgrade_and_uninstall_one() {
    let tenants = [Tenant::create(), Tenant::create()];
    let chart = source("parity/demanding");
    let helm = |tenant: &Tenant, action: &str| {
        tenant
            .admin
            .bash(&format!(
                "helm {action} demanding {} -n default",
                chart.display()
            ))
            .ok()
    };
    for tenant in &tenants {
        helm(tenant, "install");
    }

    for tenant in &tenants {
        helm(tenant, "upgrade");
        let operator = tenant
            .admin
            .with_token(&tenant.admin.service_account_token("default", "operator"));
        for path in READ_BY_THE_OPERATOR {
            eventually(path, || operator.get(path).result());
        }
        wait_until("its pod", || {
            names(&operator.get("/api/v1/namespaces/default/pods").ok()).len() == 1
        });

        tenant
            .admin
            .bash("helm uninstall demanding -n default")
            .ok();
        let kinds = "ingressclasses,priorityclasses,mutatingwebhookconfigurations,validatingwebhookconfigurations";
        wait_until("the host to have nothing of it", || {
            let left = tenant.host.kubectl(&format!("get {kinds} -o name")).ok();
            left.lines().all(|name| !name.contains(&tenant.name))
        });
    }
}
