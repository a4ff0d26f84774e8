//! etcd's database file, a bbolt B+tree whose bucket `key` has each revision of each key.
//!
//! It is read here, and not by etcd, which refuses a newer release's data and would write to it.

use std::{collections::HashSet, fs::File, io, os::unix::fs::FileExt};

use kubeveil_program::archive::{damaged, invalid};
use prost::Message;

use super::Visit;
use crate::etcd::KeyValue;

const MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
/// A page starts with its number (8 bytes), flags (2), count of elements (2) and further pages (4).
const PAGE_HEADER: usize = 16;
const BRANCH: u16 = 1;
const LEAF: u16 = 2;
/// A leaf's element is its flags, the offset of its key, and the lengths of key and value (4 bytes
/// each). A branch's is the offset and length of its key, and the number of its child (8).
const ELEMENT: usize = 16;
/// A bucket's value starts with its root page and a counter. With no root, its one leaf follows.
const BUCKET_HEADER: usize = 16;
/// A revision is two numbers with `_` between them. A further byte marks a deletion.
const REVISION: usize = 17;

/// Takes the key and the value of a leaf's element.
type VisitElement<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> io::Result<()>;

struct Tree<'a> {
    file: &'a File,
    length: u64,
    page_size: u64,
}

/// The first two pages each describe the tree as of one transaction.
struct Meta {
    page_size: u64,
    root: u64,
    transaction: u64,
}

pub(super) fn has_magic(start: &[u8]) -> bool {
    start
        .get(PAGE_HEADER..)
        .is_some_and(|meta| meta.starts_with(&MAGIC))
}

pub(super) fn read(file: &File, visit: Visit<'_>) -> io::Result<()> {
    let first = Meta::read(file, 0)?.ok_or_else(malformed)?;
    let second = Meta::read(file, first.page_size)?;
    let Meta {
        page_size, root, ..
    } = second
        .filter(|second| second.transaction > first.transaction)
        .unwrap_or(first);
    let tree = Tree {
        file,
        length: file.metadata()?.len(),
        page_size,
    };

    let mut bucket = None;
    tree.walk_backwards(root, &mut |name, value| {
        if name == b"key" {
            bucket = Some(value.to_vec());
        }
        Ok(())
    })?;
    let bucket = bucket.ok_or_else(|| invalid("it is no database of etcd's"))?;

    // The newest revision of a key comes first.
    let mut seen = HashSet::new();
    let mut latest = |revision: &[u8], encoded: &[u8]| {
        let KeyValue { key, value, .. } = KeyValue::decode(encoded).map_err(|_| malformed())?;
        if seen.insert(key.clone()) && revision.len() == REVISION {
            visit(&key, value)?;
        }
        Ok(())
    };
    match u64::from_le_bytes(bytes(&bucket, 0)?) {
        0 => leaf_backwards(bucket.get(BUCKET_HEADER..).unwrap_or_default(), &mut latest),
        root => tree.walk_backwards(root, &mut latest),
    }
}

impl Meta {
    /// `None` if its checksum fails, as after a crash in the middle of its write.
    fn read(file: &File, offset: u64) -> io::Result<Option<Self>> {
        let mut meta = [0; 64];
        file.read_exact_at(&mut meta, offset + PAGE_HEADER as u64)
            .map_err(damaged)?;
        let fnv1a = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        if meta[..56]
            .iter()
            .fold(0xcbf2_9ce4_8422_2325, fnv1a)
            .to_le_bytes()
            != meta[56..]
        {
            return Ok(None);
        }
        Ok(Some(Self {
            page_size: u32::from_le_bytes(bytes(&meta, 8)?).into(),
            root: u64::from_le_bytes(bytes(&meta, 16)?),
            transaction: u64::from_le_bytes(bytes(&meta, 48)?),
        }))
    }
}

impl Tree<'_> {
    /// Visits the elements below a page, from the last to the first.
    fn walk_backwards(&self, root: u64, visit: VisitElement<'_>) -> io::Result<()> {
        let mut visited = HashSet::new();
        let mut pending = vec![root];
        while let Some(number) = pending.pop() {
            let page = self.page(number)?;
            match u16::from_le_bytes(bytes(&page, 8)?) {
                _ if !visited.insert(number) => return Err(malformed()),
                LEAF => leaf_backwards(&page, visit)?,
                BRANCH => {
                    for element in elements(&page)? {
                        pending.push(u64::from_le_bytes(bytes(&page, element + 8)?));
                    }
                }
                _ => return Err(malformed()),
            }
        }
        Ok(())
    }

    /// A page, with those that a large value has added to it.
    fn page(&self, number: u64) -> io::Result<Vec<u8>> {
        let start = number
            .checked_mul(self.page_size)
            .filter(|start| *start < self.length);
        let start = start.ok_or_else(|| invalid("it is cut short"))?;
        let mut header = [0; PAGE_HEADER];
        self.file
            .read_exact_at(&mut header, start)
            .map_err(damaged)?;
        if u64::from_le_bytes(bytes(&header, 0)?) != number {
            return Err(malformed());
        }
        let pages = 1 + u64::from(u32::from_le_bytes(bytes(&header, 12)?));
        let length = pages.saturating_mul(self.page_size);
        if length > self.length - start {
            return Err(invalid("it is cut short"));
        }
        let mut page = vec![0; length as usize];
        self.file.read_exact_at(&mut page, start).map(|()| page)
    }
}

fn leaf_backwards(page: &[u8], visit: VisitElement<'_>) -> io::Result<()> {
    for element in elements(page)?.rev() {
        let field =
            |offset| bytes(page, element + offset).map(|field| u32::from_le_bytes(field) as usize);
        let key = element + field(4)?;
        let value = key + field(8)?;
        let end = value + field(12)?;
        let (key, value) = page
            .get(key..value)
            .zip(page.get(value..end))
            .ok_or_else(malformed)?;
        visit(key, value)?;
    }
    Ok(())
}

/// The offsets of a page's elements.
fn elements(page: &[u8]) -> io::Result<impl DoubleEndedIterator<Item = usize> + use<>> {
    let count = usize::from(u16::from_le_bytes(bytes(page, 10)?));
    Ok((0..count).map(|index| PAGE_HEADER + index * ELEMENT))
}

fn bytes<const N: usize>(page: &[u8], offset: usize) -> io::Result<[u8; N]> {
    page.get(offset..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .ok_or_else(malformed)
}

fn malformed() -> io::Error {
    invalid("it is damaged (a page is malformed)")
}
