//! A few kinds, which between them have every sort of rule, as lists of paths.

use std::sync::LazyLock;

use kubeveil_translate::{ApiRequest, Holds, Rule};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// A key and its protobuf number.
    Member(String, u64),
    /// A key of a map.
    Entry(String),
    Each,
}

pub type Path = Vec<Step>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Field {
    OwnNamespace,
    Owner,
    LastApplied,
    Holds(Holds),
}

pub struct Kind {
    pub request: ApiRequest,
    pub rules: Vec<(Path, Field)>,
    /// The path to each string that a rule reads.
    pub strings: Vec<Path>,
}

const URLS: [(&str, &str); 6] = [
    ("pods", "/api/v1/pods"),
    ("namespaces", "/api/v1/namespaces"),
    ("events", "/api/v1/events"),
    (
        "rolebindings.rbac.authorization.k8s.io",
        "/apis/rbac.authorization.k8s.io/v1/rolebindings",
    ),
    (
        "networkpolicies.networking.k8s.io",
        "/apis/networking.k8s.io/v1/networkpolicies",
    ),
    (
        "selfsubjectreviews.authentication.k8s.io",
        "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    ),
];

const METADATA: [(&str, Field); 3] = [
    ("metadata=1.namespace=3", Field::OwnNamespace),
    ("metadata=1.ownerReferences=13[]", Field::Owner),
    (
        r#"metadata=1.annotations=12["kubectl.kubernetes.io/last-applied-configuration"]"#,
        Field::LastApplied,
    ),
];

pub static JSON_KINDS: LazyLock<[Kind; 6]> =
    LazyLock::new(|| URLS.map(|url| Kind::new(url, false)));
/// Here a structure that JSON inlines is a member of its own.
pub static PROTOBUF_KINDS: LazyLock<[Kind; 6]> =
    LazyLock::new(|| URLS.map(|url| Kind::new(url, true)));

impl Kind {
    fn new((resource, url): (&str, &str), is_protobuf: bool) -> Self {
        let own = Rule::built_in()
            .filter(|rule| rule.resource == resource)
            .map(|rule| {
                let is_own_name = rule.path == "metadata=1.name=1";
                (
                    rule.path,
                    if is_own_name {
                        Field::OwnNamespace
                    } else {
                        Field::Holds(rule.holds)
                    },
                )
            });
        let fields: Vec<_> = METADATA
            .map(|(path, field)| (path.to_owned(), field))
            .into_iter()
            .chain(own)
            .collect();
        let strings = fields.iter().flat_map(|(path, field)| {
            field
                .strings()
                .iter()
                .map(move |within| parse(&format!("{path}{within}"), is_protobuf))
        });
        Self {
            request: ApiRequest::parse("GET", url).unwrap(),
            strings: strings.collect(),
            rules: fields
                .iter()
                .map(|(path, field)| (parse(path, is_protobuf), *field))
                .collect(),
        }
    }

    pub fn is(&self, plural: &str) -> bool {
        self.request
            .resource()
            .is_some_and(|resource| resource.plural == plural)
    }

    /// Whether the API server could decode the object, as far as the rules' paths go.
    pub fn fits(&self, object: &Value) -> bool {
        fn fits(path: &[Step], value: &Value) -> bool {
            match (path, value) {
                (_, Value::Null) | ([], Value::String(_)) => true,
                ([Step::Each, rest @ ..], Value::Array(all)) => {
                    all.iter().all(|element| fits(rest, element))
                }
                ([Step::Member(key, _) | Step::Entry(key), rest @ ..], Value::Object(_)) => {
                    fits(rest, &value[key])
                }
                _ => false,
            }
        }
        object.is_object() && self.strings.iter().all(|path| fits(path, object))
    }
}

impl Field {
    fn strings(self) -> &'static [&'static str] {
        match self {
            Self::Owner => &[".kind=1", ".name=3", ".apiVersion=5"],
            Self::Holds(Holds::Subject) => &[".kind=1", ".name=3", ".namespace=4"],
            Self::Holds(Holds::ObjectReference) => {
                &[".kind=1", ".namespace=2", ".name=3", ".apiVersion=5"]
            }
            Self::Holds(Holds::NamespaceSelector) => &[
                r#".matchLabels=1["kubernetes.io/metadata.name"]"#,
                ".matchExpressions=2[].key=1",
                ".matchExpressions=2[].operator=2",
                ".matchExpressions=2[].values=3[]",
            ],
            _ => &[""],
        }
    }
}

fn parse(path: &str, is_protobuf: bool) -> Path {
    let (members, entry) = path
        .split_once("[\"")
        .map_or((path, None), |(all, key)| (all, key.strip_suffix("\"]")));
    let mut steps = Vec::new();
    for member in members.split('.') {
        let (key, numbers) = member.trim_end_matches("[]").split_once('=').unwrap();
        let (inlined, number) = numbers.rsplit_once('/').unwrap_or(("", numbers));
        if is_protobuf && !inlined.is_empty() {
            steps.push(Step::Member("inlined".into(), inlined.parse().unwrap()));
        }
        steps.push(Step::Member(key.into(), number.parse().unwrap()));
        steps.extend(member.ends_with("[]").then_some(Step::Each));
    }
    steps.extend(entry.map(|key| Step::Entry(key.into())));
    steps
}
