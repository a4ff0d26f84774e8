//! Rewriting Kubernetes' protobuf at wire level, so that fields of newer versions survive.

mod edits;
mod length;
mod list;
mod record;
mod roles;
#[cfg(test)]
mod tests;
mod wire;

use std::ops::Range;

use bytes::Bytes;
use edits::Edits;
pub use length::protobuf_length;
pub(crate) use list::List;
use wire::Field;

use crate::mapper::{Direction, Mapper, Record};
use crate::rules::{Action, Matcher, Node, NodeId};
use crate::{Error, json};

const MAGIC: &[u8] = b"k8s\0";

/// The rules for a message. A response can turn out to be a `Status` whatever was asked for.
#[derive(Clone, Copy)]
pub(crate) struct Roots {
    pub(crate) expected: NodeId,
    pub(crate) status: NodeId,
}

/// Collects the edits to one message, which is in memory whole.
pub(crate) struct Patcher<'a> {
    matcher: &'a Matcher,
    mapper: Mapper<'a>,
    input: &'a Bytes,
    edits: Edits,
}

impl<'a> Patcher<'a> {
    pub(crate) fn new(matcher: &'a Matcher, mapper: Mapper<'a>, input: &'a Bytes) -> Self {
        Self {
            matcher,
            mapper,
            input,
            edits: Edits::default(),
        }
    }

    /// Rewrites a body: the magic bytes, then an envelope around an object or a list.
    pub(crate) fn body(mut self, roots: Roots) -> Result<Vec<Bytes>, Error> {
        self.envelope(roots, 0..self.input.len())?;
        Ok(self.edits.apply(self.input))
    }

    /// Rewrites a `WatchEvent`, which is given without the length that frames it.
    pub(crate) fn event(mut self, roots: Roots) -> Result<Vec<Bytes>, Error> {
        let [_type, Some(object)] = wire::leading_fields(self.input, 0..self.input.len())? else {
            return Err(Error::Protobuf("a watch event has no object"));
        };
        self.raw_extension(&object, |this, raw| this.envelope(roots, raw))?;
        Ok(self.edits.apply(self.input))
    }

    /// Rewrites the object within a `runtime.Unknown`.
    fn envelope(&mut self, roots: Roots, range: Range<usize>) -> Result<(), Error> {
        let input = self.input;
        if !input[range.clone()].starts_with(MAGIC) {
            return Err(Error::Protobuf(
                "the message does not start with Kubernetes' magic bytes",
            ));
        }

        let [type_meta, raw, encoding, media_type] =
            wire::leading_fields(input, range.start + MAGIC.len()..range.end)?;
        if !wire::text(input, encoding.as_ref())?.is_empty()
            || !matches!(
                wire::text(input, media_type.as_ref())?,
                "" | "application/vnd.kubernetes.protobuf"
            )
        {
            return Err(Error::Protobuf("the envelope holds another encoding"));
        }

        let root = self.root_for(roots, type_meta.as_ref())?;

        raw.map_or(Ok(()), |raw| {
            self.within(&raw, |this, contents| this.message(root, contents))
        })
    }

    fn root_for(&self, roots: Roots, type_meta: Option<&Field>) -> Result<NodeId, Error> {
        let Some(type_meta) = type_meta.filter(|_| self.mapper.direction == Direction::ToVirtual)
        else {
            return Ok(roots.expected);
        };
        let [_version, kind] = wire::leading_fields(self.input, type_meta.contents()?)?;
        let is_status = wire::text(self.input, kind.as_ref())? == "Status";
        Ok(if is_status {
            roots.status
        } else {
            roots.expected
        })
    }

    fn message(&mut self, node: NodeId, range: Range<usize>) -> Result<(), Error> {
        let matcher = self.matcher;
        let mut seen = 0u64;
        let mut written_rules = None;
        for field in wire::fields(self.input, range.clone()) {
            let field = field?;
            let Some((position, child)) = matcher[node].field(field.number) else {
                continue;
            };
            let action = matcher[child].action;
            if let Some((Action::Whole(Record::WrittenRules), each)) = action {
                self.role_rule(each, &field, range.clone(), &mut written_rules)?;
                continue;
            }
            let is_repeated = matcher[child].elements.is_some()
                || matcher[child].is_map
                || matches!(action, Some((Action::Whole(Record::ResourceList), _)));
            // The API server merges a message that occurs twice, after each half was mapped alone.
            if !is_repeated && seen & (1 << position) != 0 {
                return Err(wire::duplicate(field.number));
            }
            seen |= 1 << position;
            self.field(matcher[child].elements.unwrap_or(child), &field)?;
        }
        Ok(())
    }

