//! A tenant's own webhooks, for the kinds that the gateway writes with its own account.
//!
//! The host relays no such write, since a webhook could pass our check of a dry run and then change the
//! real one. So the gateway calls them first, and then checks what they have made of the object like
//! anything else that the tenant writes. It cannot evaluate match conditions, and takes them as true.

use std::sync::Arc;

use http::StatusCode;
use http::header::ACCEPT;
use k8s_pb::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::{BodyFormat, Resource, Verb};
use prost::Message;
use serde_json::{Value, json};

use super::authorized::{Authorized, get_of, is_dry_run, unless_missing};
use super::parsing::{parse_body, warn};
use super::{patch, prefixed, stored};
use crate::api::caller::Caller;
use crate::api::refusals;
use crate::api::services::Services;
use crate::kinds::{Prefixed, Stored};
use crate::model::admission::{ADMISSION_GROUP, OwnWebhook, Stage};
use crate::relay::{Failure, Relay, Verdict, Waiter};

/// A call that has been authorized, for a kind that the gateway acts on.
pub(super) struct Acting {
    pub(super) authorized: Arc<Authorized>,
    pub(super) kind: Acted,
    pub(super) may_create: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Acted {
    Prefixed(&'static dyn Prefixed),
    Stored(&'static dyn Stored),
}

/// One write, on its way through the webhooks.
struct Admission<'a> {
    relay: &'a Relay,
    caller: &'a Caller,
    call: &'a Call,
    resource: &'a Resource,
    /// Each of these is null if there is none.
    old: Value,
    new: Value,
    warnings: Vec<String>,
}

impl Acting {
    pub(super) async fn serve(
        &self,
        services: &Services,
        caller: &Caller,
        call: &Call,
    ) -> Result<Response, Status> {
        let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
        let operations: &[&str] = match call.request.verb {
            Verb::Create => &["CREATE"],
            Verb::Update => &["UPDATE"],
            Verb::Patch => &["CREATE", "UPDATE"],
            Verb::Delete | Verb::DeleteCollection => &["DELETE"],
            Verb::Get | Verb::List | Verb::Watch => return self.act(call).await,
        };
        let [mutating, validating] = Stage::BOTH.map(|stage| {
            let mut webhooks = services.directory.webhooks(&caller.tenant.name, stage);
            webhooks.retain(|webhook| {
                operations
                    .iter()
                    .any(|one| webhook.has_rule_for(one, resource))
            });
            webhooks
        });
        // As on any cluster, no webhook can keep webhooks from being changed.
        if (mutating.is_empty() && validating.is_empty()) || resource.group == ADMISSION_GROUP {
            return self.act(call).await;
        }
        if call.request.verb == Verb::DeleteCollection {
            return Err(refusals::forbidden(
                resource,
                "a webhook must see each of them; delete them by name",
            ));
        }

        let (old, new) = self.before_and_after(call, resource).await?;
        let mut admission = Admission {
            relay: &services.relay,
            caller,
            call,
            resource,
            old,
            new: new.clone(),
            warnings: Vec::new(),
        };
        admission.mutate(&mutating).await?;
        for webhook in &validating {
            admission.ask(webhook).await?;
        }

        let mut response = if admission.new == new {
            self.act(call).await?
        } else {
            self.act(&admission.as_mutated()?).await?
        };
        for warning in &admission.warnings {
            warn(&mut response, warning);
        }
        Ok(response)
    }

    async fn act(&self, call: &Call) -> Result<Response, Status> {
        let authorized = self.authorized.clone();
        match self.kind {
            Acted::Prefixed(kind) => prefixed::serve(authorized, kind, call, self.may_create).await,
            Acted::Stored(kind) => stored::serve(authorized, kind, call, self.may_create).await,
        }
    }

    async fn before_and_after(
        &self,
        call: &Call,
        resource: &Resource,
    ) -> Result<(Value, Value), Status> {
        if let (Verb::Delete, Some(name)) = (call.request.verb, &resource.name) {
            return Ok((self.read(&get_of(call, name)).await?, Value::Null));
        }
        let old = match &resource.name {
            Some(name) => unless_missing(self.read(&get_of(call, name)).await)?,
            None => None,
        };
        // A dry run also finds out whether the gateway would refuse the call.
        let mut trial = call.clone();
        trial.request.query.set("dryRun", "All");
        trial.headers.remove(ACCEPT);
        let mut new = self.read(&trial).await?;
        if old.is_none() {
            // The dry run has made these up.
            for field in ["uid", "creationTimestamp", "generation", "managedFields"] {
                new["metadata"].remove(field);
            }
        }
        Ok((old.unwrap_or_default(), new))
    }

    async fn read(&self, call: &Call) -> Result<Value, Status> {
        Status::check(Box::pin(self.act(call)).await?)
            .await?
            .into_body()
            .json()
            .await
    }
}

impl Admission<'_> {
    /// One that asks for it is called again if another has changed the object after it.
    async fn mutate(&mut self, webhooks: &[Arc<OwnWebhook>]) -> Result<(), Status> {
        let mut last_change = 0;
        for (position, webhook) in webhooks.iter().enumerate() {
            if self.change_by(webhook).await? {
                last_change = position;
            }
        }
        for webhook in &webhooks[..last_change] {
            if webhook.written["reinvocationPolicy"] == "IfNeeded" {
                self.change_by(webhook).await?;
            }
        }
        Ok(())
    }

    async fn change_by(&mut self, webhook: &OwnWebhook) -> Result<bool, Status> {
        let Some(verdict) = self.ask(webhook).await?.filter(Verdict::has_patch) else {
            return Ok(false);
        };
        let changed = verdict.apply(self.new.clone()).and_then(|changed| {
            let is_same =
                changed.is_object() && changed.name() == self.new.name() && self.new.is_object();
            is_same
                .then_some(changed)
                .ok_or_else(|| Failure::of("its patch makes another object"))
        });
        self.new = changed.map_err(|failure| failed(webhook, &failure))?;
        Ok(true)
    }

    /// `None` if the webhook does not apply, or has failed and may be passed over.
    async fn ask(&mut self, webhook: &OwnWebhook) -> Result<Option<Verdict>, Status> {
        let subject = if self.new.is_null() {
            &self.old
        } else {
            &self.new
        };
        let applies = webhook.has_rule_for(self.operation(), self.resource)
            && [&self.old, &self.new]
                .iter()
                .any(|object| !object.is_null() && webhook.selects("objectSelector", object))
            && (!self.resource.is("", "namespaces")
                || webhook.selects("namespaceSelector", subject));
        if !applies {
            return Ok(None);
        }

        let request = self.request(subject)?;
        let asked = self.relay.review(
            &self.caller.tenant,
            webhook,
            (request.text("uid"), &request),
            Waiter::Client,
        );
        let verdict = match asked.await {
            Ok(verdict) => verdict,
            Err(_) if webhook.fails_open() => return Ok(None),
            Err(failure) => return Err(failed(webhook, &failure)),
        };
        if let Some(denial) = &verdict.denial {
            let code = denial["code"]
                .as_u64()
                .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
            let code = code
                .filter(|code| code.as_u16() >= 400)
                .unwrap_or(StatusCode::BAD_REQUEST);
            let message = format!(
                "admission webhook {:?} denied the request: {}",
                webhook.name(),
                denial.text("message")
            );
            return Err(Status::new(code, message));
        }
        self.warnings.extend(verdict.warnings.iter().cloned());
        Ok(Some(verdict))
    }

    /// The host takes a deletion's options from its body alone, if it has one.
    fn is_dry_run(&self) -> Result<bool, Status> {
        let call = self.call;
        if call.request.verb != Verb::Delete || call.body().is_empty() {
            return Ok(is_dry_run(call));
        }
        let options = parse_body(call.body_format()?, call.body(), |message| {
            Some(json!({"dryRun": DeleteOptions::decode(message).ok()?.dry_run}))
        })?;
        Ok(!options.items("dryRun").is_empty())
    }

    fn operation(&self) -> &'static str {
        match (self.old.is_null(), self.new.is_null()) {
            (true, _) => "CREATE",
            (false, false) => "UPDATE",
            (false, true) => "DELETE",
        }
    }

