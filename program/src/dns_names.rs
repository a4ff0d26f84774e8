//! The two forms of name that Kubernetes takes from DNS.

/// Whether `text` can name a namespace: up to 63 lower-case letters, digits and inner hyphens.
pub fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text)
}

/// Whether `text` can name most other objects: such words with dots between them, up to 253 bytes.
pub fn is_subdomain(text: &str) -> bool {
    // Unlike DNS, Kubernetes does not limit the length of each word.
    text.len() <= 253 && text.split('.').all(is_word)
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text.trim_matches('-') == text
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
