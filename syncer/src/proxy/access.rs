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

    /// Fails unless a SubjectAccessReview with these attributes in its `field` allows the user.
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
        let spec = json!({
            "user": user.name,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            field: attributes,
        });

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

/// A refusal in the API server's own words, which clients may match on.
fn forbidden(user: &User, attributes: &Value) -> Status {
    let cannot = format!("User {:?} cannot {}", user.name, attributes.text("verb"));
    let path = attributes.text("path");
    if !path.is_empty() {
        return Status::forbidden(format!("forbidden: {cannot} path {path:?}"));
    }

    let group = attributes.text("group");
    let plural = attributes.text("resource");
    let name = attributes.text("name");
    let plural_with = |separator: char, tail: &str| match tail {
        "" => plural.to_owned(),
        tail => format!("{plural}{separator}{tail}"),
    };

    let object = match name {
        "" => plural_with('.', group),
        name => format!("{} {name:?}", plural_with('.', group)),
    };
    let resource = plural_with('/', attributes.text("subresource"));
    let scope = match attributes.text("namespace") {
        "" => "at the cluster scope".to_owned(),
        namespace => format!("in the namespace {namespace:?}"),
    };

    let message = format!(
        "{object} is forbidden: {cannot} resource {resource:?} in API group {group:?} {scope}"
    );
    Status::forbidden(message).about(group, plural, name)
}
