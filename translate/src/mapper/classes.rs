//! References to classes, and the DNS names of Ingresses.

use std::borrow::Cow;

use super::{Direction, Mapper, NameType};
use crate::tree::Tree;
use crate::{ClassKind, Error};

impl Mapper<'_> {
    pub(super) fn class<'t>(&self, kind: ClassKind, name: &'t str) -> Cow<'t, str> {
        match self.direction {
            Direction::ToHost => self.names.class_to_host(kind, name),
            Direction::ToVirtual => self.names.class_to_virtual(kind, name),
        }
    }

    /// Maps the name in a reference, if the reference is to a class.
    pub(super) fn name_of_class(&self, reference: &mut Tree) -> Result<(), Error> {
        let kind = match (reference.text("apiVersion"), reference.text("kind")) {
            ("networking.k8s.io/v1", "IngressClass") => ClassKind::Ingress,
            ("scheduling.k8s.io/v1", "PriorityClass") => ClassKind::Priority,
            _ => return Ok(()),
        };
        self.in_place(NameType::Class(kind), reference.get_mut("name"))
    }

    /// Keeps the spaces around each name.
    pub(super) fn domains(&self, list: &str) -> String {
        let each = list.split(',').map(|item| {
            let domain = item.trim();
            let mapped = match self.direction {
                Direction::ToHost => self.names.domain_to_host(domain),
                Direction::ToVirtual => self.names.domain_to_virtual(domain),
            };
            item.replacen(domain, &mapped, 1)
        });
        Vec::from_iter(each).join(",")
    }
}
