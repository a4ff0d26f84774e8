//! Serves every verb of every resource, in the way that the tenant's schema gives for it.
//!
//! Authorization happens here, once, before any way's code runs. Those that act with the gateway's
//! account are handed an [`Authorized`], and can do nothing without it.

mod authorized;
mod bindings;
mod filtered;
mod ingresses;
mod own;
mod parsing;
mod patch;
mod prefixed;
mod roles;
mod stored;
mod webhooks;
mod workloads;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::StatusCode;
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{Resource, Verb};

use self::authorized::Authorized;
pub(super) use self::authorized::is_dry_run;
use self::parsing::room_to_parse;
use self::webhooks::{Acted, Acting};
use super::caller::Caller;
use super::permission::Permission;
use super::services::Services;
use super::throttles::Throttles;
use super::{refusals, reviews};
use crate::kinds::{self, MAX_PARSED_BYTES, Prefixed, Review, Serving, Stored};
use crate::model::api_groups::{HIDDEN_VERSION, definition_to_host};
use crate::model::rbac::Action;
use crate::model::schema::Way;

/// How long this replica may take to learn of a CRD that the host serves.
const CATCH_UP: Duration = Duration::from_secs(5);

pub(super) struct Engine {
    services: Arc<Services>,
    throttles: Arc<Throttles>,
}

impl Engine {
    pub(super) fn new(services: Arc<Services>, throttles: Arc<Throttles>) -> Self {
        Self {
            services,
            throttles,
        }
    }

    // All but the common call are boxed, so that it does not carry room for the rare ones.
    pub(super) async fn serve(&self, caller: &Caller, call: &mut Call) -> Result<Response, Status> {
        let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
        let way = caller.schema.way(&resource.group, &resource.plural)?;
        if matches!(way, Some(Way::Own | Way::OwnInCluster)) {
            own::check_served(caller, call.request.verb, resource)?;
        }
        match (way, &resource.namespace) {
            // The host authorizes this one, since it goes there as the caller.
            (Some(Way::Forwarded | Way::Own), Some(_)) => {
                let response = if roles::is_write(call.request.verb, resource) {
                    Box::pin(roles::write(&self.services, caller, call)).await?
                } else if ingresses::is_write(call.request.verb, resource) {
                    Box::pin(ingresses::write(&self.services, caller, call)).await?
                } else if workloads::is_write(call.request.verb, resource) {
                    Box::pin(workloads::write(
                        caller.route(&self.services.upstream),
                        call,
                    ))
                    .await?
                } else if bindings::is_write(call.request.verb, resource) {
                    Box::pin(bindings::write(&self.services, caller, call)).await?
                } else {
                    caller.route(&self.services.upstream).forward(call).await?
                };
                if response.status() != StatusCode::FORBIDDEN {
                    return Ok(response);
                }
                Box::pin(self.reconsider(caller, call, response)).await
            }
            (Some(Way::Forwarded), None) => Box::pin(self.all_namespaces(caller, call)).await,
            (Some(way @ (Way::Own | Way::OwnInCluster)), None) => {
                Box::pin(own::serve(
                    &self.services,
                    caller,
                    call,
                    subject_of(call)?,
                    way,
                ))
                .await
            }
            (Some(way), None) => Box::pin(self.cluster_scoped(caller, call, way)).await,
            (Some(_), Some(_)) => Err(refusals::no_such_path()),
            (None, _) => self.unknown(caller, call).await,
        }
    }

