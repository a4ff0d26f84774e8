//! A user's name and groups, and how headers spell them.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::Status;

/// A user, as Kubernetes' `UserInfo` describes one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct User {
    /// Never empty for a real user.
    #[serde(rename = "username")]
    pub name: String,
    /// Empty if there is none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The groups that the user is in.
    pub groups: Vec<String>,
    /// Whatever else the authenticator knows.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// A user with these groups.
    pub fn new(
        name: impl Into<String>,
        groups: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            name: name.into(),
            groups: groups.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Whether an outside party may give a user or group this name. Those that start with `system:`
    /// or `kubeveil:` have a meaning of their own, and a header would drop surrounding spaces,
    /// making one name of two.
    pub fn is_ordinary_name(name: &str) -> bool {
        !name.is_empty()
            && name.trim() == name
            && !name.contains(char::is_control)
            && !["kubeveil:", "system:"]
                .iter()
                .any(|prefix| name.starts_with(prefix))
    }

    /// The user that the headers `PREFIXuser`, `PREFIXgroup`, `PREFIXuid` and `PREFIXextra-*` name.
    pub(crate) fn from_headers(headers: &HeaderMap, prefix: &str) -> Result<Option<Self>, Status> {
        let mut user = None::<Self>;
        for (name, value) in headers {
            let Some(part) = name.as_str().strip_prefix(prefix) else {
                continue;
            };
            let user = user.get_or_insert_default();
            let value = text(value)?;
            match (part, part.strip_prefix("extra-")) {
                ("user", _) if user.name.is_empty() => user.name = value,
                ("uid", _) => user.uid = value,
                ("group", _) => user.groups.push(value),
                (_, Some(key)) => {
                    let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
                    user.extra.entry(key).or_default().push(value);
                }
                _ => return Err(Status::bad_request(format!("unexpected header {name}"))),
            }
        }

        match user {
            Some(user) if user.name.is_empty() => Err(Status::bad_request(format!(
                "the header {prefix}user is missing"
            ))),
            user => Ok(user),
        }
    }
}

fn text(value: &HeaderValue) -> Result<String, Status> {
    String::from_utf8(value.as_bytes().to_vec())
        .map_err(|_| Status::bad_request("a user's names must be UTF-8"))
}
