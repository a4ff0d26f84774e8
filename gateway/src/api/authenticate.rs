//! The tenant comes from a verified credential, and from nothing else.

use std::sync::Arc;
use std::time::SystemTime;

use http::Method;
use kubeveil_certs::ClientCertificate;
use kubeveil_proxy::{
    Authenticator, Call, Credentials, Peer, Proof, Status, Token, TokenReviews, Upstream, User,
};
use serde_json::{Value, json};

use super::caller::Caller;
use super::oidc;
use crate::directory::{Directory, TenantEntry};
use crate::model::config::FrontProxy;
use crate::model::host_names::service_account;
use crate::model::tenant::TenantName;

pub(super) struct TenantAuthenticator {
    pub(super) directory: Directory,
    pub(super) oidc: Arc<oidc::Verifier>,
    pub(super) front_proxy: Option<FrontProxy>,
    pub(super) tokens: TokenReviews,
    pub(super) host: Upstream,
}

impl Authenticator for TenantAuthenticator {
    type Caller = Caller;

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<Caller, Status> {
        let caller = match (credentials.certificate(), credentials.token()) {
            (Some(certificate), _) => match self.named_by_front_proxy(credentials)? {
                Some((tenant, user)) => {
                    Box::pin(self.by_front_proxy(certificate, &tenant, user)).await?
                }
                None => self.by_certificate(certificate, credentials.peer()).await?,
            },
            (None, Some(token)) => Box::pin(self.by_token(token)).await?,
            (None, None) => {
                return Err(Status::unauthorized(
                    "a client certificate or a bearer token is needed",
                ));
            }
        };
        caller.check_proof(&caller.tenant)?;
        Ok(caller)
    }

    /// The target is mapped like any other user, so it is always within the caller's own tenant.
    async fn impersonate(&self, caller: Caller, target: User) -> Result<Caller, Status> {
        if !caller.is_admin() && !self.may_act_as_service_account(&caller, &target).await? {
            return Err(cannot_impersonate(&caller.user.name, &target.name));
        }
        Caller::user(caller.tenant.clone(), target, caller.proof.clone())
    }
}

impl TenantAuthenticator {
    fn named_by_front_proxy(
        &self,
        credentials: &Credentials<'_>,
    ) -> Result<Option<(TenantName, User)>, Status> {
        self.front_proxy
            .as_ref()
            .map_or(Ok(None), |front_proxy| front_proxy.identify(credentials))
    }

    /// The proxy vouches anew for each request, so a revocation ends only the streams that are
    /// open.
    async fn by_front_proxy(
        &self,
        proxy: &ClientCertificate,
        tenant: &TenantName,
        user: User,
    ) -> Result<Caller, Status> {
        let proof = Proof::issued(&user.name, SystemTime::now()..proxy.expires_at);
        Caller::user(self.tenant(tenant.as_str()).await?, user, proof)
    }

    async fn by_certificate(
        &self,
        certificate: &ClientCertificate,
        peer: &Peer,
    ) -> Result<Caller, Status> {
        let identity = &certificate.identity;
        let binding = identity
            .tenant
            .as_ref()
            .ok_or_else(|| Status::unauthorized("the certificate names no tenant"))?;
        let tenant = self.tenant(&binding.name).await?;

        // A connection keeps its certificate, so only a change of the tenant or its schema changes
        // its caller.
        if let Some(caller) = peer.recall::<Caller>()
            && Arc::ptr_eq(&caller.tenant, &tenant)
            && tenant.has_resources(&caller.resources)
        {
            return Ok(caller);
        }

        if !tenant
            .object()
            .credential_uids()
            .any(|uid| *uid == binding.uid)
        {
            return Err(Status::unauthorized(
                "the certificate is for an earlier tenant of this name",
            ));
        }
        let proof = Proof::issued(&identity.user, binding.issued_at..certificate.expires_at);
        Caller::user(tenant, User::new(&identity.user, &identity.groups), proof)
            .inspect(|caller| peer.remember(caller.clone()))
    }

    async fn by_token(&self, token: &Token) -> Result<Caller, Status> {
        let Some((tenant, verified)) = self.oidc.verify(token).await? else {
            return self.by_service_account_token(token).await;
        };
        let tenant = self.tenant(tenant.as_str()).await?;
        let proof = verified.proof();
        if !tenant.existed_at(verified.issued_at) {
            return Err(Status::unauthorized(
                "the token is older than its tenant; log in again",
            ));
        }
        Caller::user(tenant, verified.user, proof)
    }

    async fn by_service_account_token(&self, token: &Token) -> Result<Caller, Status> {
        let reviewed = self.tokens.user(token).await?;
        let tenant = service_account(&reviewed.name)
            .and_then(|(namespace, _)| self.directory.owners().of(namespace));
        let tenant = tenant.ok_or_else(|| {
            Status::unauthorized("the token is not that of a tenant's service account")
        })?;
        Caller::service_account(self.tenant(tenant.as_str()).await?, &reviewed, token)
    }

    async fn tenant(&self, name: &str) -> Result<Arc<TenantEntry>, Status> {
        if let Some(tenant) = self.directory.tenant(name) {
            return Ok(tenant);
        }
        let tenant = Box::pin(self.directory.fetch_tenant(name)).await?;
        tenant.ok_or_else(|| Status::unauthorized(format!("there is no tenant {name:?}")))
    }

    /// Roles such as `edit` allow this within one namespace, and the host knows who holds them.
    async fn may_act_as_service_account(
        &self,
        caller: &Caller,
        target: &User,
    ) -> Result<bool, Status> {
        let asks_for_more =
            !target.groups.is_empty() || !target.extra.is_empty() || !target.uid.is_empty();
        let account = service_account(&target.name).filter(|(namespace, _)| !namespace.is_empty());
        let Some((namespace, name)) = account.filter(|_| !asks_for_more) else {
            return Ok(false);
        };

        let url = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let mut review = Call::new(Method::POST, url)?;
        review.set_json(&json!({"spec": {"resourceAttributes": {
            "verb": "impersonate",
            "resource": "serviceaccounts",
            "namespace": namespace,
            "name": name,
        }}}))?;
        let answer: Value = caller.route(&self.host).json(&review).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}

/// In the API server's words.
fn cannot_impersonate(user: &str, target: &str) -> Status {
    let refusal = |plural: &str, name: &str, scope: &str| {
        let message = format!(
            "{plural} {name:?} is forbidden: User {user:?} cannot impersonate resource {plural:?} \
             in API group \"\" {scope}"
        );
        Status::forbidden(message).about("", plural, name)
    };
    match service_account(target) {
        Some((namespace, name)) => {
            let scope = format!("in the namespace {namespace:?}");
            refusal("serviceaccounts", name, &scope)
        }
        None => refusal("users", target, "at the cluster scope"),
    }
}
