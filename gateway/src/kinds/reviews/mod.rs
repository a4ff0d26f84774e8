//! `kubectl auth whoami` and `can-i`, and the same questions about others in the tenant.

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
    Kind::new(
        "authentication.k8s.io",
        "tokenreviews",
        Serving::Review(Review::Token),
    ),
    Kind::new(
        "authorization.k8s.io",
        "subjectaccessreviews",
        Serving::Review(Review::Access),
    ),
];
