//! The spellings in which OpenAPI holds the name of an API group.

use crate::api::discovery::audience::Audience;
use crate::model::api_groups::cel_without_prefix;

/// Turns the host's text about one of a tenant's groups into the tenant's.
pub(super) struct Renaming(Vec<(String, String)>);

impl Renaming {
    /// `group` is the tenant's name for it.
    pub(super) fn new(audience: &Audience, group: &str) -> Self {
        let on_host = format!("{}{group}", audience.prefix);
        let spellings = [
            reversed as fn(&str) -> String,
            |name| in_id(name, true),
            |name| in_id(name, false),
        ];
        let mut pairs = Vec::from(spellings.map(|spell| (spell(&on_host), spell(group))));
        pairs.push((audience.prefix.clone(), String::new()));
        pairs.push((cel_without_prefix(&audience.tenant), String::new()));
        Self(pairs)
    }

    pub(super) fn touches(&self, bytes: &[u8]) -> bool {
        self.0
            .iter()
            .any(|(old, _)| memchr::memmem::find(bytes, old.as_bytes()).is_some())
    }

    pub(super) fn apply(&self, text: &[u8]) -> Vec<u8> {
        let text = String::from_utf8_lossy(text).into_owned();
        self.0
            .iter()
            .fold(text, |text, (old, new)| text.replace(old, new))
            .into()
    }
}

/// As the name of a schema starts. It is its own inverse.
pub(super) fn reversed(group: &str) -> String {
    Vec::from_iter(group.rsplit('.')).join(".")
}

/// As it stands within an operation's id, or at the start of a tag.
fn in_id(group: &str, is_within: bool) -> String {
    let mut spelt = String::new();
    let mut is_new_word = is_within;
    for (position, character) in group
        .strip_suffix(".k8s.io")
        .unwrap_or(group)
        .char_indices()
    {
        let is_kept =
            character.is_ascii_alphabetic() || (position > 0 && character.is_ascii_digit());
        if is_kept {
            spelt.push(if is_new_word {
                character.to_ascii_uppercase()
            } else {
                character
            });
        }
        is_new_word = !is_kept;
    }
    spelt
}
