//! What the gateway's name map makes of a whole tree.

use kubeveil_translate::Holds;
use serde_json::{Value, json};

use crate::schema::{Field, Kind, Step};
use crate::{NAME_LABEL, PREFIX, TRANSLATOR};

const SUBJECT_PREFIX: &str = "kubeveil:acme:";
const FOREIGN: &str = "host:";

/// Why there is no expected tree.
#[derive(Debug, PartialEq)]
pub enum NoTree {
    /// The translator must give an error.
    Refused,
    /// A tree cannot stand for the input: see [`read`].
    Ambiguous,
}

#[derive(Clone, Copy, PartialEq)]
pub enum To {
    Host,
    Virtual,
    /// Maps nothing, but spells the last-applied annotation as the other two do.
    Same,
}

/// Parses JSON, unless it has duplicate keys, or numbers that may be written back otherwise.
pub fn read(json: &[u8]) -> Option<Value> {
    fn members(value: &Value) -> Option<usize> {
        match value {
            Value::Number(number) if number.is_f64() => None,
            Value::Array(all) => all.iter().map(members).sum(),
            Value::Object(all) => all.values().map(|member| Some(1 + members(member)?)).sum(),
            _ => Some(0),
        }
    }
    let tree = serde_json::from_slice(json).ok()?;
    let mut colons = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b':' if !in_string => colons += 1,
            _ => {}
        }
    }
    (members(&tree)? == colons).then_some(tree)
}

pub fn map(kind: &Kind, to: To, mut object: Value) -> Result<Value, NoTree> {
    Oracle {
        kind,
        to,
        in_annotation: false,
    }
    .object(&mut object)
    .map(|()| object)
}

/// Asserts that the translator's output, or its refusal, is what [`map`] gives for the input.
pub fn assert_agrees(
    kind: &Kind,
    to: To,
    input: Value,
    output: Result<Value, kubeveil_translate::Error>,
) {
    match (map(kind, to, input), output) {
        (Ok(expected), Ok(output)) => assert_eq!(map(kind, To::Same, output), Ok(expected)),
        (Err(NoTree::Ambiguous), _) | (Err(NoTree::Refused), Err(_)) => {}
        (expected, output) => panic!("expected {expected:?}, got {output:?}"),
    }
}

#[derive(Clone, Copy)]
struct Oracle<'a> {
    kind: &'a Kind,
    to: To,
    in_annotation: bool,
}

