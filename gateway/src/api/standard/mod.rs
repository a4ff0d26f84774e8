//! What every cluster has from its start, and a new tenant must not cost the host.
//!
//! `default/kubernetes` and the two public namespaces are shown without being stored. What the host
//! must have in order to authorize or to store is made when it is first needed.

mod made;
mod objects;
mod selectors;
mod shown;
mod splice;

use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::Verb;

use self::objects::{API_SERVICE, AUTHENTICATION, PUBLIC_NAMESPACES, Shown};
use super::caller::Caller;
use super::engine::{Engine, is_dry_run};
use super::services::Services;
use crate::model::host_names::AUTHENTICATION_READER;
use crate::model::rbac::{Action, RBAC_GROUP};

/// Which of those objects a call is about.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Shown(Shown),
    Namespace(&'static str),
    Authentication,
    AuthenticationReader,
}

impl Need {
    /// Every call passes here, so it allocates nothing.
    pub(super) fn of(call: &Call) -> Option<Self> {
        let resource = call
            .request
            .resource()
            .filter(|one| one.subresource.is_none())?;
        let verb = call.request.verb;
        let is_read = matches!(verb, Verb::Get | Verb::List | Verb::Watch);
        let name = resource.name.as_deref();
        let is_about =
            |wanted| Action::of(&call.request).is_some_and(|action| action.name == Some(wanted));
        let public = |name| {
            PUBLIC_NAMESPACES
                .into_iter()
                .find(|known| Some(*known) == name)
        };
        let of_api = |shown| {
            let is_named = name == Some(API_SERVICE) && resource.namespace.is_some();
            (is_read && resource.version == "v1" && (name.is_none() || is_named))
                .then_some(Self::Shown(shown))
        };

        match (
            &*resource.group,
            &*resource.plural,
            resource.namespace.as_deref(),
        ) {
            ("", "services", None | Some("default")) => of_api(Shown::Service),
            ("", "endpoints", None | Some("default")) => of_api(Shown::Endpoints),
            ("discovery.k8s.io", "endpointslices", None | Some("default")) => {
                of_api(Shown::EndpointSlice)
            }
            ("", "namespaces", None) => match verb {
                Verb::Get => public(name).map(|name| Self::Shown(Shown::Namespace(name))),
                Verb::Patch => public(name).map(Self::Namespace),
                _ => None,
            },
            ("", "configmaps", Some("kube-system")) => {
                (is_read && is_about(AUTHENTICATION)).then_some(Self::Authentication)
            }
            (RBAC_GROUP, "roles", Some("kube-system")) => {
                (is_read && is_about(AUTHENTICATION_READER)).then_some(Self::AuthenticationReader)
            }
            // The name has these bytes in every encoding.
            (RBAC_GROUP, "rolebindings", Some("kube-system")) => {
                memchr::memmem::find(call.body(), AUTHENTICATION_READER.as_bytes())
                    .map(|_| Self::AuthenticationReader)
            }
            (_, _, namespace) if matches!(verb, Verb::Create | Verb::Patch) => {
                public(namespace).map(Self::Namespace)
            }
            _ => None,
        }
    }
}

/// The engine authorizes and answers the call as it does any other.
pub(super) async fn serve(
    services: &Services,
    engine: &Engine,
    caller: &Caller,
    call: &mut Call,
    need: Need,
) -> Result<Response, Status> {
    let made = match need {
        Need::Shown(shown) => return shown::serve(services, engine, caller, call, shown).await,
        Need::Namespace(name) => made::namespace(services, engine, caller, call, name).await,
        Need::Authentication => made::authentication(engine, caller).await,
        Need::AuthenticationReader if is_dry_run(call) => Ok(()),
        Need::AuthenticationReader => made::authentication_reader(engine, caller).await,
    };
    // The caller then learns that the object is missing, or that it may not ask.
    if let Err(status) = made {
        tracing::info!(tenant = %caller.tenant.name, %status, "cannot make a standard object");
    }
    engine.serve(caller, call).await
}
