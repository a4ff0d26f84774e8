//! What the host enforces by itself, for a tenant that takes a token straight to it.

mod defaults;
mod evaluator;
mod guards;
mod lifecycle;
mod network;
mod policies;
mod revocation;
mod rights;
mod starter;
mod tenant_rules;
mod upkeep;
mod volumes;

use kubeveil_tests::{Client, Response, Tenant, Value, eventually, json};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/rolebindings";
const NETWORK_POLICIES: &str = "/apis/networking.k8s.io/v1/networkpolicies";
const PODS: &str = "/api/v1/pods";
const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";

/// A tenant, and one of its service accounts at the host's own address.
struct Direct {
    tenant: Tenant<'static>,
    client: Client,
    /// The host's name for the tenant's `default`.
    namespace: String,
}

impl Direct {
    /// The account is a tenant admin.
    fn admin(spec: Value) -> Self {
        Self::with_role("admin", spec)
    }

    fn with_role(role: &str, mut spec: Value) -> Self {
        spec["access"] =
            json!([{"role": role, "serviceAccounts": [{"namespace": "default", "name": "bot"}]}]);
        let tenant = Tenant::with_spec(spec);
        let namespace = tenant.host_namespace("default");
        let client = tenant
            .host
            .with_token(&tenant.host.service_account_token(&namespace, "bot"));
        Self {
            tenant,
            client,
            namespace,
        }
    }

    /// A collection, given by its path for all namespaces, in the tenant's `default`.
    fn path(&self, collection: &str) -> String {
        within(&self.namespace, collection)
    }

    /// Has the host check a new object with these fields, without storing it.
    fn try_create(&self, collection: &str, mut fields: Value) -> Response {
        if fields["metadata"].is_null() {
            fields["metadata"] = json!({"name": "sample"});
        }
        self.client
            .post(&format!("{}?dryRun=All", self.path(collection)), &fields)
    }

    #[track_caller]
    fn assert_refused(&self, collection: &str, fields: &Value, cause: &str) {
        let response = self.try_create(collection, fields.clone());
        assert!(
            response.status == 403 && response.text().contains(cause),
            "{fields} should fail with {cause:?}: {response:?}"
        );
    }

    /// Admission learns of a change to the Tenant through a watch, so this waits.
    #[track_caller]
    fn assert_allowed(&self, collection: &str, fields: &Value) {
        eventually(&fields.to_string(), || {
            self.try_create(collection, fields.clone()).result()
        });
    }
}

fn within(namespace: &str, collection: &str) -> String {
    let (api, resource) = collection.rsplit_once('/').unwrap();
    format!("{api}/namespaces/{namespace}/{resource}")
}

/// A pod with these further fields in its spec.
fn pod(mut spec: Value) -> Value {
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "main", "image": "example"}]);
    }
    json!({"metadata": {"name": "sample"}, "spec": spec})
}
