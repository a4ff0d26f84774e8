//! The headers that tell the upstream as whom a request is made.

use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Status, Token, User};

const USER: HeaderName = HeaderName::from_static("impersonate-user");
const GROUP: HeaderName = HeaderName::from_static("impersonate-group");
const UID: HeaderName = HeaderName::from_static("impersonate-uid");
const ENCODED_IN_EXTRA_KEY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// As whom a request reaches the upstream.
#[derive(Debug, Clone)]
pub struct Identity {
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    pub(crate) uses_own_credentials: bool,
}

impl Identity {
    /// The upstream's own credentials, with all their rights. Authorize the caller first.
    pub const fn own() -> Self {
        Self {
            headers: Vec::new(),
            uses_own_credentials: true,
        }
    }

    /// No credentials at all.
    pub const fn anonymous() -> Self {
        Self {
            headers: Vec::new(),
            uses_own_credentials: false,
        }
    }

    /// This user, by impersonation. The names are sent as they are, so map them first.
    pub fn impersonate(user: &User) -> Result<Self, Status> {
        let mut headers = vec![(USER, name_header(&user.name)?)];
        for group in &user.groups {
            headers.push((GROUP, name_header(group)?));
        }

        if !user.uid.is_empty() {
            headers.push((UID, name_header(&user.uid)?));
        }
        for (key, values) in &user.extra {
            let key = utf8_percent_encode(key, ENCODED_IN_EXTRA_KEY);
            let name = HeaderName::try_from(format!("impersonate-extra-{key}"));
            let name = name.map_err(|_| Status::unauthorized("a user's extra key is too long"))?;
            for value in values {
                headers.push((name.clone(), name_header(value)?));
            }
        }

        Ok(Self {
            headers,
            uses_own_credentials: true,
        })
    }

    /// Whoever holds this token. The request goes over a connection that has no client certificate,
    /// since the API server would prefer that to the token.
    pub fn token(token: &Token) -> Result<Self, Status> {
        let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose()))
            .map_err(|_| Status::unauthorized("the bearer token has control characters"))?;
        value.set_sensitive(true);
        Ok(Self {
            headers: vec![(AUTHORIZATION, value)],
            uses_own_credentials: false,
        })
    }
}

/// Refuses an empty name, since an empty `Impersonate-User` would leave the request with the
/// proxy's own rights. Refuses outer spaces too, since HTTP drops them and makes it another name.
fn name_header(name: &str) -> Result<HeaderValue, Status> {
    let value = HeaderValue::from_bytes(name.as_bytes())
        .ok()
        .filter(|_| !name.is_empty() && name.trim() == name);
    value
        .ok_or_else(|| Status::unauthorized(format!("{name:?} cannot be a user's or group's name")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_a_header_would_change_is_refused() {
        for name in ["", " ", "ann ", "ann\r\nImpersonate-Group: system:masters"] {
            assert!(
                Identity::impersonate(&User::new(name, ["a"])).is_err(),
                "{name:?}"
            );
            assert!(
                Identity::impersonate(&User::new("a", [name])).is_err(),
                "{name:?}"
            );
        }
    }

    #[test]
    fn a_token_does_not_print() {
        let token = Token::from("hunter2");
        assert!(!format!("{token:?} {:?}", Identity::token(&token)).contains("hunter2"));
    }
}
