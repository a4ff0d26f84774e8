//! Version numbers, as users write them and as programs print them.

use std::{collections::BTreeSet, fmt};

/// A minor release of Kubernetes, such as 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KubernetesVersion {
    major: u32,
    minor: u32,
}

impl KubernetesVersion {
    /// The release that is fetched when none is asked for.
    pub const DEFAULT: Self = Self::new(1, 34);

    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Reads `1.34` or `v1.34`. A patch number is refused, since it would not be honoured.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match *numbers(text.trim())? {
            [major, minor] => Some(Self::new(major, minor)),
            _ => None,
        }
    }

    pub(crate) fn next(self) -> Self {
        Self::new(self.major, self.minor.saturating_add(1))
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The exact version of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release(pub(crate) u32, pub(crate) u32, pub(crate) u32);

impl Release {
    /// The first `X.Y.Z` in what a program printed.
    pub(crate) fn find_in(output: &str) -> Option<Self> {
        output
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .find_map(|word| match *numbers(word)? {
                [major, minor, patch] => Some(Self(major, minor, patch)),
                _ => None,
            })
    }

    pub(crate) fn minor(self) -> KubernetesVersion {
        KubernetesVersion::new(self.0, self.1)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// The numbers of `1.34` or `v1.34.3`.
fn numbers(text: &str) -> Option<Vec<u32>> {
    text.strip_prefix(['v', 'V'])
        .unwrap_or(text)
        .split('.')
        .map(|part| part.parse().ok())
        .collect()
}

/// The versions in order and without repeats, as `1.33, 1.34`. `None` if there are none.
pub(crate) fn list_versions(versions: impl Iterator<Item = KubernetesVersion>) -> Option<String> {
    let sorted: BTreeSet<_> = versions.collect();
    let texts: Vec<_> = sorted.iter().map(ToString::to_string).collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minor_version_is_read_as_people_write_it() {
        for text in ["1.34", "v1.34", " V1.34\r\n"] {
            assert_eq!(
                text.parse::<KubernetesVersion>().unwrap(),
                KubernetesVersion::new(1, 34)
            );
        }
        for text in ["", "1", "1.34.3", "latest", "1.x"] {
            assert!(text.parse::<KubernetesVersion>().is_err(), "{text}");
        }
    }

    #[test]
    fn releases_are_found_in_each_programs_output() {
        for (output, release) in [
            ("Kubernetes v1.34.3", Release(1, 34, 3)),
            (
                "etcd Version: 3.5.16\nGo Version: go1.24.0",
                Release(3, 5, 16),
            ),
            (
                "Client Version: v1.33.1-dispatcher\nKustomize Version: v5.7.1",
                Release(1, 33, 1),
            ),
            ("v4.2.0+g3e5ed4b", Release(4, 2, 0)),
        ] {
            assert_eq!(Release::find_in(output), Some(release));
        }
    }
}
