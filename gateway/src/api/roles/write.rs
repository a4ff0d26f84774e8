use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::ACCEPT;
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{BodyFormat, Query, Resource, Verb};
use serde_json::Value;
use tokio::time::timeout;

use super::{Caller, Collection, patch, refusals};
use crate::provision::{LimitReached, MAX_COPIES};
use crate::roles::{self, Invalid, Kind};

/// For each kind. Each binding costs a RoleBinding in every namespace.
const MAX_OBJECTS: usize = 200;
/// How often a patch starts over because someone else changed the object meanwhile.
const ATTEMPTS: usize = 10;
/// How long an answer waits for the write to take effect. The reconciler does the rest.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);
const REVOKE_TIMEOUT: Duration = Duration::from_secs(45);

impl Collection {
    /// A `POST`, `PUT` or `PATCH`.
    pub(super) async fn write(
        &self,
        caller: &Caller,
        call: &Call,
        resource: &Resource,
    ) -> Result<Response, Status> {
        let (format, given) = self.read_body(call)?;
        let is_patch = call.request.verb == Verb::Patch && format != BodyFormat::Apply;
        let mut attempts = 1..ATTEMPTS;
        let response = loop {
            let old = self.current(call, resource.name.as_deref()).await?;
            let new = match &old {
                Some(old) if is_patch => patch::apply(format, old, &given)?,
                None if is_patch => return Err(refusals::no_such_object(resource)),
                _ => given.clone(),
            };
            let is_tied_by_us = is_patch
                && old
                    .as_ref()
                    .is_some_and(|old| version(old) == version(&new));
            let mut host = self.for_host(call, resource.name.as_deref())?;
            let stored = self
                .check(caller, resource, format, old.as_ref(), new)?
                .to_string()
                .into();
            host.set_body(
                if format == BodyFormat::Apply {
                    format
                } else {
                    BodyFormat::Json
                },
                stored,
            );
            if is_patch {
                host.request.verb = Verb::Update;
            }
            match self.send(&host).await {
                Err(status)
                    if is_tied_by_us
                        && status.code() == StatusCode::CONFLICT
                        && attempts.next().is_some() => {}
                sent => break sent?,
            }
        };
        let (response, written) = self.respond(response).await?;
        self.settle(call, &written).await?;
        Ok(response)
    }

    pub(super) async fn delete(&self, call: &Call, name: &str) -> Result<Response, Status> {
        let (response, mut left) = self
            .respond(self.send(&self.for_host(call, Some(name))?).await?)
            .await?;
        left.set("metadata.name", name);
        self.settle(call, &left).await?;
        Ok(response)
    }

    pub(super) async fn delete_all(&self, call: &Call) -> Result<Response, Status> {
        let (mut list, mut delete) = (call.clone(), call.clone());
        (list.request.verb, delete.request.verb) = (Verb::List, Verb::Delete);
        list.set_body(BodyFormat::Json, Bytes::new());
        list.headers.remove(ACCEPT);
        let deleted = self.own(&list).await?;
        for (name, _) in &deleted.items {
            match self.delete(&delete, name).await {
                Err(status) if status.code() != StatusCode::NOT_FOUND => return Err(status),
                _ => {}
            }
        }
        Ok(deleted.into_response())
    }

    fn read_body(&self, call: &Call) -> Result<(BodyFormat, Value), Status> {
        let (format, body) = call.body_format()?.without_yaml(call.body().clone())?;
        let object = match format {
            BodyFormat::Protobuf => {
                roles::from_protobuf(self.kind, &body).ok_or("it is damaged".to_owned())
            }
            _ => serde_json::from_slice(&body).map_err(|cause| cause.to_string()),
        };
        Ok((
            format,
            object
                .map_err(|cause| Status::bad_request(format!("cannot read the body: {cause}")))?,
        ))
    }

    /// As the tenant sees it.
    async fn current(&self, call: &Call, name: Option<&str>) -> Result<Option<Value>, Status> {
        let Some(name) = name else { return Ok(None) };
        let mut get = self.for_host(call, Some(name))?;
        (get.request.verb, get.request.query) = (Verb::Get, Query::default());
        get.set_body(BodyFormat::Json, Bytes::new());
        get.headers.remove(ACCEPT);
        match self.send(&get).await {
            Err(status) if status.code() == StatusCode::NOT_FOUND => Ok(None),
            found => Ok(Some(self.respond(found?).await?.1)),
        }
    }

