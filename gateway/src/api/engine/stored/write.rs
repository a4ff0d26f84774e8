//! Writes and deletions. Each is answered once it counts.

use bytes::Bytes;
use http::StatusCode;
use http::header::ACCEPT;
use k8s_pb::apimachinery::pkg::runtime::Unknown;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb};
use prost::Message;
use serde::Deserialize;
use serde_json::Value;

use super::{Collection, encoding, patch};
use crate::api::engine::authorized::{get_of, is_dry_run, unless_missing};
use crate::api::refusals;
use crate::kinds::{Invalid, StoredRefusal, StoredWrite};

/// How often a patch starts over because someone else changed the object meanwhile.
const ATTEMPTS: usize = 10;
const PROTOBUF_MAGIC: &[u8] = b"k8s\0";

impl Collection {
    /// A `POST`, `PUT` or `PATCH`.
    pub(super) async fn write(&self, call: &Call, resource: &Resource) -> Result<Response, Status> {
        let (format, given) = self.read_body(call)?;
        let name = resource.name.as_deref();
        let is_apply = format == BodyFormat::Apply;
        // The host does an apply, since it keeps the field managers. Any other patch is done here.
        let is_patch = call.request.verb == Verb::Patch && !is_apply;

        let mut retries = 1..ATTEMPTS;
        let (response, written) = loop {
            let old = self.current(call, name).await?;
            let new = match &old {
                Some(old) if is_patch => patch::apply(format, old, &given)?,
                None if is_patch => return Err(refusals::no_such_object(resource)),
                _ => given.clone(),
            };
            let stored = self.check(
                resource,
                StoredWrite {
                    old: old.as_ref(),
                    new: &new,
                    is_partial: is_apply,
                },
            )?;

            let mut host = self.for_host(call, name)?;
            host.set_body(
                if is_apply { format } else { BodyFormat::Json },
                stored.to_string().into(),
            );
            if is_patch {
                host.request.verb = Verb::Update;
            }
            // A conflict over a version that the client named is for the client to see.
            let is_our_version =
                is_patch && old.is_some_and(|old| old.resource_version() == new.resource_version());
            match self.exchange(&host).await {
                Err(status)
                    if is_our_version
                        && status.code() == StatusCode::CONFLICT
                        && retries.next().is_some() => {}
                answer => break answer?,
            }
        };
        self.settle(call, written.name(), &written).await?;
        Ok(response)
    }

    pub(super) async fn delete(&self, call: &Call, name: &str) -> Result<Response, Status> {
        let (response, left) = self.exchange(&self.for_host(call, Some(name))?).await?;
        self.settle(call, name, &left).await?;
        Ok(response)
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
        let listed = self
            .read(&list, self.own_share())
            .await?
            .into_body()
            .bytes()
            .await?;
        let listed = call.budget().charge(listed.len())?.attach(listed);
        let List { items } = Body::from(listed.clone()).json().await?;

        let mut delete = call.clone();
        delete.request.verb = Verb::Delete;
        for item in items {
            unless_missing(self.delete(&delete, &item.metadata.name).await)?;
        }
        Ok(Body::from(listed).into_json_response())
    }

    fn read_body(&self, call: &Call) -> Result<(BodyFormat, Value), Status> {
        let unreadable =
            |cause: String| Status::bad_request(format!("cannot read the body: {cause}"));
        let (format, body) = call.body_format()?.without_yaml(call.body().clone())?;
        let object = if format == BodyFormat::Protobuf {
            let envelope = body
                .strip_prefix(PROTOBUF_MAGIC)
                .and_then(|rest| Unknown::decode(rest).ok());
            envelope
                .and_then(|envelope| self.kind.decode(envelope.raw()))
                .ok_or_else(|| unreadable("it is damaged".into()))?
        } else {
            serde_json::from_slice(&body).map_err(|cause| unreadable(cause.to_string()))?
        };
        Ok((format, object))
    }

    /// As the tenant sees it.
    async fn current(&self, call: &Call, name: Option<&str>) -> Result<Option<Value>, Status> {
        let Some(name) = name else { return Ok(None) };
        let found = unless_missing(self.exchange(&get_of(call, &self.host_name(name))).await)?;
        Ok(found.map(|(_, object)| object))
    }

    /// Returns what to store.
    fn check(&self, resource: &Resource, write: StoredWrite<'_>) -> Result<Value, Status> {
        let name = write.new.name();
        let invalid = |invalid| self.invalid(resource, name, invalid);
        let stored = encoding::encode(self.kind, &self.context.tenant.name, write.new.clone())
            .map_err(invalid)?;

        if write.old.is_none() && self.is_built_in(name) {
            let message = format!(
                "{}.{} {name:?} already exists",
                resource.plural, resource.group
            );
            let status = Status::new(StatusCode::CONFLICT, message).with_reason("AlreadyExists");
            return Err(status.about(&resource.group, &resource.plural, name));
        }
        if write.old.is_none() && self.context.tenant.is_terminating() {
            return Err(refusals::forbidden(resource, "the tenant is being deleted"));
        }
        match self.kind.validate(&self.context, write) {
            Ok(()) => Ok(stored),
            Err(StoredRefusal::Invalid(why)) => Err(invalid(why)),
            Err(StoredRefusal::Forbidden(why)) => Err(refusals::forbidden(resource, &why)),
        }
    }

    fn invalid(&self, resource: &Resource, name: &str, Invalid { field, why }: Invalid) -> Status {
        let kind = self.kind.resource().kind;
        if field.is_empty() {
            return Status::bad_request(format!("cannot read the {kind}: {why}"));
        }
        let message = format!(
            "{kind}.{} {name:?} is invalid: {field}: {why}",
            resource.group
        );
        Status::new(StatusCode::UNPROCESSABLE_ENTITY, message)
            .about(&resource.group, &kind, name)
            .caused_by(&field, &why)
    }

    /// `answer` is what the host said to the write: the object, or a `Status` if that is gone.
    async fn settle(&self, call: &Call, name: &str, answer: &Value) -> Result<(), Status> {
        if is_dry_run(call) {
            return Ok(());
        }
        let is_gone = answer.is_terminating() && !answer.has("metadata.finalizers");
        let version = answer.resource_version().parse().ok().filter(|_| !is_gone);
        self.kind
            .derive(&self.context, &self.host_name(name), version)
            .await
    }
}