impl Oracle<'_> {
    fn object(self, object: &mut Value) -> Result<(), NoTree> {
        self.kind
            .rules
            .iter()
            .try_for_each(|(path, field)| self.follow(path, *field, Some(object)))
    }

    fn follow(self, path: &[Step], field: Field, value: Option<&mut Value>) -> Result<(), NoTree> {
        match (path, field, value) {
            ([Step::Member(key, _) | Step::Entry(key), rest @ ..], _, Some(value)) => {
                self.follow(rest, field, value.get_mut(key))?;
            }
            ([Step::Each, rest @ ..], _, Some(Value::Array(all))) => {
                all.iter_mut()
                    .try_for_each(|element| self.follow(rest, field, Some(element)))?;
            }
            ([], Field::LastApplied, Some(Value::String(text))) => self.annotation(text)?,
            _ if self.to == To::Same => {}
            ([], Field::Holds(Holds::NamespaceSelector), Some(all @ Value::Object(_))) => {
                self.selector(all)?
            }
            (
                [],
                Field::Owner | Field::Holds(Holds::Subject | Holds::ObjectReference),
                Some(record),
            ) => {
                self.reference(field, record)?;
            }
            ([], Field::Holds(Holds::NamespaceSelector), _) => {}
            ([], _, Some(Value::String(name))) if !name.is_empty() => {
                *name = self.name(field, name)?
            }
            _ => {}
        }
        Ok(())
    }

    fn annotation(self, text: &mut String) -> Result<(), NoTree> {
        if !self.in_annotation
            && serde_json::from_str::<Box<serde_json::value::RawValue>>(text).is_ok()
        {
            let mut copy = read(text.as_bytes()).ok_or(NoTree::Ambiguous)?;
            Self {
                in_annotation: true,
                ..self
            }
            .object(&mut copy)?;
            copy.sort_all_objects();
            *text = copy.to_string();
        }
        Ok(())
    }

    fn name(self, field: Field, name: &str) -> Result<String, NoTree> {
        let (account, subject_prefix) = match field {
            Field::Holds(Holds::Text) if self.to == To::Host => return Ok(name.into()),
            Field::Holds(Holds::Text) => {
                return Ok(TRANSLATOR.names().text_to_virtual(name).into());
            }
            Field::Holds(Holds::User) => ("system:serviceaccount:", SUBJECT_PREFIX),
            Field::Holds(Holds::Group) => ("system:serviceaccounts:", SUBJECT_PREFIX),
            _ => ("", PREFIX),
        };
        let is_account =
            |rest: &&str| !account.is_empty() && !rest.is_empty() && !rest.starts_with(':');
        let (before, prefix, rest) = match name.strip_prefix(account).filter(is_account) {
            Some(rest) => (account, PREFIX, rest),
            None => ("", subject_prefix, name),
        };
        let names_nothing =
            |bare: &str| bare.is_empty() || (!before.is_empty() && bare.starts_with(':'));
        match (self.to, rest.strip_prefix(prefix)) {
            (To::Host, _) if name.starts_with(FOREIGN) => Err(NoTree::Refused),
            (To::Host, _) => Ok(format!("{before}{prefix}{rest}")),
            (_, Some(bare)) if prefix != PREFIX || !names_nothing(bare) => {
                Ok(format!("{before}{bare}"))
            }
            _ if field == Field::OwnNamespace && !self.in_annotation => Err(NoTree::Refused),
            _ => Ok(format!("{FOREIGN}{name}")),
        }
    }

    fn reference(self, field: Field, record: &mut Value) -> Result<(), NoTree> {
        let text = |key| record[key].as_str().unwrap_or_default();
        let holds = match (
            field == Field::Holds(Holds::Subject),
            text("kind"),
            text("apiVersion"),
        ) {
            (true, "User", _) => Some(Holds::User),
            (true, "Group", _) => Some(Holds::Group),
            (false, "Namespace", "" | "v1") => Some(Holds::Namespace),
            _ => None,
        };
        if let Some(holds) = holds {
            self.follow(&[], Field::Holds(holds), record.get_mut("name"))?;
        }
        let namespace = record
            .get_mut("namespace")
            .filter(|_| field != Field::Owner);
        self.follow(&[], Field::Holds(Holds::Namespace), namespace)
    }

    fn selector(self, selector: &mut Value) -> Result<(), NoTree> {
        let namespace = Field::Holds(Holds::Namespace);
        self.follow(
            &[Step::Entry(NAME_LABEL.into())],
            namespace,
            selector.get_mut("matchLabels"),
        )?;
        let mut expressions = selector["matchExpressions"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        for expression in expressions
            .iter_mut()
            .filter(|expression| expression["key"] == NAME_LABEL)
        {
            self.follow(&[Step::Each], namespace, expression.get_mut("values"))?;
        }
        let ours = json!({"key": "kubeveil.dev/tenant", "operator": "In", "values": ["acme"]});
        let is_ours = |last: &mut Value| {
            ["key", "operator", "values"]
                .iter()
                .all(|key| last[key] == ours[key])
        };
        if self.to == To::Host {
            expressions.push(ours);
        } else if expressions.pop_if(is_ours).is_some() && expressions.is_empty() {
            selector.as_object_mut().unwrap().remove("matchExpressions");
        }
        if !expressions.is_empty() {
            selector["matchExpressions"] = expressions.into();
        }
        Ok(())
    }
}
