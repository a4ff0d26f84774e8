//! Reads one snapshot from the host, page by page.

use std::collections::VecDeque;

use bytes::Bytes;
use http::StatusCode;
use kubeveil_proxy::{Call, Response, Status};
use tokio::time::{Instant, sleep};

use super::cursor::Cursor;
use super::page::{Envelope, Page};
use super::seek::{Seeker, storage_key};
use crate::encoding::Encoding;
use crate::error::unreadable;
use crate::filter::{Filter, Metadata};
use crate::session::{BINDING_TIMEOUT, RETRY_PAUSE, Session};

pub(crate) struct Reader {
    session: Session,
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
    encoding: Encoding,
    /// `None` if every namespace is read.
    seeker: Option<Seeker>,
    /// How many more objects are wanted.
    pub(crate) limit: Option<u64>,
}

impl Reader {
    /// Also returns an envelope, which says what kind of list this is.
    pub(crate) async fn open(
        session: Session,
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
            session,
            call,
            filter,
            unread: VecDeque::new(),
            resource_version: from.resource_version,
            host_token: String::new(),
            page: None,
            is_table: false,
            encoding: Encoding::Json,
            seeker: None,
            limit: None,
        };

        let is_namespaced = reader.filter.is_namespaced();
        let probed = if is_namespaced {
            reader.session.default_namespace()?
        } else {
            String::new()
        };
        let envelope = reader.probe_not_before(&probed, not_before).await?;
        reader.is_table = envelope.is_table();
        reader.encoding = envelope.encoding();
        if reader.encoding == Encoding::Protobuf
            && Encoding::asked_by(&reader.call) == Encoding::Json
        {
            return Err(unreadable(
                "the host answers in protobuf, though it was not asked to",
            ));
        }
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
        reader.seeker = Seeker::new(&reader.resource_version, reader.unread.len());
        Ok((reader, envelope))
    }

    pub(crate) fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// Where the next page starts, if there is one.
    pub(crate) fn cursor(&self) -> Option<Cursor> {
        let namespace = self.unread.front()?.clone();
        Some(Cursor {
            resource_version: self.resource_version.clone(),
            namespace,
            host_token: self.host_token.clone(),
            ..Cursor::default()
        })
    }

    /// At least one more object. `None` at the end, or once `limit` is used up.
    ///
    /// One chunk of the host's response is in memory at a time, however large the list.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Bytes>>, Status> {
        loop {
            let Some(mut page) = self.page.take() else {
                self.skip_empty_namespaces().await;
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
            self.encoding.expect_of(page.headers())?;
            let shown = self.shown_of(&page, items)?;
            self.page = Some(page);
            self.limit = self
                .limit
                .map(|limit| limit.saturating_sub(shown.len() as u64));
            if !shown.is_empty() {
                return Ok(Some(shown));
            }
        }
    }

    async fn skip_empty_namespaces(&mut self) {
        if let Some(seeker) = &mut self.seeker
            && self.host_token.is_empty()
            && self.limit != Some(0)
        {
            Box::pin(seeker.skip_empty(&self.session, &self.call, &mut self.unread)).await;
        }
    }

    fn shown_of(&self, page: &Page, items: Vec<Bytes>) -> Result<Vec<Bytes>, Status> {
        let mut shown = Vec::with_capacity(items.len());
        for item in items {
            let metadata = if self.is_table {
                Metadata::of_row(&item)?
            } else {
                page.metadata_of(&item)?
            };
            if self.filter.shows(&metadata) {
                shown.push(item);
            }
        }
        Ok(shown)
    }

    /// Like [`probe`](Self::probe), but not before the host has reached the client's `version`.
    async fn probe_not_before(
        &mut self,
        namespace: &str,
        version: Option<String>,
    ) -> Result<Envelope, Status> {
        let envelope = self.probe(namespace).await?;
        let Some(version) = version else {
            return Ok(envelope);
        };
        let Ok(present) = envelope.metadata.resource_version.parse::<u64>() else {
            return Ok(envelope);
        };
        if version.parse().is_ok_and(|version: u64| version <= present) {
            return Ok(envelope);
        }

        // The host waits for a version that lies in the future, or says what is wrong with it.
        // Asked for that exact version, a host before 1.34 would pass on etcd's own error.
        let query = &mut self.call.request.query;
        query.set("resourceVersion", version);
        query.set("resourceVersionMatch", "NotOlderThan");
        let envelope = self.probe(namespace).await?;
        self.call.request.query.remove("resourceVersion");
        self.call.request.query.remove("resourceVersionMatch");
        Ok(envelope)
    }

    /// Learns the list's type and the host's present version from the smallest list that there is.
    async fn probe(&self, namespace: &str) -> Result<Envelope, Status> {
        let page = match self.request(namespace, Some(1)).await? {
            Some(page) => page,
            // The client has no rights in a namespace that is missing, and only the envelope is
            // used.
            None => {
                let call = self.call_for(namespace, Some(1));
                let response = self.session.as_overseer().forward(&call).await?;
                self.page_of(response).await?
            }
        };
        page.finish().await
    }

    fn go_on_from(&mut self, host_token: String) {
        if host_token.is_empty() {
            self.unread.pop_front();
        }
        self.host_token = host_token;
    }

    /// `None` if the namespace has been emptied and has lost its bindings.
    async fn request(&self, namespace: &str, limit: Option<u64>) -> Result<Option<Page>, Status> {
        let call = self.call_for(namespace, limit);
        let response = if namespace.is_empty() {
            Some(self.session.as_overseer().forward(&call).await?)
        } else {
            self.read_as_client(&call, namespace).await?
        };
        let Some(response) = response else {
            return Ok(None);
        };
        self.page_of(response).await.map(Some)
    }

    async fn page_of(&self, response: Response) -> Result<Page, Status> {
        Ok(Page::new(self.session.check(response).await?))
    }

    /// The call for the next page in a namespace.
    fn call_for(&self, namespace: &str, limit: Option<u64>) -> Call {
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
        if let Some(resource) = call.request.resource_mut() {
            resource.namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
        }
        call
    }

    /// A new namespace has objects a moment before it has bindings. Skipping it would lose them.
    async fn read_as_client(
        &self,
        call: &Call,
        namespace: &str,
    ) -> Result<Option<Response>, Status> {
        let deadline = Instant::now() + BINDING_TIMEOUT;
        loop {
            let response = self.session.as_client().forward(call).await?;
            if response.status() != StatusCode::FORBIDDEN || Instant::now() > deadline {
                return Ok(Some(response));
            }
            if !self.session.is_active(namespace).await? {
                return Ok(None);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// The viewer's namespaces from `first` on, in the order of a list of the whole host.
    async fn namespaces(&self, first: &str) -> Result<VecDeque<String>, Status> {
        let mut names = self.session.namespaces(&self.call).await?;

        names.retain(|name| storage_key(name, "") >= storage_key(first, ""));
        names.sort_by_cached_key(|name| storage_key(name, ""));
        Ok(names.into())
    }
}
