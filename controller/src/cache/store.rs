//! The objects as text, and the links between them.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use super::Link;
use crate::Key;

#[derive(Debug)]
pub(super) struct Entry {
    /// A tenth of the memory of a parsed tree.
    pub(super) json: Box<str>,
    pub(super) version: u64,
    pub(super) links: Box<[Link]>,
}

#[derive(Debug, Default)]
pub(super) struct Store {
    pub(super) objects: BTreeMap<Key, Entry>,
    pub(super) linked: BTreeMap<Link, BTreeSet<Key>>,
}

impl Store {
    /// Stores or removes an object, and returns the links that it gained or lost.
    pub(super) fn put(&mut self, key: &Key, entry: Option<Entry>) -> Vec<Link> {
        let old = self.objects.get(key).map_or(&[][..], |entry| &entry.links);
        let new = entry.as_ref().map_or(&[][..], |entry| &entry.links);
        let mut changed = Vec::new();
        for gained in new.iter().filter(|link| old.binary_search(link).is_err()) {
            self.linked.entry(gained.clone()).or_default().insert(key.clone());
            changed.push(gained.clone());
        }
        for lost in old.iter().filter(|link| new.binary_search(link).is_err()) {
            if let btree_map::Entry::Occupied(mut sources) = self.linked.entry(lost.clone()) {
                sources.get_mut().remove(key);
                if sources.get().is_empty() {
                    sources.remove();
                }
            }
            changed.push(lost.clone());
        }
        match entry {
            Some(entry) => self.objects.insert(key.clone(), entry),
            None => self.objects.remove(key),
        };
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_lasts_as_long_as_its_last_source() {
        let link = |name| Link::new("secrets", Key::new("n", name));
        let entry = |links: &[Link]| Some(Entry { json: "{}".into(), version: 1, links: links.into() });
        let (mut store, one, two) = (Store::default(), Key::new("n", "one"), Key::new("n", "two"));

        assert_eq!(store.put(&one, entry(&[link("a")])), [link("a")]);
        assert_eq!(store.put(&one, entry(&[link("a")])), []);
        store.put(&two, entry(&[link("a")]));
        assert_eq!(store.put(&one, entry(&[link("b")])), [link("b"), link("a")]);
        assert_eq!(store.linked[&link("a")], BTreeSet::from([two.clone()]));
        store.put(&one, None);
        store.put(&two, None);
        assert!(store.linked.is_empty() && store.objects.is_empty());
    }
}