    /// Returns what to store.
    fn check(
        &self,
        caller: &Caller,
        resource: &Resource,
        format: BodyFormat,
        old: Option<&Value>,
        new: Value,
    ) -> Result<Value, Status> {
        let (name, role) = (
            new.text("metadata.name").to_owned(),
            new.at("roleRef.name").clone(),
        );
        let invalid = |Invalid { field, why }| {
            if field.is_empty() {
                return Status::bad_request(format!("cannot read the {}: {why}", self.kind.name()));
            }
            let message = format!(
                "{}.{} {name:?} is invalid: {field}: {why}",
                self.kind.name(),
                resource.group
            );
            let status = Status::new(StatusCode::UNPROCESSABLE_ENTITY, message);
            status
                .about(&resource.group, self.kind.name(), &name)
                .caused_by(&field, &why)
        };
        let stored = roles::to_stored(self.kind, &self.tenant, new).map_err(invalid)?;
        let is_kept = old.is_some_and(|old| {
            *old.at("roleRef.name") == role || (role.is_null() && format == BodyFormat::Apply)
        });
        match old {
            Some(_) if !is_kept => Err(invalid(Invalid::new(
                "roleRef",
                "Invalid value: cannot change roleRef",
            ))),
            Some(_) => Ok(stored),
            None if self.kind == Kind::Binding && role.is_null() => {
                Err(invalid(Invalid::new("roleRef", "Required value")))
            }
            None if self.is_built_in(&name) => {
                let message = format!(
                    "{}.{} {name:?} already exists",
                    resource.plural, resource.group
                );
                let status =
                    Status::new(StatusCode::CONFLICT, message).with_reason("AlreadyExists");
                Err(status.about(&resource.group, &resource.plural, &name))
            }
            None if caller.tenant.is_terminating() => {
                Err(refusals::forbidden(resource, "the tenant is being deleted"))
            }
            None if self.api.directory.own_names(&self.tenant, self.kind).len() >= MAX_OBJECTS => {
                Err(refusals::forbidden(
                    resource,
                    &format!("exceeded quota: the tenant may have {MAX_OBJECTS} of them"),
                ))
            }
            None if self.kind == Kind::Binding && self.copies_with_one_more() > MAX_COPIES => Err(
                refusals::forbidden(resource, &LimitReached::Copies.to_string()),
            ),
            None => Ok(stored),
        }
    }

    fn copies_with_one_more(&self) -> usize {
        let directory = &self.api.directory;
        (directory.own_names(&self.tenant, self.kind).len() + 1)
            * directory.namespaces_of(&self.tenant).len()
    }

    /// Clients expect a role to count once it is written: Helm binds it in its next request.
    async fn settle(&self, call: &Call, written: &Value) -> Result<(), Status> {
        let (directory, name) = (
            &self.api.directory,
            self.host_name(written.text("metadata.name")),
        );
        let is_gone = written.is_terminating() && !written.has("metadata.finalizers");
        let version = version(written).parse().ok().filter(|_| !is_gone);
        if call.request.query.get("dryRun").is_some()
            || !directory.await_own(self.kind, &name, version).await
        {
            return Ok(());
        }
        self.revoke().await?;
        let Some(tenant) = directory.tenant(self.tenant.as_str()) else {
            return Ok(());
        };
        if let Ok(Err(error)) = timeout(SETTLE_TIMEOUT, self.api.provisioner.repair(&tenant)).await
        {
            tracing::warn!(tenant = self.tenant.as_str(), "{error}");
        }
        Ok(())
    }

    /// Whoever takes a right away must be able to rely on the answer.
    async fn revoke(&self) -> Result<(), Status> {
        let cause = match timeout(
            REVOKE_TIMEOUT,
            self.api.provisioner.revoke_fully(&self.tenant),
        )
        .await
        {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the host took more than {REVOKE_TIMEOUT:?}"),
        };
        tracing::warn!(tenant = self.tenant.as_str(), "cannot revoke yet: {cause}");
        let message = "the change is stored, but does not hold in every namespace yet; the gateway goes on trying";
        Err(Status::new(StatusCode::GATEWAY_TIMEOUT, message))
    }
}

fn version(object: &Value) -> &str {
    object.text("metadata.resourceVersion")
}
