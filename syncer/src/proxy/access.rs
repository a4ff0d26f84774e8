//! Who is calling, and whether the virtual cluster's RBAC lets them.

use http::Method;
use kubeveil_controller::Json;
use kubeveil_proxy::{
    Authenticator, Call, Credentials, FrontProxy, Identity, Route, Status, TokenReviews, Upstream, User,
};
use kubeveil_translate::{ApiRequest, Target};
use serde_json::{Value, json};

const AUTHENTICATED: &str = "system:authenticated";

/// Knows callers in the API server's own order: request headers, certificate, token. `None` is anonymous.
pub(crate) struct Callers {
    front_proxy: FrontProxy,
    tokens: TokenReviews,
    access: Access,
}

impl Callers {
    pub(super) fn new(inner: Upstream, front_proxy: FrontProxy) -> Self {
        Self { front_proxy, tokens: TokenReviews::new(inner.clone()), access: Access(inner) }
    }
}

impl Authenticator for Callers {
    type Caller = Option<User>;

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<Option<User>, Status> {
        let user = match (
            self.front_proxy.authenticate(credentials)?,
            credentials.certificate(),
            credentials.token(),
        ) {
            (Some(user), ..) => user,
            (_, Some(certificate), _) => User::new(&certificate.identity.user, &certificate.identity.groups),
            (_, _, Some(token)) => User::clone(&*self.tokens.user(token).await?),
            (None, None, None) => return Ok(None),
        };
        Ok(Some(with_implied_group(user)))
    }

    /// We reach the API server by impersonation ourselves, so it cannot make these checks for us.
    async fn impersonate(&self, caller: Option<User>, mut target: User) -> Result<Option<User>, Status> {
        const AUTHENTICATION: &str = "authentication.k8s.io";
        let caller = caller.ok_or_else(|| Status::unauthorized("Unauthorized"))?;
        let account =
            target.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let mut wanted = vec![match account {
            Some((namespace, name)) => {
                json!({"resource": "serviceaccounts", "namespace": namespace, "name": name})
            }
            None => json!({"resource": "users", "name": target.name}),
        }];
        wanted.extend(target.groups.iter().map(|group| json!({"resource": "groups", "name": group})));
        if !target.uid.is_empty() {
            wanted.push(json!({"group": AUTHENTICATION, "resource": "uids", "name": target.uid}));
        }
        for (key, values) in &target.extra {
            let extra = |value| json!({"group": AUTHENTICATION, "resource": "userextras", "subresource": key, "name": value});
            wanted.extend(values.iter().map(extra));
        }
        for mut attributes in wanted {
            attributes["verb"] = "impersonate".into();
            self.access.require(&caller, "resourceAttributes", attributes).await?;
        }
        if let Some((namespace, _)) = account.filter(|_| target.groups.is_empty()) {
            target.groups =
                vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
        }
        Ok(Some(with_implied_group(target)))
    }
}

fn with_implied_group(mut user: User) -> User {
    let implied = if user.name == "system:anonymous" { "system:unauthenticated" } else { AUTHENTICATED };
    if !user.groups.iter().any(|group| group == implied || group == "system:unauthenticated") {
        user.groups.push(implied.into());
    }
    user
}

/// Asks the virtual API server about what it will not see itself.
pub(super) struct Access(pub(super) Upstream);

impl Access {
    pub(super) async fn authorize(&self, user: &User, request: &ApiRequest) -> Result<(), Status> {
        let resource = match &request.target {
            Target::Resource(resource) => resource,
            Target::Other(path) => {
                let attributes = json!({"path": path, "verb": request.verb.as_str()});
                return self.require(user, "nonResourceAttributes", attributes).await;
            }
        };
        // A WebSocket starts with GET, but the right to read must not open a shell.
        let is_tunnel = matches!(resource.subresource.as_deref(), Some("exec" | "attach" | "portforward"));
        let attributes = json!({
            "verb": if is_tunnel { "create" } else { request.verb.as_str() },
            "group": resource.group,
            "version": resource.version,
            "resource": resource.plural,
            "subresource": resource.subresource,
            "namespace": resource.namespace,
            "name": resource.name,
        });
        self.require(user, "resourceAttributes", attributes).await
    }

    async fn require(&self, user: &User, field: &str, attributes: Value) -> Result<(), Status> {
        let mut call = Call::new(Method::POST, "/apis/authorization.k8s.io/v1/subjectaccessreviews")?;
        let spec = json!({"user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra, field: attributes});
        call.set_json(&json!({"spec": spec}))?;
        let review: Value = Route::new(&self.0, &Identity::own()).json(&call).await?;
        if *review.at("status.allowed") == true { Ok(()) } else { Err(forbidden(user, &attributes)) }
    }
}

/// In the API server's words.
fn forbidden(user: &User, attributes: &Value) -> Status {
    let [verb, group, plural, subresource, namespace, name, path] =
        ["verb", "group", "resource", "subresource", "namespace", "name", "path"]
            .map(|field| attributes.text(field));
    let cannot = format!("User {:?} cannot {verb}", user.name);
    if !path.is_empty() {
        return Status::forbidden(format!("forbidden: {cannot} path {path:?}"));
    }
    let joined = |separator, tail: &str| {
        if tail.is_empty() { plural.to_owned() } else { format!("{plural}{separator}{tail}") }
    };
    let object =
        if name.is_empty() { joined('.', group) } else { format!("{} {name:?}", joined('.', group)) };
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