    fn field(&mut self, id: NodeId, field: &Field) -> Result<(), Error> {
        let input = self.input;
        let matcher = self.matcher;
        let mapper = self.mapper;
        let node = &matcher[id];
        let contents = &input[field.contents()?];
        if !node.leads_to_names
            && (mapper.direction == Direction::ToHost || !mapper.names.may_mention_host(contents))
        {
            return Ok(());
        }

        match node.action {
            Some((Action::Name(name_type), _)) => {
                let new = mapper.string(name_type, wire::text(input, Some(field))?)?;
                self.set(field, new.as_bytes())
            }
            Some((Action::Whole(shape), _)) if shape.is_plainly_unmapped(contents) => Ok(()),
            Some((Action::Whole(Record::NamespacedName), others)) => {
                self.renamed_metadata(others, field)
            }
            Some((Action::Whole(Record::ResourceList), _)) => {
                self.within(field, |this, entry| this.quota_entry(entry))
            }
            Some((Action::Whole(shape), _)) => match mapped_record(mapper, shape, contents)? {
                Some(new) => self.set(field, &new),
                None => Ok(()),
            },
            Some((Action::LastApplied, object)) => {
                let old = wire::text(input, Some(field))?;
                match json::last_applied(matcher, mapper, object, old)? {
                    Some(new) => self.set(field, new.as_bytes()),
                    None => Ok(()),
                }
            }
            None if node.is_map => self.within(field, |this, entry| this.map_entry(node, entry)),
            None if node.is_raw_json => {
                self.raw_extension(field, |this, raw| this.raw_json(id, raw))
            }
            None => self.within(field, |this, contents| this.message(id, contents)),
        }
    }

    /// A map is a repeated message of a key and a value, and the key picks the rule.
    #[inline]
    fn map_entry(&mut self, map: &Node, entry: Range<usize>) -> Result<(), Error> {
        let [Some(key), Some(value)] = wire::leading_fields(self.input, entry)? else {
            return Ok(());
        };
        match map.member(&self.input[key.contents()?]) {
            Some((_, child)) => self.field(child, &value),
            None => Ok(()),
        }
    }

    fn quota_entry(&mut self, entry: Range<usize>) -> Result<(), Error> {
        let input = self.input;
        let [Some(key)] = wire::leading_fields(input, entry)? else {
            return Ok(());
        };
        let new = self.mapper.quota_key(wire::text(input, Some(&key))?);
        self.set(&key, new.as_bytes())
    }

    fn raw_json(&mut self, node: NodeId, raw: Range<usize>) -> Result<(), Error> {
        let old = self.input.slice(raw.clone());
        json::validate(&old)?;
        let new = json::patch_whole(self.matcher, self.mapper, node, &old)?;
        self.edits.replace(raw, &new);
        Ok(())
    }

    /// Applies the rules at `others` to an object's metadata, and then maps its namespace and name.
    #[cold]
    fn renamed_metadata(&mut self, others: NodeId, field: &Field) -> Result<(), Error> {
        let old = self.input.slice(field.contents()?);
        let mut patcher = Patcher::new(self.matcher, self.mapper, &old);
        patcher.message(others, 0..old.len())?;
        let patched = patcher.edits.apply(&old).concat();

        let renamed = mapped_record(self.mapper, Record::NamespacedName, &patched)?;
        self.set(field, &renamed.unwrap_or(patched))
    }

    /// Runs `edit` on the bytes within a `RawExtension`.
    fn raw_extension(
        &mut self,
        field: &Field,
        edit: impl FnOnce(&mut Self, Range<usize>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.within(field, |this, extension| {
            match wire::leading_fields(this.input, extension)? {
                [Some(raw)] => this.within(&raw, edit),
                [None] => Ok(()),
            }
        })
    }

    fn set(&mut self, field: &Field, new: &[u8]) -> Result<(), Error> {
        self.within(field, |this, old| {
            if this.input[old.clone()] != *new {
                this.edits.replace(old, new);
            }
            Ok(())
        })
    }

    /// Runs `edit` on a field's contents, and corrects its length.
    fn within(
        &mut self,
        field: &Field,
        edit: impl FnOnce(&mut Self, Range<usize>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (length, contents) = field.length_and_contents()?;
        let pending = self.edits.open(length);
        edit(self, contents.clone())?;
        self.edits.close(pending, contents.len());
        Ok(())
    }
}

/// The message with its names mapped, or `None` if that changes nothing.
fn mapped_record(
    mapper: Mapper<'_>,
    shape: Record,
    message: &[u8],
) -> Result<Option<Vec<u8>>, Error> {
    let old = record::decode(shape.fields(), message, 0..message.len())?;
    let mut new = old.clone();
    mapper.record(shape, &mut new)?;
    Ok((new != old).then(|| record::encode(shape.fields(), &new)))
}
