//! Roles that are stored with other rules than they were written with.

use crate::tree::Tree;

/// Lets a Role read back as it was written, though the host holds it cut down.
///
/// The host refuses a Role that says more than its writer may do. A proxy can store what is left of
/// it, and then one more rule, whose one resource name is the JSON of the rules as written. Responses
/// show those in place of all the stored ones. The last rule grants nothing, but its writer must
/// hold it.
#[derive(Debug)]
#[non_exhaustive]
pub struct WrittenRules;

impl WrittenRules {
    /// The one API group of that last rule.
    pub const GROUP: &'static str = "kubeveil.dev";
    /// Its one resource.
    pub const RESOURCE: &'static str = "writtenrules";
    /// Its one verb.
    pub const VERB: &'static str = "declare";

    /// A quick test of rules in any encoding. False if none of them is such a rule.
    pub(crate) fn may_be_in(encoded: &[u8]) -> bool {
        memchr::memmem::find(encoded, Self::RESOURCE.as_bytes()).is_some()
    }

    /// The rules that `last` holds, if it is such a rule.
    pub(crate) fn held_by(last: &Tree) -> Option<Vec<Tree>> {
        let only = |key| match last.get(key) {
            Some(Tree::Array(texts)) => match &texts[..] {
                [Tree::String(text)] => Some(text.as_str()),
                _ => None,
            },
            _ => None,
        };
        if (only("apiGroups")?, only("resources")?) != (Self::GROUP, Self::RESOURCE) {
            return None;
        }
        // One Role with other JSON would keep typed clients from reading any list of Roles.
        match Tree::from_json(only("resourceNames")?.as_bytes()) {
            Ok(Tree::Array(rules)) if rules.iter().all(is_rule) => Some(rules),
            _ => None,
        }
    }
}

fn is_rule(rule: &Tree) -> bool {
    let is_text = |item: &Tree| matches!(item, Tree::String(_));
    let is_texts = |list: &Tree| matches!(list, Tree::Array(items) if items.iter().all(is_text));
    matches!(rule, Tree::Object(members) if members.iter().all(|(_, list)| is_texts(list)))
}
