//! Writes and deletions. Each is answered once it counts.

use bytes::Bytes;
use http::StatusCode;
use http::header::ACCEPT;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb};
use serde::Deserialize;
use serde_json::Value;

use super::{Answer, Collection, for_host};
use crate::api::engine::authorized::{get_of, is_dry_run, unless_missing};
use crate::api::engine::parsing::{compute, parse_answer, parse_body, room_for, warn};
use crate::api::engine::patch;
use crate::api::refusals;
use crate::kinds::{Current, StoredRefusal, StoredWrite};

/// How often a patch starts over because someone else changed the object meanwhile.
const ATTEMPTS: usize = 10;

/// How the host's message begins when the conflict is with other managers, and not with a newer object.
const MANAGERS_CONFLICT: &str = "Apply failed with ";

/// What to send to the host for one attempt at a write.
struct Prepared {
    /// As the tenant knows it.
    name: String,
    stored: Value,
    json: String,
    /// Whether it is tied to a version that we have read, and not to one that the client named.
    is_our_version: bool,
}

impl Collection {
    /// A `POST`, `PUT` or `PATCH`.
    pub(super) async fn write(
        &self,
        call: &Call,
        resource: &Resource,
        may_create: bool,
    ) -> Result<Response, Status> {
        let mut retries = 1..ATTEMPTS;
        loop {
            let old = self.current(call, resource).await?;
            if old.is_none() && call.request.verb == Verb::Patch && !may_create {
                return Err(refusals::no_such_object(resource));
            }
            let _room = old.as_ref().map(|old| room_for(call, old)).transpose()?;
            let bytes = call.body().len() + old.as_ref().map_or(0, Bytes::len);
            let collection = self.clone();
            let given = call.clone();
            let prepared = compute(call, bytes, move || collection.prepare(&given, old)).await?;

            let is_our_version = prepared.is_our_version;
            match self.store(call, resource, prepared).await {
                Err(status)
                    if is_our_version
                        && status.code() == StatusCode::CONFLICT
                        && !status.message().starts_with(MANAGERS_CONFLICT)
                        && retries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn delete(&self, call: &Call, name: &str) -> Result<Response, Status> {
        let answer = self
            .exchange(&for_host(call, Some(self.own_host_name(name)))?)
            .await?;
        self.settle(call, name, &answer.metadata).await?;
        Ok(answer.response)
    }

    pub(super) async fn delete_all(&self, call: &Call) -> Result<Response, Status> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            metadata: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }

        let mut list = call.clone();
        list.request.verb = Verb::List;
        list.request.query.remove("limit");
        list.set_body(BodyFormat::Json, Bytes::new());
        list.headers.remove(ACCEPT);
        let listed = self.read(&list, None).await?.into_body().bytes().await?;
        let listed = call.budget().charge(listed.len())?.attach(listed);
        let List { items } = Body::from(listed.clone()).json().await?;

        let mut delete = call.clone();
        delete.request.verb = Verb::Delete;
        for item in items {
            unless_missing(self.delete(&delete, &item.metadata.name).await)?;
        }
        Ok(Body::from(listed).into_json_response())
    }

    /// The tenant's own object that a call names, as the host has it.
    async fn current(&self, call: &Call, resource: &Resource) -> Result<Option<Bytes>, Status> {
        let Some(name) = &resource.name else {
            return Ok(None);
        };
        let found = unless_missing(self.send(&get_of(call, &self.own_host_name(name))).await)?;
        Ok(found.map(|(_, body)| body))
    }

    /// The host does an apply, since it keeps the field managers. Any other patch is done here.
    fn prepare(&self, call: &Call, old: Option<Bytes>) -> Result<Prepared, Status> {
        let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
        let format = call.body_format()?;
        let given = parse_body(format, call.body(), |message| self.kind.decode(message))?;
        let old = old
            .map(|old| parse_answer(&old))
            .transpose()?
            .map(|stored| {
                let mut shown = stored.clone();
                self.kind.to_virtual(&self.context, &mut shown);
                Current { shown, stored }
            });

        let is_apply = format == BodyFormat::Apply;
        let is_patch = call.request.verb == Verb::Patch && !is_apply;
        let new = match &old {
            Some(old) if is_patch => {
                patch::apply(format, &old.shown, &given, self.kind.max_bytes())?
            }
            None if resource.name.is_some() && !is_apply => {
                return Err(refusals::no_such_object(resource));
            }
            _ => given,
        };
        if old.is_none() {
            self.check_new(resource, new.name())?;
        }

        let write = StoredWrite {
            old: old.as_ref(),
            new: &new,
            is_partial: is_apply,
            is_of_status: resource.subresource.is_some(),
        };
        let stored = self
            .kind
            .to_host(&self.context, write)
            .map_err(|refusal| self.refuse(resource, new.name(), refusal))?;
        let is_our_version = if is_apply {
            new.resource_version().is_empty() && !stored.resource_version().is_empty()
        } else {
            is_patch
                && old.is_some_and(|old| old.shown.resource_version() == new.resource_version())
        };
        Ok(Prepared {
            name: new.name().into(),
            json: stored.to_string(),
            stored,
            is_our_version,
        })
    }

    fn check_new(&self, resource: &Resource, name: &str) -> Result<(), Status> {
        let built_ins = self.kind.built_ins(&self.context);
        if built_ins.is_some_and(|built_ins| !built_ins.can_be_replaced) && self.is_built_in(name) {
            let message = format!(
                "{}.{} {name:?} already exists",
                resource.plural, resource.group
            );
            let status = Status::new(StatusCode::CONFLICT, message).with_reason("AlreadyExists");
            return Err(status.about(&resource.group, &resource.plural, name));
        }
        if self.context.tenant.is_terminating() {
            return Err(refusals::forbidden(resource, "the tenant is being deleted"));
        }
        Ok(())
    }

    async fn store(
        &self,
        call: &Call,
        resource: &Resource,
        prepared: Prepared,
    ) -> Result<Response, Status> {
        let admission = self.kind.admit(&self.context, &prepared.stored).await;
        let admission =
            admission.map_err(|refusal| self.refuse(resource, &prepared.name, refusal))?;
        drop(prepared.stored);

        let mut host = for_host(
            call,
            resource.name.as_ref().map(|name| self.own_host_name(name)),
        )?;
        if call.body_format()? == BodyFormat::Apply {
            host.set_body(BodyFormat::Apply, prepared.json.into());
        } else {
            host.set_body(BodyFormat::Json, prepared.json.into());
            if call.request.verb == Verb::Patch {
                host.request.verb = Verb::Update;
            }
        }

        let Answer {
            mut response,
            metadata,
        } = match self.exchange(&host).await {
            Err(status) if is_move_to_server_side(call, &status) => {
                host.request.query.set("force", "true");
                self.exchange(&host).await?
            }
            answer => answer?,
        };
        self.settle(call, metadata.name(), &metadata).await?;
        for warning in &admission.warnings {
            warn(&mut response, warning);
        }
        Ok(response)
    }

    fn refuse(&self, resource: &Resource, name: &str, refusal: StoredRefusal) -> Status {
        match refusal {
            StoredRefusal::Invalid(invalid) => {
                refusals::invalid(resource, &self.kind.resource().kind, name, invalid)
            }
            StoredRefusal::Forbidden(why) => refusals::forbidden(resource, &why),
            StoredRefusal::Failed(status) => status,
        }
    }

    /// `answer` has the metadata of what the host said to the write: the object, or a `Status` if
    /// that is gone.
    async fn settle(&self, call: &Call, name: &str, answer: &Value) -> Result<(), Status> {
        if is_dry_run(call) {
            return Ok(());
        }
        let is_gone = answer.is_terminating() && !answer.has("metadata.finalizers");
        let version = answer.resource_version().parse().ok().filter(|_| !is_gone);
        self.kind
            .derive(&self.context, &self.own_host_name(name), version)
            .await
    }
}

/// Whether kubectl's apply conflicts with nothing but its own client-side ones. The host would let
/// that pass, but it goes by an annotation that is stored under another key.
fn is_move_to_server_side(call: &Call, refusal: &Status) -> bool {
    let Some(conflicts) = refusal.message().strip_prefix(MANAGERS_CONFLICT) else {
        return false;
    };
    let mut managers = conflicts.split(" with \"").skip(1).peekable();
    call.request.query.get("fieldManager") == Some("kubectl")
        && managers.peek().is_some()
        && managers.all(|rest| rest.starts_with("kubectl-client-side-apply\""))
}
