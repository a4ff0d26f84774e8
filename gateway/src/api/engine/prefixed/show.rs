//! What the translator cannot do for an answer: undo what the kind has made inert.

use bytes::Bytes;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Route, Status};
use kubeveil_translate::{ApiRequest, Layout, Translator};
use kubeveil_view::{Form, copy_warnings};
use serde_json::{Value, json};

use super::Collection;
use crate::api::engine::authorized::{get_of, is_dry_run};
use crate::api::engine::parsing::{is_json, parse_answer, warn};
use crate::kinds::Prefixed;
use crate::model::inert::INERT_DOMAIN;

pub(in crate::api::engine) async fn get(
    route: Route<'_>,
    kind: &dyn Prefixed,
    call: &Call,
) -> Result<Response, Status> {
    let (head, body) = route.forward(call).await?.into_parts();
    let body = body.bytes().await?;
    let has_inert_keys = mentions_inert_keys(&body);
    let mut response = Response::from_parts(head, body.into());
    if has_inert_keys && !is_json(&response) {
        let mut call = call.clone();
        call.accept_only_json()?;
        response = route.forward(&call).await?;
    }
    show(kind, response).await
}

/// For an answer with one object, or a Table of it.
pub(super) async fn show(kind: &dyn Prefixed, response: Response) -> Result<Response, Status> {
    if !response.status().is_success() || !is_json(&response) {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = body.bytes().await?;
    if !mentions_inert_keys(&body) {
        return Ok(Response::from_parts(head, body.into()));
    }
    let mut answer = parse_answer(&body)?;
    kind.to_virtual(&mut answer);
    for row in answer.items_mut("rows") {
        kind.to_virtual(&mut row["object"]);
    }
    let mut shown = Body::json_response(head.status, &answer);
    copy_warnings(&head.headers, &mut shown);
    Ok(shown)
}

impl Collection {
    pub(super) async fn list_or_watch(&self, call: &Call) -> Result<Response, Status> {
        let mut call = call.clone();
        let kind = self.kind;
        let translator = self.context.translator.clone();
        let request = call.request.clone();
        let convert = move |item: &mut Value, form| {
            let mut whole = match form {
                Form::Object => item.take(),
                Form::Row => json!({"rows": [item.take()]}),
            };
            let is_shown = translate(&translator, &request, &mut whole).is_some();
            let mut shown = match form {
                Form::Object => whole,
                Form::Row => whole["rows"][0].take(),
            };
            kind.to_virtual(match form {
                Form::Object => &mut shown,
                Form::Row => &mut shown["object"],
            });
            *item = shown;
            is_shown
        };
        let share = kind.select(&self.context, &mut call.request);
        self.authorized
            .read(&call, share.converted_by(convert))
            .await
    }

    /// Asks for an answer that [`show`] can read, if `object` needs that.
    pub(super) fn prepare_to_show(&self, call: &mut Call, object: &Value) -> Result<(), Status> {
        if self.kind.to_virtual(&mut object.clone()) {
            call.accept_only_json()?;
        }
        Ok(())
    }

    /// The tenant's answer to a write, once that counts.
    pub(super) async fn conclude(
        &self,
        call: &Call,
        mut response: Response,
        (before, after): (&Value, &Value),
    ) -> Result<Response, Status> {
        if !response.status().is_success() {
            return Ok(response);
        }
        if !is_dry_run(call) && self.kind.settle(&self.context, before, after).await? {
            let mut get = get_of(call, after.name());
            get.headers = call.headers.clone();
            let mut settled = Status::check(self.send(&get).await?).await?;
            *settled.status_mut() = response.status();
            copy_warnings(response.headers(), &mut settled);
            response = settled;
        }
        for warning in self.kind.warnings(before, after) {
            warn(&mut response, &warning);
        }
        show(self.kind, response).await
    }
}

/// A share that converts gets its objects in the host's names.
fn translate(translator: &Translator, request: &ApiRequest, object: &mut Value) -> Option<()> {
    let mut patcher = translator.json_to_virtual(request, Layout::ObjectOrTable);
    let mut parts = Vec::<Bytes>::new();
    patcher.feed(object.to_string().into(), &mut parts).ok()?;
    patcher.finish().ok()?;
    *object = serde_json::from_slice(&parts.concat()).ok()?;
    Some(())
}

fn mentions_inert_keys(body: &[u8]) -> bool {
    String::from_utf8_lossy(body).contains(INERT_DOMAIN)
}
