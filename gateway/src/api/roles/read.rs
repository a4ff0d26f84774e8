use bytes::Bytes;
use futures_util::StreamExt;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::JsonFrames;
use serde_json::Value;

use super::Collection;
use super::listing::Listing;
use crate::roles::{Kind, OWNER_LABEL};

impl Collection {
    pub(super) async fn get(&self, call: &Call, name: &str) -> Result<Response, Status> {
        Ok(self
            .respond(self.send(&self.for_host(call, Some(name))?).await?)
            .await?
            .0)
    }

    pub(super) async fn list(&self, call: &Call) -> Result<Response, Status> {
        let mut list = self.own(call).await?;
        if self.kind == Kind::Role {
            let mut hosts = self.selecting(call, Some(&format!("!{OWNER_LABEL}")))?;
            hosts.request.query.set(
                "resourceVersion",
                list.envelope.text("metadata.resourceVersion"),
            );
            hosts.request.query.set("resourceVersionMatch", "Exact");
            list.items.extend(self.fetch(&hosts).await?.items);
            list.items.sort_by(|(one, _), (other, _)| one.cmp(other));
        }
        Ok(list.into_response())
    }

    /// The list of the tenant's own objects that the call selects.
    pub(super) async fn own(&self, call: &Call) -> Result<Listing, Status> {
        self.fetch(&self.selecting(call, Some(&format!("{OWNER_LABEL}={}", self.tenant)))?)
            .await
    }

    pub(super) async fn watch(&self, call: &Call) -> Result<Response, Status> {
        // No selector means "ours, or the host's".
        let own = (self.kind == Kind::Binding).then(|| format!("{OWNER_LABEL}={}", self.tenant));
        let place = self
            .api
            .throttles
            .admit_unshared_watch(&self.api.directory, self.tenant.as_str())?;
        let body = self
            .send(&self.selecting(call, own.as_deref())?)
            .await?
            .into_body();
        let (this, mut frames, mut columns) = (self.clone(), JsonFrames::default(), None);
        let lines = body.map(move |chunk| {
            let (_held, mut events, mut lines) = (&place, Vec::new(), String::new());
            frames.feed(chunk?, &mut events).map_err(unreadable)?;
            for event in events {
                let mut event: Value = serde_json::from_slice(&event).map_err(unreadable)?;
                let is_about_an_object = !matches!(event.text("type"), "BOOKMARK" | "ERROR");
                let object = event
                    .at_mut("object")
                    .ok_or_else(|| unreadable("an event has no object"))?;
                // Only the first Table of a watch has them, and it may be one that the tenant does
                // not see.
                columns = object
                    .remove("columnDefinitions")
                    .filter(Value::is_array)
                    .or(columns.take());
                if !is_about_an_object || this.show(object) {
                    object.set("columnDefinitions", columns.take_if(|_| is_about_an_object));
                    lines += &format!("{event}\n");
                }
            }
            Ok(Bytes::from(lines))
        });
        Ok(Body::from_stream(lines).into_json_response())
    }

    /// The call for the host, with one more term in its label selector. A server may give a list in
    /// one page.
    fn selecting(&self, call: &Call, term: Option<&str>) -> Result<Call, Status> {
        let named = call
            .request
            .resource()
            .and_then(|resource| resource.name.clone());
        let mut host = self.for_host(call, None)?;
        let query = &mut host.request.query;
        query.remove("limit");
        if query.get("continue").is_some_and(|token| !token.is_empty()) {
            return Err(Status::bad_request("this list has no further pages"));
        }
        let terms = [
            query
                .get("labelSelector")
                .filter(|own| !own.trim().is_empty()),
            term,
        ];
        let selector = terms.into_iter().flatten().collect::<Vec<_>>().join(",");
        query.set("labelSelector", selector);

        let fields = query.get("fieldSelector").unwrap_or_default();
        match named
            .or_else(|| call.request.selected("metadata.name"))
            .filter(|name| !name.contains([',', '=', '\\']))
        {
            Some(name) if !fields.contains(',') => query.set(
                "fieldSelector",
                format!("metadata.name={}", self.host_name(&name)),
            ),
            None if fields.is_empty() => {}
            _ => {
                return Err(Status::bad_request(
                    "the one field selector for this resource is metadata.name=NAME",
                ));
            }
        }
        Ok(host)
    }
}

/// The cause is only logged: it could quote another tenant's object.
pub(super) fn unreadable(cause: impl std::fmt::Display) -> Status {
    tracing::warn!(%cause, "cannot filter ClusterRoles or their bindings");
    Status::bad_gateway("the API server's response cannot be filtered for this tenant")
}
