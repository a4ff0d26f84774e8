//! `kubectl auth whoami` and `kubectl auth can-i`.

use super::contract::{Kind, Review, Serving};

pub(super) const KINDS: &[Kind] = &[
    Kind::new(
        "authentication.k8s.io",
        "selfsubjectreviews",
        Serving::Review(Review::WhoAmI),
    ),
    Kind::new(
        "authorization.k8s.io",
        "selfsubjectaccessreviews",
        Serving::Review(Review::CanI),
    ),
    Kind::new(
        "authorization.k8s.io",
        "selfsubjectrulesreviews",
        Serving::Review(Review::Rules),
    ),
];
