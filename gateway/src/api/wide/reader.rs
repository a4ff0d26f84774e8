//! Reads one snapshot from the host, page by page.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderValue, Method, StatusCode};
use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::NameMap;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::cursor::Cursor;
use super::filter::Metadata;
use super::page::{Envelope, Page};
use super::{Api, Caller, Filter, check};
use crate::api::namespaces;
use crate::tenant::{DEFAULT_NAMESPACES, TENANT_LABEL};

const BINDING_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub(super) struct Reader {
    api: Api,
    caller: Caller,
    /// A list, in the host's names, with no paging and no resourceVersion.
    call: Call,
    filter: Filter,
    /// The host namespaces that are still to be read, or one empty name for a cluster-scoped
    /// resource.
    unread: VecDeque<String>,
    resource_version: String,
    host_token: String,
    page: Option<Page>,
    is_table: bool,
    /// How many more objects are wanted.
    pub(super) limit: Option<u64>,
}

impl Reader {
    /// Also returns an envelope, which says what kind of list this is.
    pub(super) async fn open(
        api: &Api,
        caller: &Caller,
        mut call: Call,
        filter: Filter,
        from: Cursor,
    ) -> Result<(Self, Envelope), Status> {
        let not_before = call.request.query.get("resourceVersion").map(str::to_owned);
        for parameter in [
            "continue",
            "limit",
            "resourceVersion",
            "resourceVersionMatch",
        ] {
            call.request.query.remove(parameter);
        }
        let mut reader = Self {
            api: api.clone(),
            caller: caller.clone(),
            call,
            filter,
            unread: VecDeque::new(),
            resource_version: from.resource_version,
            host_token: String::new(),
            page: None,
            is_table: false,
            limit: None,
        };
        let is_namespaced = matches!(reader.filter, Filter::InNamespaces(_));
        let always_there = caller
            .tenant
            .names
            .namespace_to_host(DEFAULT_NAMESPACES[0])
            .filter(|_| is_namespaced);
        let always_there = always_there.unwrap_or_default();
        let mut envelope = reader.probe(&always_there).await?;
        if let (Some(version), Ok(present)) = (
            not_before,
            envelope.metadata.resource_version.parse::<u64>(),
        ) && !version.parse().is_ok_and(|version: u64| version <= present)
        {
            // The host waits for a version that lies in the future, or says what is wrong with it.
            // Asked for that exact version, a host before 1.34 would pass on etcd's own error.
            let query = &mut reader.call.request.query;
            query.set("resourceVersion", version);
            query.set("resourceVersionMatch", "NotOlderThan");
            envelope = reader.probe(&always_there).await?;
            reader.call.request.query.remove("resourceVersion");
            reader.call.request.query.remove("resourceVersionMatch");
        }
        reader.is_table = envelope.is_table();
        if reader.resource_version.is_empty() {
            reader
                .resource_version
                .clone_from(&envelope.metadata.resource_version);
        }
        // Only now that the version is fixed, so that no namespace that it includes can be missed.
        reader.unread = if is_namespaced {
            reader.namespaces(&from.namespace).await?
        } else {
            [String::new()].into()
        };
        if reader.unread.front() == Some(&from.namespace) {
            reader.host_token = from.host_token;
        }
        Ok((reader, envelope))
    }

    pub(super) fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// Where the next page starts, if there is one.
    pub(super) fn cursor(&self) -> Option<Cursor> {
        let namespace = self.unread.front()?.clone();
        Some(Cursor {
            resource_version: self.resource_version.clone(),
            namespace,
            host_token: self.host_token.clone(),
        })
    }

