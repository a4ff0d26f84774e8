//! The *stored* way: the host holds the tenant's objects under other names, and in a form that the
//! kind has made safe for it.

mod read;
mod write;

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use http::response::Parts;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{BodyFormat, Verb};
use kubeveil_view::{Form, copy_warnings};
use serde_json::{Value, json};

use super::authorized::Authorized;
use super::parsing::{compute, parse_answer};
use crate::api::refusals;
use crate::kinds::{Context, Stored};
use crate::model::stored::STORED_DOMAIN;

const INCLUDE_OBJECT: &str = "includeObject";

/// One tenant's objects of one kind.
#[derive(Clone)]
struct Collection {
    authorized: Arc<Authorized>,
    context: Context,
    kind: &'static dyn Stored,
    /// Whether the host is asked for a Table's whole objects, though the client has not.
    trims_rows: bool,
}

/// What the host has answered to a call about one object.
struct Answer {
    /// For the tenant.
    response: Response,
    /// Of the object, as the tenant sees it. A `Status` has neither name nor version.
    metadata: Value,
}

/// An apply makes a missing object only if the caller `may_create`.
pub(super) async fn serve(
    authorized: Arc<Authorized>,
    kind: &'static dyn Stored,
    call: &Call,
    may_create: bool,
) -> Result<Response, Status> {
    let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
    let context = authorized.context();
    let trims_rows = matches!(call.request.verb, Verb::Get | Verb::List | Verb::Watch)
        && call.request.query.get(INCLUDE_OBJECT) != Some("Object")
        && kind.needs_whole_rows(&context);
    let widened = trims_rows.then(|| {
        let mut call = call.clone();
        call.request.query.set(INCLUDE_OBJECT, "Object");
        call
    });
    let call = widened.as_ref().unwrap_or(call);
    let collection = Collection {
        authorized,
        context,
        kind,
        trims_rows,
    };
    let name = resource.name.as_deref();
    let built_ins = kind.built_ins(&collection.context);
    let built_in = built_ins.filter(|_| name.is_some_and(|name| collection.is_built_in(name)));
    let is_apply = call.request.verb == Verb::Patch && call.body_format()? == BodyFormat::Apply;

    match (call.request.verb, name, built_in) {
        (Verb::Get, Some(name), _) => {
            let get = for_host(call, Some(collection.host_name(name)))?;
            Ok(collection.exchange(&get).await?.response)
        }
        (Verb::List | Verb::Watch, ..) => collection.read(call, built_ins).await,
        (_, _, Some(built_in)) if !(is_apply && built_in.can_be_replaced) => {
            Err(refusals::forbidden(resource, built_in.refusal))
        }
        (Verb::Create, None, _) | (Verb::Update | Verb::Patch, Some(_), _) => {
            collection.write(call, resource, may_create).await
        }
        (Verb::Delete, Some(name), _) => collection.delete(call, name).await,
        (Verb::DeleteCollection, None, _) => collection.delete_all(call).await,
        _ => Err(refusals::no_such_method()),
    }
}

impl Collection {
    fn is_built_in(&self, name: &str) -> bool {
        let built_ins = self.kind.built_ins(&self.context);
        built_ins.is_some_and(|built_ins| (built_ins.has_name)(&self.context, name))
    }

    /// The host's name for what the tenant reads under this name.
    fn host_name(&self, name: &str) -> String {
        if self.is_built_in(name) {
            name.into()
        } else {
            self.own_host_name(name)
        }
    }

    fn own_host_name(&self, name: &str) -> String {
        self.kind.host_name(&self.context.tenant.name, name)
    }

    /// Sends a call that is in the host's names. A failure comes out in the tenant's.
    async fn send(&self, call: &Call) -> Result<(Parts, Bytes), Status> {
        let (head, body) = self
            .authorized
            .as_gateway()
            .forward(call)
            .await?
            .into_parts();
        let mut body = body.bytes().await?;
        if !head.status.is_success() {
            body = self.text_to_virtual(&String::from_utf8_lossy(&body)).into();
        }
        let (head, body) = Status::check(Response::from_parts(head, body.into()))
            .await?
            .into_parts();
        Ok((head, body.bytes().await?))
    }

    /// Sends a call about one object that is in the host's names.
    async fn exchange(&self, call: &Call) -> Result<Answer, Status> {
        let (head, body) = self.send(call).await?;
        let collection = self.clone();
        let mut answer = compute(call, body.len(), move || {
            let mut object = parse_answer(&body)?;
            if !collection.show_answer(&mut object) {
                return Err(Status::new(
                    StatusCode::NOT_FOUND,
                    "the object is not this tenant's",
                ));
            }
            Ok(Answer {
                response: Body::json_response(head.status, &object),
                metadata: json!({"metadata": object["metadata"].take()}),
            })
        })
        .await?;
        copy_warnings(&head.headers, &mut answer.response);
        Ok(answer)
    }

    fn text_to_virtual(&self, text: &str) -> String {
        self.kind
            .text_to_virtual(&self.context.tenant.name, text)
            .replace(&format!("metadata.annotations.{STORED_DOMAIN}"), "")
    }

    /// False if the tenant sees nothing of it.
    fn show_answer(&self, answer: &mut Value) -> bool {
        match answer.text("kind") {
            "Status" => {
                let name = self.text_to_virtual(answer.text("details.name"));
                answer.set("details.name", name);
                true
            }
            "Table" => {
                matches!(answer.items_mut("rows"), [_])
                    && self.show(&mut answer["rows"][0], Form::Row)
            }
            _ => self.show(answer, Form::Object),
        }
    }

    /// Turns an object of the host into what the tenant sees. False if that is nothing.
    fn show(&self, item: &mut Value, form: Form) -> bool {
        if form == Form::Row {
            return self.show_row(item);
        }
        if self
            .kind
            .is_owned_by(&self.context.tenant.name, item.name())
        {
            self.kind.to_virtual(&self.context, item);
            return true;
        }
        let is_built_in = self.kind.built_ins(&self.context).is_some_and(|built_ins| {
            (built_ins.may_include)(&self.context, item.name()) && (built_ins.includes)(item)
        });
        if is_built_in {
            self.kind.show_built_in(&self.context, item);
        }
        is_built_in
    }

    /// A row mostly has only the metadata, which is enough, since that holds what the host does not
    /// know.
    fn show_row(&self, row: &mut Value) -> bool {
        let mut whole = json!({"metadata": row.at("object.metadata")});
        if !self.show(&mut whole, Form::Object) || !self.show(&mut row["object"], Form::Object) {
            return false;
        }
        if self.trims_rows {
            row["object"] = json!({
                "apiVersion": "meta.k8s.io/v1",
                "kind": "PartialObjectMetadata",
                "metadata": row["object"]["metadata"].take(),
            });
        }
        if let [name, others @ ..] = row.items_mut("cells") {
            *name = whole.name().into();
            self.kind.fill_cells(&whole, others);
        }
        true
    }
}

/// The call about one object under the host's name for it, for an answer that we can read.
fn for_host(call: &Call, host_name: Option<String>) -> Result<Call, Status> {
    let mut call = call.clone();
    call.accept_only_json()?;
    // A Table's cells are filled in from the object.
    if call.request.query.get(INCLUDE_OBJECT) == Some("None") {
        call.request.query.remove(INCLUDE_OBJECT);
    }
    if let Some(resource) = call.request.resource_mut() {
        resource.name = host_name;
    }
    Ok(call)
}
