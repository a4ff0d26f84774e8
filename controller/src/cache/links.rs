//! What objects refer to, in both directions.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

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

/// Each key and each link is held once, since thousands of pods may have the same few links.
#[derive(Debug, Default)]
pub(super) struct Links {
    /// The links that each object has, sorted.
    pub(super) of: BTreeMap<Arc<Key>, Box<[Arc<Link>]>>,
    /// The objects that have each link.
    pub(super) to: BTreeMap<Arc<Link>, BTreeSet<Arc<Key>>>,
}

impl Links {
    /// Replaces an object's links, and returns those that it gained or lost.
    pub(super) fn put(&mut self, key: &Arc<Key>, new: BTreeSet<Link>) -> Vec<Link> {
        let old = self.of.get(key).into_iter().flatten();
        if old.map(Arc::as_ref).eq(&new) {
            return Vec::new();
        }

        let (key, old) = self
            .of
            .remove_entry(key)
            .unwrap_or_else(|| (key.clone(), Box::default()));
        let (mut links, lost): (Vec<_>, Vec<_>) =
            old.into_iter().partition(|link| new.contains(link));
        let mut changed = Vec::from_iter(new);
        changed.retain(|link| {
            links
                .binary_search_by(|kept| Link::cmp(kept, link))
                .is_err()
        });

        links.extend(changed.iter().map(|gained| self.add(&key, gained)));
        for link in lost {
            self.remove(&key, &link);
            changed.push(Arc::unwrap_or_clone(link));
        }
        if !links.is_empty() {
            links.sort();
            self.of.insert(key, links.into());
        }
        changed
    }

    /// Notes that `key` has `link`, and returns the one copy of that link.
    fn add(&mut self, key: &Arc<Key>, link: &Link) -> Arc<Link> {
        let known = self.to.get_key_value(link).map(|(known, _)| known.clone());
        let link = known.unwrap_or_else(|| Arc::new(link.clone()));
        self.to.entry(link.clone()).or_default().insert(key.clone());
        link
    }

    fn remove(&mut self, key: &Key, link: &Link) {
        if let Some(sources) = self.to.get_mut(link) {
            sources.remove(key);
            if sources.is_empty() {
                self.to.remove(link);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_lasts_as_long_as_its_last_source() {
        let link = |name| Link::new("secrets", Key::new("n", name));
        let mut links = Links::default();
        let one = Arc::new(Key::new("n", "one"));
        let two = Arc::new(Key::new("n", "two"));

        assert_eq!(links.put(&one, [link("a")].into()), [link("a")]);
        assert_eq!(links.put(&one, [link("a")].into()), []);
        links.put(&two, [link("a")].into());
        assert_eq!(links.put(&one, [link("b")].into()), [link("b"), link("a")]);
        assert_eq!(links.to[&link("a")], BTreeSet::from([two.clone()]));
        let both = [link("a"), link("b")];
        assert_eq!(links.put(&one, both.clone().into()), [link("a")]);
        assert_eq!(links.put(&one, both.into()), []);
        links.put(&one, [].into());
        links.put(&two, [].into());
        assert!(links.to.is_empty() && links.of.is_empty());
    }
}
