//! Finds the namespaces that a list need not read, since they are empty at its resourceVersion.
//!
//! The host keeps a resource's objects in the order of `NAMESPACE/NAME`, and a continue token says
//! at which key and version a list of the whole host goes on. A *seek* makes such a token for the
//! next namespace, and reads the metadata of the few objects that follow. The namespaces between
//! those are empty. Nothing that a seek reads is shown: the client itself reads the rest.

use std::collections::VecDeque;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderValue;
use http::header::ACCEPT;
use kubeveil_proxy::{Call, Status};
use kubeveil_translate::Query;
use serde::{Deserialize, Serialize};

use super::page::{ListMetadata, Page};
use crate::encoding::ask_for_protobuf;
use crate::error::unreadable;
use crate::protobuf;
use crate::session::{METADATA_ONLY, Session};

/// The most that one seek reads. It has no selector, or the host would search on through others'
/// objects.
const OBJECTS_IN_A_SEEK: usize = 8;
/// A list of fewer namespaces has too little to gain.
const MIN_NAMESPACES: usize = 8;
/// A seek costs one list, so it gains nothing unless it saves this many.
const WORTHWHILE: usize = 2;
/// The host counts all keys after a seek, whoever has them. So that a list's cost follows its own
/// size, it may have this many counted for each of its namespaces.
const KEYS_FOR_A_NAMESPACE: u64 = 1000;

pub(super) struct Seeker {
    version: u64,
    /// How many namespaces are read before the next seek.
    to_read: usize,
    /// How many are read blindly after a seek that gained nothing. It doubles each time.
    pause: usize,
    /// How many more keys the host may have to count.
    keys_left: u64,
}

/// The API server's continue token. Its form is no promise, so each answer is checked against it.
#[derive(Deserialize, Serialize)]
struct HostToken {
    v: String,
    rv: u64,
    start: String,
}

/// What a seek has found.
struct Found {
    /// The objects' storage keys, in order.
    keys: Vec<String>,
    metadata: ListMetadata,
}

impl Seeker {
    /// `None` for a short list, and for an API whose versions are not the API server's own.
    pub(super) fn new(version: &str, namespaces: usize) -> Option<Self> {
        let version = version.parse().ok().filter(|version| *version > 0)?;
        (namespaces >= MIN_NAMESPACES).then_some(Self {
            version,
            to_read: 0,
            pause: 0,
            keys_left: namespaces as u64 * KEYS_FOR_A_NAMESPACE,
        })
    }

    /// Call it before each namespace is begun. `unread` is in the host's order, and loses
    /// namespaces that are known to be empty.
    pub(super) async fn skip_empty(
        &mut self,
        session: &Session,
        list: &Call,
        unread: &mut VecDeque<String>,
    ) {
        let Some(resource) = list.request.resource() else {
            return;
        };
        if self.to_read == 0
            && unread.len() > WORTHWHILE
            && session.host_sizes.of(resource) <= self.keys_left
        {
            match self.seek(session, list, &unread[0]).await {
                Ok(found) => {
                    let counted = found.metadata.remaining_item_count.unwrap_or_default();
                    session.host_sizes.note(resource, counted);
                    self.keys_left = self.keys_left.saturating_sub(counted);
                    self.apply(&found, unread);
                }
                // Reading each namespace gives the same list, or the failure that concerns the client.
                Err(status) => {
                    tracing::info!(resource = resource.plural, %status, "cannot skip empty namespaces");
                    self.to_read = usize::MAX;
                }
            }
        }
        self.to_read = self.to_read.saturating_sub(1);
    }

    async fn seek(&self, session: &Session, list: &Call, namespace: &str) -> Result<Found, Status> {
        // The host refuses a key that ends in a slash. No name sorts before this one.
        let start = storage_key(namespace, "\0");
        let mut call = list.clone();
        call.request.query = Query::default();
        call.request
            .query
            .set("limit", OBJECTS_IN_A_SEEK.to_string());
        call.request.query.set("continue", self.token_at(&start)?);
        call.headers
            .insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        ask_for_protobuf(&mut call)?;

        let response = session.as_overseer().forward(&call).await?;
        let mut page = Page::new(protobuf::check(response).await?);
        let mut keys = Vec::new();
        while let Some(items) = page.next().await? {
            for item in &items {
                let metadata = page.metadata_of(item)?;
                keys.push(storage_key(&metadata.namespace, &metadata.name));
            }
            if keys.len() > OBJECTS_IN_A_SEEK {
                return Err(Status::bad_gateway("the host ignores a list's limit"));
            }
        }
        let found = Found {
            keys,
            metadata: page.finish().await?.metadata,
        };
        if !found.follows(&start, self.version) {
            return Err(Status::bad_gateway(
                "the host reads continue tokens in another way",
            ));
        }
        Ok(found)
    }

