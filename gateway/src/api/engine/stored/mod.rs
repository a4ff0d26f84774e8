//! The *stored* way: the tenant's objects are inert on the host, under names with its prefix.

mod encoding;
mod patch;
mod read;
mod write;

use std::sync::Arc;

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::Verb;
use kubeveil_view::{Form, copy_warnings};
use serde_json::{Value, json};

use super::authorized::Authorized;
use crate::api::refusals;
use crate::kinds::{Context, Stored};
use crate::model::host_names::stored_prefix;
use crate::model::stored::STORED_DOMAIN;

/// One tenant's objects of one kind.
#[derive(Clone)]
struct Collection {
    authorized: Arc<Authorized>,
    context: Context,
    kind: &'static dyn Stored,
    /// What their host names start with.
    prefix: String,
}

pub(super) async fn serve(
    authorized: Arc<Authorized>,
    kind: &'static dyn Stored,
    call: &Call,
) -> Result<Response, Status> {
    let resource = call.request.resource().ok_or_else(refusals::no_such_path)?;
    let context = authorized.context();
    let collection = Collection {
        prefix: stored_prefix(&context.tenant.name),
        authorized,
        context,
        kind,
    };
    match (call.request.verb, &resource.name) {
        (Verb::Get, Some(name)) => {
            let (response, _) = collection
                .exchange(&collection.for_host(call, Some(name))?)
                .await?;
            Ok(response)
        }
        (Verb::List | Verb::Watch, _) => collection.read(call, collection.share()).await,
        (_, Some(name)) if collection.is_built_in(name) => {
            let kind = kind.resource().kind;
            let why =
                format!("the built-in {kind}s are the host's, and tenants can only read them");
            Err(refusals::forbidden(resource, &why))
        }
        (Verb::Create, None) | (Verb::Update | Verb::Patch, Some(_)) => {
            collection.write(call, resource).await
        }
        (Verb::Delete, Some(name)) => collection.delete(call, name).await,
        (Verb::DeleteCollection, None) => collection.delete_all(call).await,
        _ => Err(refusals::no_such_method()),
    }
}

impl Collection {
    fn is_built_in(&self, name: &str) -> bool {
        self.kind
            .built_ins()
            .is_some_and(|built_ins| (built_ins.has_name)(&self.context, name))
    }

    fn host_name(&self, name: &str) -> String {
        if self.is_built_in(name) {
            name.into()
        } else {
            [&self.prefix, name].concat()
        }
    }

    /// The call about one object in the host's names, for an answer that we can read.
    fn for_host(&self, call: &Call, name: Option<&str>) -> Result<Call, Status> {
        let mut call = call.clone();
        call.accept_only_json()?;
        // A Table's cells are filled in from the object.
        if call.request.query.get("includeObject") == Some("None") {
            call.request.query.remove("includeObject");
        }
        if let Some(resource) = call.request.resource_mut() {
            resource.name = name.map(|name| self.host_name(name));
        }
        Ok(call)
    }

    /// Sends a call about one object that is in the host's names. Returns the answer for the
    /// tenant, and the object in it. A failure comes out in the tenant's names too.
    async fn exchange(&self, call: &Call) -> Result<(Response, Value), Status> {
        let (head, body) = self
            .authorized
            .as_gateway()
            .forward(call)
            .await?
            .into_parts();
        let body = if head.status.is_success() {
            body
        } else {
            let text = self.text_to_virtual(&String::from_utf8_lossy(&body.bytes().await?));
            bytes::Bytes::from(text).into()
        };
        let (head, body) = Status::check(Response::from_parts(head, body))
            .await?
            .into_parts();

        let mut object: Value = body.json().await?;
        if !self.show_answer(&mut object) {
            return Err(Status::new(
                StatusCode::NOT_FOUND,
                "the object is not this tenant's",
            ));
        }
        let mut response = Body::json_response(head.status, &object);
        copy_warnings(&head.headers, &mut response);
        Ok((response, object))
    }

    fn text_to_virtual(&self, text: &str) -> String {
        text.replace(&self.prefix, "")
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
        if !encoding::decode(&self.context.tenant.name, self.kind.fields(), item) {
            return self
                .kind
                .built_ins()
                .is_some_and(|built_ins| (built_ins.includes)(item));
        }
        self.kind.to_virtual(&self.context, item);
        true
    }

    /// A row mostly has only the metadata, which is enough, since that holds the content.
    fn show_row(&self, row: &mut Value) -> bool {
        let mut whole = json!({"metadata": row.at("object.metadata")});
        if !self.show(&mut whole, Form::Object) {
            return false;
        }
        self.show(&mut row["object"], Form::Object);
        if let [name, others @ ..] = row.items_mut("cells") {
            *name = whole.name().into();
            self.kind.fill_cells(&whole, others);
        }
        true
    }
}
