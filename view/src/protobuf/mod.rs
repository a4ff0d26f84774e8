//! The messages that Kubernetes puts around its objects in protobuf. An object itself is read no
//! further than its metadata, and passes as bytes, so that fields of newer versions survive.

mod split;
mod status;

use std::collections::BTreeMap;

use bytes::Bytes;
use kubeveil_proxy::Status;
use prost::Message;

pub(crate) use self::split::{Frames, ListItems};
pub(crate) use self::status::{check, error_event};
use crate::error::unreadable;
use crate::filter::Metadata;

const MAGIC: &[u8] = b"k8s\0";
/// The tag of [`Typed::raw`].
const RAW_TAG: u8 = 2 << 3 | 2;
/// Before each event of a watch stands its length.
const LENGTH_BYTES: usize = 4;

/// What an object or a list is.
#[derive(Clone, Message)]
pub(crate) struct Type {
    #[prost(string, tag = "1")]
    pub(crate) api_version: String,
    #[prost(string, tag = "2")]
    pub(crate) kind: String,
}

#[derive(Clone, Message)]
pub(crate) struct ListMeta {
    #[prost(string, tag = "2")]
    pub(crate) resource_version: String,
    #[prost(string, tag = "3")]
    pub(crate) r#continue: String,
    #[prost(uint64, optional, tag = "4")]
    pub(crate) remaining_item_count: Option<u64>,
}

/// `runtime.Unknown`, which follows the magic bytes.
#[derive(Message)]
struct Typed {
    #[prost(message, required, tag = "1")]
    r#type: Type,
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

/// The list of any kind.
#[derive(Message)]
struct List {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ListMeta>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    items: Vec<Bytes>,
}

/// An object of any kind.
#[derive(Message)]
struct Object {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
}

/// Go stores a string that is not UTF-8, and one such name must not end everyone's watch.
#[derive(Message)]
struct ObjectMeta {
    #[prost(bytes = "bytes", tag = "1")]
    name: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    namespace: Bytes,
    #[prost(bytes = "bytes", tag = "6")]
    resource_version: Bytes,
}

#[derive(Message)]
struct Bookmark {
    #[prost(message, required, tag = "1")]
    metadata: BookmarkMeta,
}

#[derive(Message)]
struct BookmarkMeta {
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(message, required, tag = "2")]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}

impl Type {
    /// The body of a list that has these items and no metadata.
    pub(crate) fn list_of(&self, items: Vec<Bytes>) -> Bytes {
        let list = List {
            metadata: None,
            items,
        };
        self.start_of(&list, 0)
    }

    /// The start of a list's body, which this many bytes of [`contents`] must follow.
    pub(crate) fn list_opening(&self, metadata: ListMeta, item_bytes: usize) -> Bytes {
        let list = List {
            metadata: Some(metadata),
            items: Vec::new(),
        };
        self.start_of(&list, item_bytes)
    }

    /// An event about an object of this type, with its length in front.
    pub(crate) fn event(&self, kind: &str, object: Bytes) -> Vec<u8> {
        let typed = Typed {
            r#type: self.clone(),
            raw: object,
        };
        let event = WatchEvent {
            r#type: kind.to_owned(),
            object: RawExtension {
                raw: [MAGIC, &typed.encode_to_vec()].concat().into(),
            },
        };
        let mut frame = Vec::new();
        put_frame(&mut frame, &[event.encode_to_vec().into()]);
        frame
    }

    /// A bookmark with one annotation set.
    pub(crate) fn bookmark(&self, version: &str, annotation: &str) -> Vec<u8> {
        let metadata = BookmarkMeta {
            resource_version: version.to_owned(),
            annotations: [(annotation.to_owned(), "true".to_owned())].into(),
        };
        self.event("BOOKMARK", Bookmark { metadata }.encode_to_vec().into())
    }

    fn start_of(&self, list: &List, bytes_to_follow: usize) -> Bytes {
        const GROWS: &str = "a vector has room for anything";
        // Empty bytes are left out, so that the field can be written here, with its whole length.
        let typed = Typed {
            r#type: self.clone(),
            raw: Bytes::new(),
        };
        let mut body = [MAGIC, &typed.encode_to_vec(), &[RAW_TAG]].concat();
        let length = list.encoded_len();
        body.reserve(length + prost::length_delimiter_len(length + bytes_to_follow));
        prost::encode_length_delimiter(length + bytes_to_follow, &mut body).expect(GROWS);
        list.encode(&mut body).expect(GROWS);
        body.into()
    }
}

/// The object or list within a body.
pub(crate) fn contents(body: &Bytes) -> Result<Bytes, Status> {
    if !body.starts_with(MAGIC) {
        return Err(unreadable("a protobuf body lacks the magic bytes"));
    }
    Ok(Typed::decode(body.slice(MAGIC.len()..))
        .map_err(unreadable)?
        .raw)
}

pub(crate) fn metadata_of(object: &Bytes) -> Result<Metadata<'static>, Status> {
    let Object { metadata } = Object::decode(object.clone()).map_err(unreadable)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned().into();
    Ok(Metadata {
        name: text(&metadata.name),
        namespace: text(&metadata.namespace),
        resource_version: text(&metadata.resource_version),
    })
}

/// An event's type, and its object's metadata. That of an error is empty.
pub(crate) fn read_event(frame: &Bytes) -> Result<(String, Metadata<'static>), Status> {
    let event = WatchEvent::decode(without_length(frame)).map_err(unreadable)?;
    let metadata = match &*event.r#type {
        "ERROR" => Metadata::default(),
        _ => metadata_of(&contents(&event.object.raw)?)?,
    };
    Ok((event.r#type, metadata))
}

/// The message in a frame that [`Frames`] has found.
pub(crate) fn without_length(frame: &Bytes) -> Bytes {
    frame.slice(LENGTH_BYTES..)
}

/// Appends the message that these slices make up, with its length in front.
pub(crate) fn put_frame(output: &mut Vec<u8>, slices: &[Bytes]) {
    let length: usize = slices.iter().map(Bytes::len).sum();
    output.reserve(LENGTH_BYTES + length);
    output.extend((length as u32).to_be_bytes());
    for slice in slices {
        output.extend_from_slice(slice);
    }
}
