//! Whether the virtual cluster allows a call.

use http::{Method, StatusCode};
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Identity, Route, Status, Upstream, User};
use kubeveil_translate::{ApiRequest, Resource, Target, Verb};
use serde_json::{Value, json};

const NO_UPGRADE: &str = "Upgrade request required";

/// Asks the virtual API server about what it will not see itself.
pub(super) struct Access(pub(super) Upstream);

impl Access {
    pub(super) async fn authorize(&self, user: &User, request: &ApiRequest) -> Result<(), Status> {
        let resource = match &request.target {
            Target::Resource(resource) => resource,
            Target::Other(path) => {
                let attributes = json!({"path": path, "verb": request.verb.as_str()});
                return self
                    .require(user, "nonResourceAttributes", attributes)
                    .await;
            }
        };
        // A WebSocket starts with GET, but the right to read must not open a shell.
        let attributes = json!({
            "verb": if is_tunnel(resource) { "create" } else { request.verb.as_str() },
            "group": resource.group,
            "version": resource.version,
            "resource": resource.plural,
            "subresource": resource.subresource,
            "namespace": resource.namespace,
            "name": resource.name,
        });
        self.require(user, "resourceAttributes", attributes).await
    }

    /// Asks the virtual cluster's admission about a tunnel, by making the call with no upgrade. The
    /// API server looks for that after admission, and before it would dial the node.
    pub(super) async fn admit(&self, user: &User, request: &ApiRequest) -> Result<(), Status> {
        if !request.resource().is_some_and(is_tunnel) {
            return Ok(());
        }
        let mut trial = Call::new(Method::POST, "/")?;
        trial.request = request.clone();
        trial.request.verb = Verb::Create;
        let answer = Route::new(&self.0, &Identity::impersonate(user)?)
            .forward(&trial)
            .await?;
        match Status::check(answer).await {
            Err(status)
                if status.code() == StatusCode::BAD_REQUEST && status.message() == NO_UPGRADE =>
            {
                Ok(())
            }
            Err(status) => Err(status),
            Ok(_) => Err(Status::bad_gateway(
                "the virtual API server has opened a tunnel by itself",
            )),
        }
    }

    pub(super) async fn require(
        &self,
        user: &User,
        field: &str,
        attributes: Value,
    ) -> Result<(), Status> {
        let mut call = Call::new(
            Method::POST,
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        )?;
        let spec = json!({"user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra, field: attributes});
        call.set_json(&json!({"spec": spec}))?;
        let review: Value = Route::new(&self.0, &Identity::own()).json(&call).await?;
        if *review.at("status.allowed") == true {
            Ok(())
        } else {
            Err(forbidden(user, &attributes))
        }
    }
}

fn is_tunnel(resource: &Resource) -> bool {
    matches!(
        resource.subresource.as_deref(),
        Some("exec" | "attach" | "portforward")
    )
}

/// In the API server's words.
fn forbidden(user: &User, attributes: &Value) -> Status {
    let [verb, group, plural, subresource, namespace, name, path] = [
        "verb",
        "group",
        "resource",
        "subresource",
        "namespace",
        "name",
        "path",
    ]
    .map(|field| attributes.text(field));
    let cannot = format!("User {:?} cannot {verb}", user.name);
    if !path.is_empty() {
        return Status::forbidden(format!("forbidden: {cannot} path {path:?}"));
    }
    let joined = |separator, tail: &str| {
        if tail.is_empty() {
            plural.to_owned()
        } else {
            format!("{plural}{separator}{tail}")
        }
    };
    let object = if name.is_empty() {
        joined('.', group)
    } else {
        format!("{} {name:?}", joined('.', group))
    };
    let scope = if namespace.is_empty() {
        "at the cluster scope".to_owned()
    } else {
        format!("in the namespace {namespace:?}")
    };
    let message = format!(
        "{object} is forbidden: {cannot} resource {:?} in API group {group:?} {scope}",
        joined('/', subresource)
    );
    Status::forbidden(message).about(group, plural, name)
}