    fn token_at(&self, start: &str) -> Result<String, Status> {
        let token = HostToken {
            v: "meta.k8s.io/v1".into(),
            rv: self.version,
            start: start.into(),
        };
        Ok(URL_SAFE_NO_PAD.encode(serde_json::to_vec(&token).map_err(unreadable)?))
    }

    fn apply(&mut self, found: &Found, unread: &mut VecDeque<String>) {
        let before = unread.len();
        let mut occupied = 0;
        unread.retain(|namespace| {
            let prefix = storage_key(namespace, "");
            let has_objects = found.keys.iter().any(|key| key.starts_with(&prefix));
            occupied += usize::from(has_objects);
            has_objects || found.last_before_more().is_some_and(|last| *last < prefix)
        });
        let has_gained = before - unread.len() >= WORTHWHILE;
        self.pause = if has_gained {
            0
        } else {
            (self.pause * 2).max(1)
        };
        self.to_read = occupied + self.pause;
    }
}

impl Found {
    /// The last key, unless the host has none after it.
    fn last_before_more(&self) -> Option<&String> {
        self.keys
            .last()
            .filter(|_| !self.metadata.r#continue.is_empty())
    }

    /// Whether this is what a host would answer that has understood our token.
    fn follows(&self, start: &str, version: u64) -> bool {
        let is_in_order =
            self.keys.is_sorted() && self.keys.first().is_none_or(|first| **first >= *start);
        let token = &self.metadata.r#continue;
        let has_our_form = token.is_empty()
            || HostToken::read(token)
                .zip(self.keys.last())
                .is_some_and(|(token, last)| {
                    token.rv == version
                        && token.start.trim_start_matches('/') == format!("{last}\0")
                });
        is_in_order && has_our_form && self.metadata.resource_version == version.to_string()
    }
}

impl HostToken {
    fn read(text: &str) -> Option<Self> {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
    }
}

/// What the host orders objects by. A slash follows the namespace, so `a-b` is before `a`.
pub(super) fn storage_key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeker() -> Seeker {
        Seeker::new("7", MIN_NAMESPACES).unwrap()
    }

    fn found(keys: &[&str], next: Option<&str>) -> Found {
        Found {
            keys: keys.iter().map(|key| (*key).into()).collect(),
            metadata: ListMetadata {
                resource_version: "7".into(),
                r#continue: next
                    .map(|start| seeker().token_at(start).unwrap())
                    .unwrap_or_default(),
                remaining_item_count: None,
            },
        }
    }

    #[test]
    fn only_namespaces_that_the_host_has_passed_are_skipped() {
        for (found, left) in [
            (found(&["a/x", "b/x"], Some("b/x\0")), &["a", "c"][..]),
            (found(&["a-b/x"], Some("a-b/x\0")), &["a-b", "a", "ab", "c"]),
            (found(&["ab/x"], None), &["ab"]),
            (found(&[], None), &[]),
        ] {
            assert!(found.follows("a-b/\0", 7));
            let mut unread = ["a-b", "a", "ab", "c"].map(String::from).into();
            seeker().apply(&found, &mut unread);
            assert_eq!(unread, left);
        }
    }

    #[test]
    fn a_host_that_pages_in_another_way_is_not_believed() {
        for found in [
            found(&["a/x"], None),
            found(&["d/x", "c/x"], None),
            found(&["c/x"], Some("x\0")),
            found(&[], Some("c/x\0")),
        ] {
            assert!(!found.follows("b/\0", 7), "{:?}", found.keys);
        }
        assert!(!found(&[], None).follows("b/\0", 8));
    }
}