    /// A call for a resource that is not in the tenant's schema. It is boxed here, since it may
    /// start over.
    fn unknown<'a>(
        &'a self,
        caller: &'a Caller,
        call: &'a mut Call,
    ) -> BoxFuture<'a, Result<Response, Status>> {
        Box::pin(async move {
            let (resource, _) = subject_of(call)?;
            let on_host = caller.translator.url_to_host(&call.request)?;
            let route = caller.route(&self.services.upstream);
            let is_served = match on_host.resource() {
                // A colon marks a group of the host's that the tenant does not have.
                Some(on_host) if !resource.group.contains(':') => {
                    kubeveil_view::discover(route, on_host).await?.is_some()
                }
                _ => false,
            };
            if !is_served || resource.version == HIDDEN_VERSION {
                return Err(refusals::no_such_path());
            }
            if !caller.schema.is_own_group(&resource.group) {
                return Err(refusals::not_offered(call.request.verb, resource));
            }

            // The CRD is new, and was made through another replica.
            let name = definition_to_host(
                &caller.tenant.name,
                &format!("{}.{}", resource.plural, resource.group),
            );
            self.services
                .directory
                .await_definition(&name, CATCH_UP, |seen| seen.is_some())
                .await;
            let caller = caller.with_current_schema();
            if caller
                .schema
                .way(&resource.group, &resource.plural)?
                .is_none()
            {
                return Err(refusals::no_such_path());
            }
            self.serve(&caller, call).await
        })
    }

    /// The host's 403 may only mean that the namespace does not exist, or has no bindings yet.
    async fn reconsider(
        &self,
        caller: &Caller,
        call: &Call,
        refusal: Response,
    ) -> Result<Response, Status> {
        let refusal = self.try_common_groups(caller, call, refusal).await?;
        if refusal.status() != StatusCode::FORBIDDEN {
            return Ok(refusal);
        }
        let (resource, action) = subject_of(call)?;
        let directory = &self.services.directory;
        // An upgrade is authorized as `create`, whatever its method.
        let is_upgrade = resource.is_opaque() && action.subresource != Some("log");
        if is_upgrade && !caller.may_everywhere(directory, action.with_verb("create")) {
            return Ok(refusal);
        }
        let Some(permission) = Permission::everywhere(directory, caller, action) else {
            return Ok(refusal);
        };
        let authorized = self.authorized(permission);
        self.services
            .view
            .reconsider(authorized, call, refusal)
            .await
    }

    /// Sends a service account's refused call again, with the groups that its token lacks.
    async fn try_common_groups(
        &self,
        caller: &Caller,
        call: &Call,
        refusal: Response,
    ) -> Result<Response, Status> {
        let Some(wider) = caller.with_common_groups() else {
            return Ok(refusal);
        };
        let (resource, action) = subject_of(call)?;
        // A pod's own 403 may be of any size, and may come after it has acted.
        let (refusal, is_repeatable) = if resource.subresource.as_deref() == Some("proxy") {
            (refusal, action.is_read())
        } else {
            parsing::inspect_refusal(refusal, kubeveil_view::refusals::is_from_rbac).await?
        };
        if is_repeatable {
            wider.route(&self.services.upstream).forward(call).await
        } else {
            Ok(refusal)
        }
    }

    /// A call for a namespaced resource that names no namespace.
    async fn all_namespaces(&self, caller: &Caller, call: &Call) -> Result<Response, Status> {
        let (resource, action) = subject_of(call)?;
        let permission = Permission::everywhere(&self.services.directory, caller, action)
            .ok_or_else(|| refusals::not_allowed(caller, call.request.verb, resource))?;
        if resource.name.is_some() {
            return Err(refusals::no_such_path());
        }
        self.services
            .view
            .read_all_namespaces(self.authorized(permission), call)
            .await
    }

    async fn cluster_scoped(
        &self,
        caller: &Caller,
        call: &mut Call,
        way: Way,
    ) -> Result<Response, Status> {
        let (resource, _) = subject_of(call)?;
        let serving =
            kinds::serving(&resource.group, &resource.plural).ok_or_else(refusals::no_such_path)?;
        let is_parsed =
            matches!(way, Way::Prefixed | Way::Stored | Way::Review) && !call.body().is_empty();
        // Held until the answer, as the parsed body is.
        let _charge = match serving {
            _ if !is_parsed => None,
            Serving::Stored(kind) => Some(room_to_parse(call, kind.max_bytes()).await?),
            _ => Some(room_to_parse(call, MAX_PARSED_BYTES).await?),
        };

        let call = &*call;
        let verb = call.request.verb;
        let (resource, action) = subject_of(call)?;
        let is_offered = caller.schema.offers(action)?;
        let authorize = || self.authorize(caller, call);

        match serving {
            Serving::Filtered(share) if is_offered => {
                filtered::serve(authorize()?, call, share).await
            }
            Serving::Filtered(share) => {
                let get = Action {
                    verb: "get",
                    subresource: None,
                    ..action
                };
                filtered::refuse(self.in_cluster(caller, get), call, resource, share).await
            }

            Serving::Prefixed(_) if !prefixed::has_method(verb, resource) => {
                Err(refusals::no_such_method())
            }
            Serving::Prefixed(_) if !is_offered => Err(refusals::not_offered(verb, resource)),
            Serving::Prefixed(kind) => self.serve_prefixed(caller, call, kind).await,

            Serving::Stored(_) if !is_offered => Err(refusals::no_such_path()),
            Serving::Stored(kind) => {
                let authorized = authorize()?;
                if matches!(verb, Verb::Create | Verb::Update | Verb::Patch) {
                    self.check_escalation(caller, resource, kind)?;
                }
                let may_create = self.may_create_by_patch(caller, action);
                let acting = Acting {
                    authorized,
                    kind: Acted::Stored(kind),
                    may_create,
                };
                acting.serve(&self.services, caller, call).await
            }

            Serving::Review(Review::Token) => {
                let authorized = authorize()?;
                reviews::token(authorized.as_gateway(), caller, call, resource).await
            }
            Serving::Review(Review::Access) => {
                let authorized = authorize()?;
                reviews::access(
                    &self.services,
                    authorized.as_gateway(),
                    caller,
                    call,
                    resource,
                )
                .await
            }
            Serving::Review(review) => {
                reviews::serve(&self.services, caller, call, resource, review).await
            }
        }
    }

    async fn serve_prefixed(
        &self,
        caller: &Caller,
        call: &Call,
        kind: &'static dyn Prefixed,
    ) -> Result<Response, Status> {
        let authorized = self.authorize(caller, call);
        // The object is a real one of the host, where a RoleBinding may allow reading it.
        if authorized.is_err() && call.request.verb == Verb::Get {
            return prefixed::get(caller.route(&self.services.upstream), kind, call).await;
        }

        let (_, action) = subject_of(call)?;
        let may_create = self.may_create_by_patch(caller, action);
        let acting = Acting {
            authorized: authorized?,
            kind: Acted::Prefixed(kind),
            may_create,
        };
        acting.serve(&self.services, caller, call).await
    }

    fn may_create_by_patch(&self, caller: &Caller, action: Action<'_>) -> bool {
        action.verb == Verb::Patch.as_str()
            && caller.may_in_cluster(&self.services.directory, action.with_verb("create"))
    }

    /// For a call on a cluster-scoped resource.
    fn authorize(&self, caller: &Caller, call: &Call) -> Result<Arc<Authorized>, Status> {
        let (resource, action) = subject_of(call)?;
        self.in_cluster(caller, action)
            .ok_or_else(|| refusals::not_allowed(caller, call.request.verb, resource))
    }

    fn check_escalation(
        &self,
        caller: &Caller,
        resource: &Resource,
        kind: &dyn Stored,
    ) -> Result<(), Status> {
        let Some((verb, plural)) = kind.verb_to_write() else {
            return Ok(());
        };
        let action = Action::new(verb, &resource.group, plural);
        if caller.may_in_cluster(&self.services.directory, action) {
            return Ok(());
        }
        let user = &caller.user.name;
        let why = format!(
            "user {user:?} could gain rights by this, and needs the verb {verb} on all {plural}"
        );
        Err(refusals::forbidden(resource, &why))
    }

    fn in_cluster(&self, caller: &Caller, action: Action<'_>) -> Option<Arc<Authorized>> {
        Permission::in_cluster(&self.services.directory, caller, action)
            .map(|permission| self.authorized(permission))
    }

    fn authorized(&self, permission: Permission) -> Arc<Authorized> {
        Arc::new(Authorized::new(
            permission,
            self.services.clone(),
            self.throttles.clone(),
        ))
    }
}

fn subject_of(call: &Call) -> Result<(&Resource, Action<'_>), Status> {
    call.request
        .resource()
        .zip(Action::of(&call.request))
        .ok_or_else(refusals::no_such_path)
}
