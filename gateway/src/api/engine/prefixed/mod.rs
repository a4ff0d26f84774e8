//! The *prefixed* way: the tenant's objects are real ones of the host, and the gateway acts for it.
//! The translator gives every name the tenant's prefix, so no other object can be reached.
//!
//! A write is first made as a dry run. That turns any encoding and any patch into the object that
//! would be stored, which is what the kind gets to check.

mod create;
mod show;
mod update;

use std::sync::Arc;

use http::HeaderMap;
use http::header::ACCEPT;
use kubeveil_proxy::{Call, Response, Route, Status};
use kubeveil_translate::{Resource, Translator, Verb};
use serde_json::Value;

pub(super) use self::show::get;
use super::authorized::{Authorized, get_of, unless_missing};
use crate::api::refusals;
use crate::kinds::{Context, Prefixed, PrefixedWrite};

/// One tenant's objects of one kind.
struct Collection {
    authorized: Arc<Authorized>,
    context: Context,
    kind: &'static dyn Prefixed,
}

/// Whether an API server takes this verb at such a URL. No prefixed kind is deleted by the
/// collection.
pub(super) fn has_method(verb: Verb, resource: &Resource) -> bool {
    match verb {
        Verb::DeleteCollection => false,
        Verb::Create => resource.name.is_none(),
        Verb::Update | Verb::Patch => resource.name.is_some(),
        Verb::Get | Verb::List | Verb::Watch | Verb::Delete => true,
    }
}

/// An apply makes a missing object only if the caller `may_create`.
pub(super) async fn serve(
    authorized: Arc<Authorized>,
    kind: &'static dyn Prefixed,
    call: &Call,
    may_create: bool,
) -> Result<Response, Status> {
    let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
    let name = resource.name.as_deref().unwrap_or_default();
    let mut context = authorized.context();
    if !matches!(call.request.verb, Verb::List | Verb::Watch) {
        // The host's answer may be about an object with a long name that does not exist yet.
        let names = context
            .tenant
            .names
            .sharing(context.schema.shared_groups().clone());
        context.translator = Translator::new(
            context.schema.translation().clone(),
            Arc::new(names.learning()),
        );
    }
    let collection = Collection {
        context,
        authorized,
        kind,
    };
    let context = &collection.context;
    if resource.name.is_some() {
        collection.require_own(call, name)?;
    }
    match call.request.verb {
        Verb::Get => get(collection.route(), kind, call).await,
        Verb::List | Verb::Watch => collection.list_or_watch(call).await,
        Verb::Create => collection.create(call).await,
        Verb::Update | Verb::Patch => collection.update(call, name, may_create).await,
        Verb::Delete => {
            kind.validate(context, PrefixedWrite::Delete(name))?;
            show::show(kind, collection.send(call).await?).await
        }
        Verb::DeleteCollection => Err(refusals::no_such_method()),
    }
}

impl Collection {
    /// Fails closed for a kind whose names the translator does not map into the tenant's share.
    fn require_own(&self, call: &Call, name: &str) -> Result<(), Status> {
        let on_host = self
            .context
            .translator
            .url_to_host(&get_of(call, name).request)?;
        let host_name = on_host
            .resource()
            .and_then(|resource| resource.name.as_deref());
        let share = self.kind.share(&self.context);
        if host_name.is_some_and(|host_name| share.contains(host_name)) {
            Ok(())
        } else {
            Err(not_found(call, name))
        }
    }

    fn route(&self) -> Route<'_> {
        self.authorized
            .as_gateway()
            .translated(&self.context.translator)
    }

    async fn send(&self, call: &Call) -> Result<Response, Status> {
        self.route().forward(call).await
    }

    async fn read(&self, call: &Call, name: &str) -> Result<Option<Value>, Status> {
        unless_missing(self.route().json(&get_of(call, name)).await)
    }

    /// The object that the call would store, and the headers with the host's warnings about it.
    async fn dry_run(&self, call: &Call) -> Result<(Value, HeaderMap), Status> {
        let mut trial = call.clone();
        trial.request.query.set("dryRun", "All");
        // Without `Accept`, the answer is the whole object and never a Table.
        trial.headers.remove(ACCEPT);
        let checked = Status::check(self.send(&trial).await?).await;
        let (head, body) = checked
            .map_err(|refusal| self.kind.explain(&self.context, refusal))?
            .into_parts();
        Ok((body.json().await?, head.headers))
    }
}

/// 404 for the object with this name, in the collection that `call` is about.
fn not_found(call: &Call, name: &str) -> Status {
    let get = get_of(call, name);
    get.request
        .resource()
        .map_or_else(refusals::no_such_path, refusals::no_such_object)
}
