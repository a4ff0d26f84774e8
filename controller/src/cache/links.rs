//! What objects refer to, in both directions.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, btree_map};

use crate::Key;

/// Something that an object refers to, and by which it can be looked up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// The sort of thing referred to, such as `secrets`.
    pub resource: Cow<'static, str>,
    /// Which one.
    pub key: Key,
}

impl Link {
    /// A link to `key` among `resource`.
    pub fn new(resource: impl Into<Cow<'static, str>>, key: Key) -> Self {
        Self {
            resource: resource.into(),
            key,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Links {
    /// The links that each object has, sorted.
    pub(super) of: BTreeMap<Key, Box<[Link]>>,
    /// The objects that have each link.
    pub(super) to: BTreeMap<Link, BTreeSet<Key>>,
}

impl Links {
    /// Replaces an object's links, and returns those that it gained or lost.
    pub(super) fn put(&mut self, key: &Key, new: BTreeSet<Link>) -> Vec<Link> {
        let old = self.of.get(key).map_or(&[][..], |links| links);
        let mut changed = Vec::new();
        for gained in new.iter().filter(|link| old.binary_search(link).is_err()) {
            self.to
                .entry(gained.clone())
                .or_default()
                .insert(key.clone());
            changed.push(gained.clone());
        }
        for lost in old.iter().filter(|link| !new.contains(link)) {
            if let btree_map::Entry::Occupied(mut sources) = self.to.entry(lost.clone()) {
                sources.get_mut().remove(key);
                if sources.get().is_empty() {
                    sources.remove();
                }
            }
            changed.push(lost.clone());
        }

        if new.is_empty() {
            self.of.remove(key);
        } else if !changed.is_empty() {
            self.of.insert(key.clone(), new.into_iter().collect());
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_lasts_as_long_as_its_last_source() {
        let link = |name| Link::new("secrets", Key::new("n", name));
        let mut links = Links::default();
        let one = Key::new("n", "one");
        let two = Key::new("n", "two");

        assert_eq!(links.put(&one, [link("a")].into()), [link("a")]);
        assert_eq!(links.put(&one, [link("a")].into()), []);
        links.put(&two, [link("a")].into());
        assert_eq!(links.put(&one, [link("b")].into()), [link("b"), link("a")]);
        assert_eq!(links.to[&link("a")], BTreeSet::from([two.clone()]));
        links.put(&one, [].into());
        links.put(&two, [].into());
        assert!(links.to.is_empty() && links.of.is_empty());
    }
}
