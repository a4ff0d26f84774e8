//! An object's own namespace and name, under a map that renames objects.

use super::{Context, Direction, FOREIGN, Mapper, NameType};
use crate::Error;
use crate::tree::Tree;

impl Mapper<'_> {
    /// Maps the two together, since a host name may hold the virtual namespace.
    pub(super) fn namespaced_name(&self, metadata: &mut Tree) -> Result<(), Error> {
        let namespace = metadata.text("namespace");
        let name = metadata.text("name");
        // A cluster-scoped object has no namespace, and one with `generateName` has no name yet.
        if namespace.is_empty() || name.is_empty() {
            return self.in_place(NameType::OwnNamespace, metadata.get_mut("namespace"));
        }

        let (namespace, name) = match self.direction {
            Direction::ToHost => self.object_to_host(namespace, name)?,
            Direction::ToVirtual => self.object_to_virtual(namespace, name)?,
        };

        metadata.set("namespace", Tree::String(namespace));
        metadata.set("name", Tree::String(name));
        Ok(())
    }

    fn object_to_host(&self, namespace: &str, name: &str) -> Result<(String, String), Error> {
        if namespace.starts_with(FOREIGN) {
            return Err(Error::Outside(namespace.to_owned()));
        }
        self.names
            .object_to_host(namespace, name)
            .ok_or_else(|| Error::Outside(name.to_owned()))
    }

    fn object_to_virtual(&self, namespace: &str, name: &str) -> Result<(String, String), Error> {
        match self.names.object_to_virtual(namespace, name) {
            Some(object) => Ok(object),
            // The last-applied annotation is the user's text, and may name any object.
            None if self.context == Context::Annotation => {
                Ok((format!("{FOREIGN}{namespace}"), name.to_owned()))
            }
            None => Err(Error::ForeignObject),
        }
    }
}
