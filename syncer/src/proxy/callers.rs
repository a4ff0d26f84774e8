//! Who is calling, and for how long that holds.

use std::{sync::Arc, time::SystemTime};

use kubeveil_certs::ClientCertificate;
use kubeveil_proxy::{
    Authenticator, Credentials, FrontProxy, Proof, Status, Token, TokenReviews, User,
};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Settings, access::Access};
use crate::credentials::Keys;

/// Someone who is not anonymous.
pub(crate) struct Caller {
    pub(super) user: User,
    pub(super) proof: Proof,
}

/// Knows callers in the API server's own order: request headers, certificate, token.
pub(crate) struct Callers {
    pub(super) front_proxy: FrontProxy,
    pub(super) proofs: Proofs,
    pub(super) settings: watch::Receiver<Settings>,
    pub(super) access: Access,
}

/// What can end a credential.
#[derive(Clone)]
pub(super) struct Proofs {
    pub(super) tokens: TokenReviews,
    pub(super) keys: watch::Receiver<Arc<Keys>>,
}

impl Proofs {
    /// Completes when the credential has expired, was revoked, or is a deleted service account's.
    pub(super) async fn ended(mut self, proof: Proof) {
        tokio::select! {
            () = proof.lapsed(&self.tokens) => {}
            _ = self.keys.wait_for(|keys| keys.has_revoked(&proof)) => {}
        }
    }
}

impl Authenticator for Callers {
    type Caller = Option<Caller>;

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<Option<Caller>, Status> {
        let named = self.front_proxy.authenticate(credentials)?;
        let (user, proof) = match (named, credentials.certificate(), credentials.token()) {
            // The proxy vouches anew for each request, so a revocation ends only the streams that
            // are open.
            (Some(user), Some(proxy), _) => issued(user, SystemTime::now(), proxy),
            (_, Some(certificate), _) => self.by_certificate(certificate)?,
            (_, None, Some(token)) => self.by_token(token).await?,
            (_, None, None) => return Ok(None),
        };

        if self.proofs.keys.borrow().has_revoked(&proof) {
            return Err(Status::unauthorized("this credential has been revoked"));
        }
        Ok(Some(Caller {
            user: with_implied_group(user),
            proof,
        }))
    }

    /// We reach the API server by impersonation ourselves, so it cannot make these checks for us.
    async fn impersonate(
        &self,
        caller: Option<Caller>,
        mut target: User,
    ) -> Result<Option<Caller>, Status> {
        let Caller { user, proof } = caller.ok_or_else(|| Status::unauthorized("Unauthorized"))?;
        for mut attributes in impersonated(&target) {
            attributes["verb"] = "impersonate".into();
            self.access
                .require(&user, "resourceAttributes", attributes)
                .await?;
        }

        // A service account has its usual groups, unless the caller has named others.
        if target.groups.is_empty()
            && let Some((namespace, _)) = service_account(&target.name)
        {
            target.groups = vec![
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{namespace}"),
            ];
        }

        Ok(Some(Caller {
            user: with_implied_group(target),
            proof,
        }))
    }
}

impl Callers {
    fn by_certificate(&self, certificate: &ClientCertificate) -> Result<(User, Proof), Status> {
        let identity = &certificate.identity;
        if !self.proofs.keys.borrow().is_meant(identity) {
            return Err(Status::unauthorized(
                "the certificate is for another virtual cluster",
            ));
        }
        Ok(issued(
            User::new(&identity.user, &identity.groups),
            certificate.issued_at,
            certificate,
        ))
    }

    async fn by_token(&self, token: &Token) -> Result<(User, Proof), Status> {
        let oidc = self.settings.borrow().oidc.clone();
        Ok(match oidc.verify(token).await? {
            Some(verified) => (verified.user.clone(), verified.proof()),
            None => (
                User::clone(&*self.proofs.tokens.user(token).await?),
                Proof::Reviewed(token.clone()),
            ),
        })
    }
}

/// The resource attributes of each part of `target`. A caller needs the right to impersonate each.
fn impersonated(target: &User) -> Vec<Value> {
    const AUTHENTICATION: &str = "authentication.k8s.io";
    let mut parts = vec![match service_account(&target.name) {
        Some((namespace, name)) => {
            json!({"resource": "serviceaccounts", "namespace": namespace, "name": name})
        }
        None => json!({"resource": "users", "name": target.name}),
    }];

    for group in &target.groups {
        parts.push(json!({"resource": "groups", "name": group}));
    }
    if !target.uid.is_empty() {
        parts.push(json!({"group": AUTHENTICATION, "resource": "uids", "name": target.uid}));
    }

    for (key, values) in &target.extra {
        for value in values {
            parts.push(json!({
                "group": AUTHENTICATION,
                "resource": "userextras",
                "subresource": key,
                "name": value,
            }));
        }
    }
    parts
}

/// The namespace and name, if a user is a service account.
fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

fn issued(user: User, issued_at: SystemTime, certificate: &ClientCertificate) -> (User, Proof) {
    let proof = Proof::issued(&user.name, issued_at..certificate.expires_at);
    (user, proof)
}

/// Adds the group that the API server gives to everybody who is, or is not, anonymous.
fn with_implied_group(mut user: User) -> User {
    let implied = if user.name == "system:anonymous" {
        "system:unauthenticated"
    } else {
        "system:authenticated"
    };
    if !user
        .groups
        .iter()
        .any(|group| group == implied || group == "system:unauthenticated")
    {
        user.groups.push(implied.into());
    }
    user
}
