//! Discovery, in its plain and its aggregated form.

use std::time::Duration;

use kubeveil_controller::Json;
use kubeveil_proxy::{Call, Response, Status};
use serde_json::{Value, json};

use super::audience::{Audience, Group};
use super::caching::{for_whole, respond, tag_of};
use crate::api::caller::Caller;
use crate::api::services::Services;
use crate::model::api_groups::definition_to_host;
use crate::model::rbac::Action;
use crate::model::schema::Way;

/// How long this replica may take to learn of a CRD that the host shows.
const CATCH_UP: Duration = Duration::from_secs(1);

/// Removes from one document what the tenant cannot use.
struct Narrowing {
    audience: Audience,
    /// One of the tenant's own CRDs that the host shows, and this replica has not seen yet.
    unseen: Option<String>,
}

pub(super) async fn serve(
    services: &Services,
    caller: &Caller,
    call: &Call,
    segments: &[&str],
) -> Result<Response, Status> {
    let mut on_host = segments.to_vec();
    let mut group = String::new();
    if let ["apis", name, version @ ..] = segments {
        group = Audience::of(caller).group_to_host(name, version.first().unwrap_or(&""))?;
        on_host[1] = &group;
    }
    let mut whole = for_whole(call, &on_host);
    whole.accept_only_json()?;
    let response = caller.route(&services.upstream).forward(&whole).await?;
    // Clients have words of their own for the host's plain 404.
    if response.status() == http::StatusCode::NOT_FOUND {
        return Ok(response);
    }
    let (head, body) = Status::check(response).await?.into_parts();
    let body = body.bytes().await?;

    let mut narrowing = Narrowing::of(caller);
    let mut document = narrowing.document(&group, &body)?;
    while let Some(unseen) = narrowing.unseen
        && services
            .directory
            .await_definition(&unseen, CATCH_UP, |seen| seen.is_some())
            .await
    {
        narrowing = Narrowing::of(caller);
        document = narrowing.document(&group, &body)?;
    }
    let tag = tag_of(document.as_bytes());
    Ok(respond(call, head, document.into(), &tag))
}

impl Narrowing {
    fn of(caller: &Caller) -> Self {
        Self {
            audience: Audience::of(caller),
            unseen: None,
        }
    }

    /// `group` is the host's name for the one in the document's URL.
    fn document(&mut self, group: &str, json: &[u8]) -> Result<String, Status> {
        let mut document: Value = serde_json::from_slice(json)
            .map_err(|cause| Status::bad_gateway(format!("cannot read discovery: {cause}")))?;
        // These are the host's addresses, at which a client would bypass the gateway.
        if let Some(addresses) = document.get_mut("serverAddressByClientCIDRs") {
            *addresses = Value::Array(Vec::new());
        }

        match document.text("kind") {
            "APIVersions" => {}
            "APIGroup" => _ = self.plain_group(&mut document)?,
            "APIGroupList" => retain(&mut document, "groups", |listed| self.plain_group(listed))?,
            "APIResourceList" => retain(&mut document, "resources", |resource| {
                let name = resource.text("name").to_owned();
                let (plural, subresource) = name.split_once('/').unzip();
                self.entry(group, plural.unwrap_or(&name), subresource, resource)
            })?,
            "APIGroupDiscoveryList" => retain(&mut document, "items", |listed| {
                self.aggregated_group(listed)
            })?,
            other => {
                return Err(Status::bad_gateway(format!(
                    "cannot filter a discovery document of the kind {other:?}"
                )));
            }
        }
        // All that is left with this prefix is the name of one of the tenant's groups.
        Ok(format!("{document}\n").replace(&self.audience.prefix, ""))
    }

    /// These three say whether anything is left.
    fn plain_group(&self, listed: &mut Value) -> Result<bool, Status> {
        let group = listed.text("name").to_owned();
        retain(listed, "versions", |version| {
            Ok(self.audience.sees(&group, version.text("version"))? != Group::Hidden)
        })?;
        let best = listed.items("versions").first().cloned();
        if matches!(self.audience.sees(&group, "")?, Group::Own(_)) {
            listed.set("preferredVersion", best.clone());
        }
        Ok(best.is_some())
    }

    fn aggregated_group(&mut self, listed: &mut Value) -> Result<bool, Status> {
        let group = listed.name().to_owned();
        retain(listed, "versions", |version| {
            if self.audience.sees(&group, version.text("version"))? == Group::Hidden {
                return Ok(false);
            }
            retain(version, "resources", |resource| {
                let plural = resource.text("resource").to_owned();
                retain(resource, "subresources", |subresource| {
                    let name = subresource.text("subresource").to_owned();
                    self.entry(&group, &plural, Some(&name), subresource)
                })?;
                self.entry(&group, &plural, None, resource)
            })?;
            Ok(!version.items("resources").is_empty())
        })?;
        Ok(!listed.items("versions").is_empty())
    }

    fn entry(
        &mut self,
        group: &str,
        plural: &str,
        subresource: Option<&str>,
        entry: &mut Value,
    ) -> Result<bool, Status> {
        let schema = self.audience.schema();
        if let Some(own) = group.strip_prefix(&self.audience.prefix) {
            let Some(definition) = schema.definitions().get(own, plural) else {
                self.unseen = Some(definition_to_host(
                    &self.audience.tenant,
                    &format!("{plural}.{own}"),
                ));
                return Ok(false);
            };
            // The host does not have these, since its own users would get them too.
            if subresource.is_none() {
                entry.set("shortNames", json!(definition.short_names));
                entry.set("categories", json!(definition.categories));
            }
            return Ok(true);
        }

        // Only namespaced kinds can be shared, whatever the configuration names.
        let is_cluster_scoped = entry["namespaced"] == false || entry["scope"] == "Cluster";
        if is_cluster_scoped && schema.way(group, plural)? == Some(Way::Forwarded) {
            return Ok(false);
        }
        retain(entry, "verbs", |verb| {
            let verb = verb.as_str().unwrap_or_default();
            schema.offers(Action {
                subresource,
                ..Action::new(verb, group, plural)
            })
        })?;
        Ok(!entry.items("verbs").is_empty())
    }
}

fn retain(
    object: &mut Value,
    key: &str,
    mut keep: impl FnMut(&mut Value) -> Result<bool, Status>,
) -> Result<(), Status> {
    let Some(Value::Array(elements)) = object.get_mut(key) else {
        return Ok(());
    };
    for mut element in std::mem::take(elements) {
        if keep(&mut element)? {
            elements.push(element);
        }
    }
    Ok(())
}