    /// At least one more object. `None` at the end, or once `limit` is used up.
    ///
    /// One chunk of the host's response is in memory at a time, however large the list.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Bytes>>, Status> {
        loop {
            let Some(mut page) = self.page.take() else {
                let Some(namespace) = self.unread.front().filter(|_| self.limit != Some(0)) else {
                    return Ok(None);
                };
                self.page = self.request(namespace, self.limit).await?;
                if self.page.is_none() {
                    self.go_on_from(String::new());
                }
                continue;
            };
            let Some(items) = page.next().await? else {
                self.go_on_from(page.finish().await?.metadata.r#continue);
                continue;
            };
            self.page = Some(page);
            let mut shown = Vec::with_capacity(items.len());
            for item in items {
                let metadata = if self.is_table {
                    Metadata::of_row(&item)?
                } else {
                    Metadata::of(&item)?
                };
                if self.filter.shows(&metadata) {
                    shown.push(item);
                }
            }
            self.limit = self
                .limit
                .map(|limit| limit.saturating_sub(shown.len() as u64));
            if !shown.is_empty() {
                return Ok(Some(shown));
            }
        }
    }

    async fn probe(&self, namespace: &str) -> Result<Envelope, Status> {
        let page = self.request(namespace, Some(1)).await?;
        page.ok_or_else(|| Status::unavailable("the tenant has no default namespace"))?
            .finish()
            .await
    }

    fn go_on_from(&mut self, host_token: String) {
        if host_token.is_empty() {
            self.unread.pop_front();
        }
        self.host_token = host_token;
    }

    /// `None` if the namespace has been emptied and has lost its bindings.
    async fn request(&self, namespace: &str, limit: Option<u64>) -> Result<Option<Page>, Status> {
        let mut call = self.call.clone();
        let query = &mut call.request.query;
        if let Some(limit) = limit {
            query.set("limit", limit.to_string());
        }
        if !self.host_token.is_empty() {
            query.set("continue", &self.host_token);
        } else if !self.resource_version.is_empty() {
            query.set("resourceVersion", &self.resource_version);
            query.set("resourceVersionMatch", "Exact");
        }
        let response = match call
            .request
            .resource_mut()
            .filter(|_| !namespace.is_empty())
        {
            Some(resource) => {
                resource.namespace = Some(namespace.to_owned());
                self.read_as_caller(&call, namespace).await?
            }
            None => Some(self.api.as_gateway().forward(&call).await?),
        };
        let Some(response) = response else {
            return Ok(None);
        };
        Ok(Some(Page::new(check(&self.caller, response).await?)))
    }

    /// A new namespace has objects a moment before it has bindings. Skipping it would lose them.
    async fn read_as_caller(
        &self,
        call: &Call,
        namespace: &str,
    ) -> Result<Option<Response>, Status> {
        let name = self
            .caller
            .tenant
            .names
            .namespace_to_virtual(namespace)
            .unwrap_or_default();
        let deadline = Instant::now() + BINDING_TIMEOUT;
        loop {
            let response = self
                .caller
                .route_in_host_names(&self.api.host)
                .forward(call)
                .await?;
            if response.status() != StatusCode::FORBIDDEN || Instant::now() > deadline {
                return Ok(Some(response));
            }
            if !namespaces::is_active(&self.api, &self.caller, name).await? {
                return Ok(None);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// The tenant's namespaces from `first` on. The host is asked, since our own view may lag.
    async fn namespaces(&self, first: &str) -> Result<VecDeque<String>, Status> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Namespace>>,
        }
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        let tenant = &self.caller.tenant;
        let mut call = Call::new(Method::GET, "/api/v1/namespaces")?.in_trace_of(&self.call);
        call.request
            .query
            .set("labelSelector", format!("{TENANT_LABEL}={}", tenant.name));
        call.headers
            .insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        let list: List = self.api.as_gateway().json(&call).await?;

        // The host orders by storage key, in which a slash follows the namespace: `a-b/` is before
        // `a/`.
        let key = |name: &str| format!("{name}/");
        let names = list
            .items
            .into_iter()
            .flatten()
            .map(|namespace| namespace.metadata.name);
        let mut names: Vec<_> = names
            .filter(|name| {
                tenant.names.namespace_to_virtual(name).is_some() && key(name) >= key(first)
            })
            .collect();
        names.sort_by_cached_key(|name| key(name));
        Ok(names.into())
    }
}
