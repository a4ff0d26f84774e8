//! OpenAPI v2: one document with every CRD of the host. It is filtered while it streams, so that only
//! the tenant's part is held.

use std::sync::PoisonError;

use futures_util::TryStreamExt;
use http::header::{ACCEPT, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, StatusCode};
use kubeveil_proxy::{Body, Call, Response, Route, Status};

use super::encoding::{Encoding, Piece, Section};
use super::gnostic::Gnostic;
use super::json::Json;
use super::selection::Selection;
use super::unreadable;
use crate::api::caller::Caller;
use crate::api::discovery::audience::Audience;
use crate::api::discovery::caching::{for_whole, respond, tag_of, unquoted};

/// How much is read before it is sorted out. An entry that is cut is parsed again, so this is about
/// the size of the largest.
const BATCH_BYTES: usize = 1 << 20;
/// The entries, the sections made of them, and the document.
const COPIES: usize = 3;

struct Filter {
    encoding: Box<dyn Encoding>,
    unread: Vec<u8>,
    others: Vec<Vec<u8>>,
    selection: Selection,
}

pub(super) async fn serve(
    route: Route<'_>,
    caller: &Caller,
    call: &Call,
) -> Result<Response, Status> {
    let audience = Audience::of(caller);
    let resources = audience.resources.clone();
    let tags = || {
        resources
            .openapi_tags
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    };
    let slot = usize::from(mentions_protobuf(call.headers.get(ACCEPT)));

    // If the client has what we made of the host's last document, the host can say that it stands.
    let mut whole = for_whole(call, &["openapi", "v2"]);
    let known = tags()[slot]
        .clone()
        .filter(|(_, ours)| ours == unquoted(call.headers.get(IF_NONE_MATCH)));
    if let Some((hosts, _)) = &known {
        whole.headers.insert(
            IF_NONE_MATCH,
            format!("\"{hosts}\"").try_into().map_err(unreadable)?,
        );
    }
    let response = route.forward(&whole).await?;
    if let Some((_, ours)) = known.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
        return Ok(respond(
            call,
            response.into_parts().0,
            Default::default(),
            &ours,
        ));
    }

    let (head, body) = Status::check(response).await?.into_parts();
    let encoding: Box<dyn Encoding> = if mentions_protobuf(head.headers.get(CONTENT_TYPE)) {
        Box::new(Gnostic::default())
    } else {
        Box::new(Json::default())
    };
    let filter = Filter {
        encoding,
        unread: Vec::new(),
        others: Vec::new(),
        selection: Selection::new(audience),
    };
    let (document, tag) = filter.run(call, body).await?;
    tags()[slot] = Some((unquoted(head.headers.get(ETAG)).into(), tag.clone()));
    let document = call
        .budget()
        .charge(document.len())?
        .attach(document.into());
    Ok(respond(call, head, document, &tag))
}

fn mentions_protobuf(header: Option<&HeaderValue>) -> bool {
    header
        .and_then(|text| text.to_str().ok())
        .is_some_and(|text| text.contains("protobuf"))
}

impl Filter {
    /// The tenant's document and its tag. The work is done off the threads that serve.
    async fn run(mut self, call: &Call, mut body: Body) -> Result<(Vec<u8>, String), Status> {
        let mut room = call.budget().charge(0)?;
        let mut left_over = 0;
        while let Some(chunk) = body.try_next().await? {
            self.unread.extend_from_slice(&chunk);
            if self.unread.len() > left_over + BATCH_BYTES {
                room.grow_to(self.unread.len() + COPIES * self.selection.bytes)?;
                self = call
                    .budget()
                    .work(move || self.sort_out().map(|()| self))
                    .await??;
                left_over = self.unread.len();
            }
        }
        call.budget().work(move || self.finish()).await?
    }

    fn sort_out(&mut self) -> Result<(), Status> {
        let mut read = 0;
        while let Some((piece, length)) = self.encoding.next(&self.unread[read..])? {
            match piece {
                Piece::Punctuation => {}
                Piece::Other(member) => self.others.push(member.to_vec()),
                Piece::Entry(Section::Paths, name, encoded) => {
                    self.selection.offer_path(&name, encoded)?
                }
                Piece::Entry(Section::Schemas, name, encoded) => {
                    self.selection.offer_schema(&name, encoded)?
                }
            }
            read += length;
        }
        self.unread.drain(..read);
        Ok(())
    }

    fn finish(mut self) -> Result<(Vec<u8>, String), Status> {
        self.sort_out()?;
        if !self.unread.is_empty() || !self.encoding.is_complete() {
            return Err(unreadable("it stops short"));
        }
        let audience = self.selection.audience.clone();
        let sections = self
            .selection
            .finish(|encoded| self.encoding.references(encoded));
        let document = self.encoding.write(&audience, &self.others, sections)?;
        let tag = tag_of(&document);
        Ok((document, tag))
    }
}
