//! Events about cluster-scoped objects.
//!
//! Kubernetes accepts such an Event only in its own `default` namespace, and a tenant's has another
//! name there. So the subject is stored as if it were in the tenant's `default`, with a mark by
//! which it reads back as written.

use super::{Context, Direction, Mapper, Record};
use crate::Error;
use crate::tree::Tree;

/// Starts the `fieldPath` of a subject that has no namespace. No path to a field starts with a
/// bracket.
pub(crate) const CLUSTER_SCOPED: &str = "(cluster-scoped)";

impl Mapper<'_> {
    pub(super) fn event_subject(&self, subject: &mut Tree) -> Result<(), Error> {
        // In a merge patch, a namespace that is left out stays what it was.
        let is_whole = matches!(self.context, Context::Document | Context::Operation);
        if self.direction == Direction::ToHost && is_whole && subject.text("namespace").is_empty() {
            let marked = format!("{CLUSTER_SCOPED}{}", subject.text("fieldPath"));
            subject.set("fieldPath", Tree::String(marked));
            subject.set("namespace", "default".into());
        }
        self.record(Record::RelatedObject, subject)?;
        if self.direction == Direction::ToVirtual && subject.text("namespace") == "default" {
            unmark(subject);
        }
        Ok(())
    }
}

/// Makes a marked subject cluster-scoped again.
fn unmark(subject: &mut Tree) {
    let Some(path) = subject
        .text("fieldPath")
        .strip_prefix(CLUSTER_SCOPED)
        .map(str::to_owned)
    else {
        return;
    };
    subject.remove("namespace");
    if path.is_empty() {
        subject.remove("fieldPath");
    } else {
        subject.set("fieldPath", Tree::String(path));
    }
}