    fn request(&self, subject: &Value) -> Result<Value, Status> {
        let Resource {
            group,
            version,
            plural,
            subresource,
            ..
        } = self.resource;
        let mut uid = [0; 16];
        aws_lc_rs::rand::fill(&mut uid)
            .map_err(|_| Status::unavailable("the system gives no random bytes"))?;
        let kind = json!({"group": group, "version": version, "kind": subject["kind"]});
        let resource = json!({"group": group, "version": version, "resource": plural});
        let mut request = json!({
            "uid": format!("{:032x}", u128::from_be_bytes(uid)),
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "name": subject.name(),
            "operation": self.operation(),
            "userInfo": self.caller.user,
            "object": self.new,
            "oldObject": self.old,
            "dryRun": self.is_dry_run()?,
        });
        request.set("subResource", subresource.clone());
        request.set(
            "namespace",
            self.resource.is("", "namespaces").then(|| subject.name()),
        );
        Ok(request)
    }

    /// The call that stores the object as the webhooks have left it, with the verb that was authorized.
    fn as_mutated(&self) -> Result<Call, Status> {
        let mut call = self.call.clone();
        match (call.request.verb, self.old.is_null()) {
            (Verb::Patch, true) => call.set_body(BodyFormat::Apply, self.new.to_string().into()),
            (Verb::Patch, false) => {
                let mut merge = patch::difference(&self.old, &self.new);
                merge["metadata"].remove("managedFields");
                merge.set("metadata.resourceVersion", self.old.resource_version());
                call.request.query.remove("force");
                call.set_body(BodyFormat::MergePatch, merge.to_string().into());
            }
            _ => call.set_json(&self.new)?,
        }
        Ok(call)
    }
}

/// In the API server's words.
fn failed(webhook: &OwnWebhook, failure: &Failure) -> Status {
    let message = format!(
        "Internal error occurred: failed calling webhook {:?}: {failure}",
        webhook.name()
    );
    Status::new(StatusCode::INTERNAL_SERVER_ERROR, message)
}
