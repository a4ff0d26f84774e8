//! Rules compiled into a graph that the JSON, protobuf and patch rewriters all walk.

use super::path::{self, Step};
use crate::Error;
use crate::mapper::{NameType, Part, Record};

/// A walker notes the members that it has met in one machine word.
const MAX_MEMBERS: usize = 64;

/// What a rule does to the field that it matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Name(NameType),
    Whole(Record),
    /// A string that holds the object itself, as JSON.
    LastApplied,
}

/// One place in an object at which a rule applies, or below which one does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct NodeId(u32);

#[derive(Debug, Clone, Default)]
pub(crate) struct Node {
    pub(crate) members: Vec<(Box<str>, NodeId)>,
    /// The same members by protobuf number. A map has none: its entries go by `members`.
    pub(crate) fields: Vec<(u32, NodeId)>,
    pub(crate) elements: Option<NodeId>,
    /// The action comes with the node whose rules apply within its field. For the last-applied
    /// annotation that is the object's root, and for a renamed object the rest of its metadata.
    pub(crate) action: Option<(Action, NodeId)>,
    pub(crate) is_map: bool,
    pub(crate) is_raw_json: bool,
    /// Whether some rule at or below this node maps more than prose.
    pub(crate) leads_to_names: bool,
}

/// A member of a list, a Table or a watch event, which wrap objects.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) key: &'static str,
    /// `None` where only JSON is rewritten through this member.
    pub(super) number: Option<u32>,
    pub(super) node: NodeId,
}

/// Where a path from an object's root ends up.
#[derive(Debug, PartialEq)]
pub(crate) enum Place {
    /// At a mapped field, or at something that contains one.
    Node(NodeId),
    Within(Part),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Matcher {
    nodes: Vec<Node>,
}

impl std::ops::Index<NodeId> for Matcher {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Matcher {
    pub(super) fn add_node(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    pub(super) fn add_rule(
        &mut self,
        root: NodeId,
        path: &str,
        action: Action,
    ) -> Result<(), Error> {
        let invalid = |reason| Error::Rule {
            path: path.to_owned(),
            reason,
        };

        let mut at = root;
        for step in path::parse(path)? {
            if self[at].action.is_some() {
                return Err(invalid("it lies within the field of another rule"));
            }
            self.node_mut(at).leads_to_names |= action != Action::Name(NameType::Text);
            let parent = at;
            at = self.follow(parent, step);
            if self[parent].members.len() > MAX_MEMBERS {
                return Err(invalid("one object may have rules for 64 of its members"));
            }
        }

        let leaf = self.node_mut(at);
        if leaf.action.is_some_and(|(other, _)| other != action)
            || !leaf.members.is_empty()
            || leaf.elements.is_some()
        {
            return Err(invalid("another rule says something else about this field"));
        }

        leaf.action = Some((action, root));
        leaf.leads_to_names = action != Action::Name(NameType::Text);
        Ok(())
    }

    /// Makes the metadata of `object` one record, so that its namespace and name are mapped
    /// together. The rules for its other members move to a node of their own, and still apply.
    pub(super) fn rename_object(&mut self, object: NodeId) {
        self.take_whole(object, "metadata", Record::NamespacedName);
    }

    /// Makes the member `key` of `object` one record, and moves the rules within it to a node of
    /// their own.
    pub(super) fn take_whole(&mut self, object: NodeId, key: &str, record: Record) {
        let member = self.member_or_new(object, key);
        let others = std::mem::take(self.node_mut(member));
        let others = self.add_node(others);
        *self.node_mut(member) = Node {
            action: Some((Action::Whole(record), others)),
            leads_to_names: true,
            ..Node::default()
        };
    }

    /// A new object node that has the members of `base`, and these.
    pub(super) fn add_wrapper(&mut self, mut base: Node, members: &[Member]) -> NodeId {
        for &Member {
            key,
            number,
            node: child,
        } in members
        {
            base.members.push((key.into(), child));
            base.fields.extend(number.map(|number| (number, child)));
        }
        self.add_node(Node {
            leads_to_names: true,
            ..base
        })
    }

    pub(super) fn add_array(&mut self, elements: NodeId) -> NodeId {
        self.add_node(Node {
            elements: Some(elements),
            leads_to_names: true,
            ..Node::default()
        })
    }

    /// Follows the keys of a JSON Pointer or of a field selector from `root`.
    pub(crate) fn locate(&self, root: NodeId, path: &[impl AsRef<str>]) -> Place {
        let mut at = root;
        for (depth, key) in path.iter().enumerate() {
            if let Some((Action::Whole(record), others)) = self[at].action {
                match record.part(&path[depth..]) {
                    _ if record == Record::WrittenRules => at = others,
                    Part::Unmapped if record == Record::NamespacedName => at = others,
                    part => return Place::Within(part),
                }
            }

            let node = &self[at];
            let member = node.member(key.as_ref().as_bytes());
            match member.map(|(_, child)| child).or(node.elements) {
                Some(child) if self[child].leads_to_names => at = child,
                _ => return Place::Within(Part::Unmapped),
            }
        }
        Place::Node(at)
    }

    /// Takes one step of a rule's path, and adds the node that it leads to if that is new.
    fn follow(&mut self, at: NodeId, step: Step) -> NodeId {
        match step {
            Step::RawJson => {
                self.node_mut(at).is_raw_json = true;
                at
            }
            Step::Each => {
                let elements = self[at]
                    .elements
                    .unwrap_or_else(|| self.add_node(Node::default()));
                self.node_mut(at).elements = Some(elements);
                elements
            }
            Step::Entry(key) => {
                self.node_mut(at).is_map = true;
                self.member_or_new(at, &key)
            }
            Step::Member { key, numbers } => {
                let child = self.member_or_new(at, &key);
                // JSON inlines some messages, so one key can stand for several nested fields.
                if let Some((&last, inlined)) = numbers.split_last() {
                    let holder = inlined
                        .iter()
                        .fold(at, |holder, &number| self.field_or(holder, number, None));
                    self.field_or(holder, last, Some(child));
                }
                child
            }
        }
    }

    fn member_or_new(&mut self, at: NodeId, key: &str) -> NodeId {
        if let Some((_, child)) = self[at].member(key.as_bytes()) {
            return child;
        }
        let child = self.add_node(Node::default());
        self.node_mut(at).members.push((key.into(), child));
        child
    }

    fn field_or(&mut self, at: NodeId, number: u32, child: Option<NodeId>) -> NodeId {
        if let Some((_, existing)) = self[at].field(number) {
            return existing;
        }
        let child = child.unwrap_or_else(|| {
            self.add_node(Node {
                leads_to_names: true,
                ..Node::default()
            })
        });
        self.node_mut(at).fields.push((number, child));
        child
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}

impl Node {
    /// The member's position and node.
    #[inline]
    pub(crate) fn member(&self, key: &[u8]) -> Option<(usize, NodeId)> {
        // The first byte settles nearly every comparison without a call.
        let is_key =
            |name: &[u8]| name.len() == key.len() && name.first() == key.first() && name == key;
        self.members
            .iter()
            .position(|(name, _)| is_key(name.as_bytes()))
            .map(|at| (at, self.members[at].1))
    }

    /// The field's position and node.
    #[inline]
    pub(crate) fn field(&self, number: u32) -> Option<(usize, NodeId)> {
        self.fields
            .iter()
            .position(|field| field.0 == number)
            .map(|at| (at, self.fields[at].1))
    }
}
