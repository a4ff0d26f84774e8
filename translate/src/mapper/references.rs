//! Maps a record. Most are references, in which the kind decides what the name means.

use super::{Context, Direction, Mapper, NameType, Record};
use crate::Error;
use crate::tree::Tree;

impl Mapper<'_> {
    /// Maps every name in `tree`, which is a `record`.
    pub(crate) fn record(&self, record: Record, tree: &mut Tree) -> Result<(), Error> {
        let is_partial = || tree.get("kind").is_some() != tree.get("name").is_some();
        if self.context == Context::MergePatch && record.is_reference() && is_partial() {
            return Err(Error::PartialReference);
        }

        match record {
            Record::Subject => self.subject(tree),
            Record::RoleRef => {
                self.role_ref(tree);
                Ok(())
            }
            Record::NamespaceSelector => self.namespace_selector(tree),
            Record::ObjectReference => {
                self.name_of_namespace(tree)?;
                self.in_place(NameType::Namespace, tree.get_mut("namespace"))
            }
            Record::RelatedObject => {
                self.record(Record::ObjectReference, tree)?;
                self.type_and_definition(tree)
            }
            Record::EventSubject => self.event_subject(tree),
            Record::BindingCells => self.binding_cells(tree),
            // An owner is in its dependent's namespace or in none, so the reference names none.
            Record::OwnerReference => {
                self.name_of_class(tree)?;
                self.name_of_namespace(tree)?;
                self.type_and_definition(tree)
            }
            Record::PolicyRule => self.policy_rule(tree),
            Record::ResourceAttributes => self.resource_attributes(tree),
            Record::NamespacedName => self.namespaced_name(tree),
            Record::ResourceList => {
                self.resource_list(tree);
                Ok(())
            }
            // Each patcher swaps the list itself, since protobuf has no field that holds it whole.
            Record::WrittenRules => Ok(()),
        }
    }

    fn subject(&self, subject: &mut Tree) -> Result<(), Error> {
        match subject.text("kind") {
            "User" => self.in_place(NameType::User, subject.get_mut("name"))?,
            "Group" => self.in_place(NameType::Group, subject.get_mut("name"))?,
            _ => {}
        }
        self.in_place(NameType::Namespace, subject.get_mut("namespace"))
    }

    fn role_ref(&self, reference: &mut Tree) {
        if reference.text("kind") == "ClusterRole"
            && let Some(Tree::String(name)) = reference.get_mut("name")
        {
            *name = match self.direction {
                Direction::ToHost => self.names.cluster_role_to_host(name),
                Direction::ToVirtual => self.names.cluster_role_to_virtual(name).to_owned(),
            };
        }
    }

    /// Maps the name in a reference, if the reference is to a Namespace of the core group.
    fn name_of_namespace(&self, reference: &mut Tree) -> Result<(), Error> {
        if reference.text("kind") == "Namespace"
            && matches!(reference.text("apiVersion"), "" | "v1")
        {
            self.in_place(NameType::Namespace, reference.get_mut("name"))?;
        }
        Ok(())
    }

    /// A rule's `resourceNames` apply to all its resources, so they are known to be namespaces
    /// only if it has no other resource.
    fn policy_rule(&self, rule: &mut Tree) -> Result<(), Error> {
        if rule.elements_mut("resources") == ["namespaces".into()] {
            self.each(NameType::Namespace, rule.elements_mut("resourceNames"))?;
        }
        self.each(NameType::ApiGroup, rule.elements_mut("apiGroups"))
    }

    fn resource_attributes(&self, attributes: &mut Tree) -> Result<(), Error> {
        if attributes.text("resource") == "namespaces" {
            self.in_place(NameType::Namespace, attributes.get_mut("name"))?;
        }
        self.in_place(NameType::ApiGroup, attributes.get_mut("group"))?;
        self.in_place(NameType::Namespace, attributes.get_mut("namespace"))
    }
}
