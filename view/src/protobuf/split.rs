//! Finds the items of a protobuf list, and the events of a watch, while they stream.

use bytes::{Buf, Bytes, BytesMut};
use kubeveil_proxy::Status;
use prost::Message;

use super::{LENGTH_BYTES, ListMeta, MAGIC, RAW_TAG, Type};
use crate::error::unreadable;

/// client-go's limit on an event, and ours on any one object.
const MAX_OBJECT_BYTES: usize = 16 << 20;
const MAX_VARINT_BYTES: usize = 10;

const TYPE_TAG: u8 = 1 << 3 | 2;
const METADATA_TAG: u8 = 1 << 3 | 2;
const ITEM_TAG: u8 = 2 << 3 | 2;

/// Splits a watch. Each frame keeps the length in front of it.
#[derive(Default)]
pub(crate) struct Frames {
    unfinished: BytesMut,
}

/// Splits a list. It holds one unfinished item at most.
#[derive(Default)]
pub(crate) struct ListItems {
    unfinished: BytesMut,
    place: Place,
    r#type: Type,
    metadata: Option<ListMeta>,
}

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    AroundList,
    InList {
        bytes_left: usize,
    },
}

/// The start of a field. All those around objects have a tag of one byte, and a length.
struct FieldHead {
    tag: u8,
    /// Of the tag and the length.
    own_bytes: usize,
    length: usize,
}

impl Frames {
    pub(crate) fn feed(&mut self, chunk: &[u8], frames: &mut Vec<Bytes>) -> Result<(), Status> {
        self.unfinished.extend_from_slice(chunk);
        while let Some(length) = self.unfinished.first_chunk() {
            let length = u32::from_be_bytes(*length) as usize;
            let Some(frame) = take(&mut self.unfinished, LENGTH_BYTES, length)? else {
                break;
            };
            frames.push(frame);
        }
        // An idle watch must not keep the buffer of its largest event.
        if self.unfinished.is_empty() {
            self.unfinished = BytesMut::new();
        }
        Ok(())
    }

    pub(crate) fn finish(&self) -> Result<(), Status> {
        if self.unfinished.is_empty() {
            return Ok(());
        }
        Err(unreadable("the last protobuf event stops short"))
    }
}

impl ListItems {
    pub(crate) fn feed(&mut self, chunk: &[u8], items: &mut Vec<Bytes>) -> Result<(), Status> {
        self.unfinished.extend_from_slice(chunk);
        if self.place == Place::Start {
            match take(&mut self.unfinished, 0, MAGIC.len())? {
                None => return Ok(()),
                Some(magic) if magic == MAGIC => self.place = Place::AroundList,
                Some(_) => return Err(unreadable("a protobuf list lacks the magic bytes")),
            }
        }
        while let Some(head) = FieldHead::read(&self.unfinished)? {
            if self.place == Place::AroundList && head.tag == RAW_TAG {
                self.unfinished.advance(head.own_bytes);
                self.place = Place::with_bytes_left(head.length);
                continue;
            }
            let Some(field) = take(&mut self.unfinished, head.own_bytes, head.length)? else {
                break;
            };
            let contents = field.slice(head.own_bytes..);
            let Place::InList { bytes_left } = self.place else {
                if head.tag == TYPE_TAG {
                    self.r#type = Type::decode(contents).map_err(unreadable)?;
                }
                continue;
            };
            let bytes_left = bytes_left
                .checked_sub(field.len())
                .ok_or_else(|| unreadable("an item runs past the end of its protobuf list"))?;
            self.place = Place::with_bytes_left(bytes_left);
            match head.tag {
                METADATA_TAG => {
                    self.metadata = Some(ListMeta::decode(contents).map_err(unreadable)?)
                }
                ITEM_TAG => items.push(contents),
                _ => {}
            }
        }
        Ok(())
    }

    /// All of the list but its items. It fails if the list was cut short.
    pub(crate) fn finish(self) -> Result<(Type, ListMeta), Status> {
        match self.metadata {
            Some(metadata) if self.place == Place::AroundList && self.unfinished.is_empty() => {
                Ok((self.r#type, metadata))
            }
            _ => Err(unreadable("a protobuf list stops short")),
        }
    }
}

impl Place {
    fn with_bytes_left(bytes_left: usize) -> Self {
        match bytes_left {
            0 => Self::AroundList,
            _ => Self::InList { bytes_left },
        }
    }
}

impl FieldHead {
    /// `None` until all of it has come.
    fn read(bytes: &[u8]) -> Result<Option<Self>, Status> {
        let Some((&tag, mut rest)) = bytes.split_first() else {
            return Ok(None);
        };
        if tag & 0x87 != 2 {
            return Err(unreadable("a protobuf list has a field of an unknown form"));
        }
        // A varint ends with its first byte below 0x80.
        if rest.len() < MAX_VARINT_BYTES && rest.iter().all(|byte| *byte >= 0x80) {
            return Ok(None);
        }
        let length = prost::decode_length_delimiter(&mut rest).map_err(unreadable)?;
        Ok(Some(Self {
            tag,
            own_bytes: bytes.len() - rest.len(),
            length,
        }))
    }
}

/// A head and the contents after it, once they have come.
fn take(buffer: &mut BytesMut, head: usize, length: usize) -> Result<Option<Bytes>, Status> {
    if length > MAX_OBJECT_BYTES {
        return Err(unreadable("a protobuf object is larger than 16 MiB"));
    }
    Ok((buffer.len() >= head + length).then(|| buffer.split_to(head + length).freeze()))
}

#[cfg(test)]
mod tests {
    use super::super::contents;
    use super::*;

    fn pods() -> Type {
        Type {
            api_version: "v1".into(),
            kind: "PodList".into(),
        }
    }

    #[test]
    fn a_list_splits_alike_in_chunks_of_any_size_and_a_part_is_no_list() {
        let items = vec![Bytes::from(vec![0x12; 200]), Bytes::new(), "last".into()];
        let fields = contents(&pods().list_of(items.clone())).unwrap();
        let metadata = ListMeta {
            resource_version: "7".into(),
            ..ListMeta::default()
        };
        let list = [pods().list_opening(metadata, fields.len()), fields].concat();
        let split = |list: &[u8], size| {
            let mut splitter = ListItems::default();
            let mut found = Vec::new();
            for chunk in list.chunks(size) {
                splitter.feed(chunk, &mut found)?;
            }
            let (of, metadata) = splitter.finish()?;
            Ok::<_, Status>((of.kind, metadata.resource_version, found))
        };
        for size in 1..list.len() {
            assert_eq!(
                split(&list, size),
                Ok(("PodList".into(), "7".into(), items.clone()))
            );
            assert!(split(&list[..size], 64).is_err(), "{size}");
        }
    }

    #[test]
    fn a_watch_splits_alike_in_chunks_of_any_size() {
        let failure = super::super::error_event(&Status::unavailable("down")).unwrap();
        let events = [pods().bookmark("7", "end"), failure];
        let watch = events.concat();
        for size in 1..watch.len() {
            let mut splitter = Frames::default();
            let mut found = Vec::new();
            for chunk in watch.chunks(size) {
                splitter.feed(chunk, &mut found).unwrap();
            }
            assert_eq!(found, events);
            splitter.feed(&watch[..3], &mut found).unwrap();
            assert!(splitter.finish().is_err());
        }
        assert!(Frames::default().feed(&[0xff; 4], &mut Vec::new()).is_err());
    }
}
