//! Holds the streaming patcher to a slow twin that works on a whole tree.

use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::mapper::{Context, Direction};
use crate::rules::{Action, Step, built_in_rows, parse_path};
use crate::tree::Tree;
use crate::{ApiRequest, BodyFormat, JsonPatcher, Layout, PrefixMap, Rules, Translator};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const KINDS: [(&str, &str); 5] = [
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
];
static TRANSLATOR: LazyLock<Translator> = LazyLock::new(|| {
    Translator::new(
        Arc::new(Rules::kubernetes()),
        Arc::new(PrefixMap::new("acme").unwrap()),
    )
});

type Paths = Vec<(Vec<Step>, Action)>;

fn paths_of(resource: &str) -> Paths {
    let own = built_in_rows()
        .into_iter()
        .filter(|row| row.0 == resource)
        .map(|row| (row.1, row.2));
    let common = crate::rules::EVERY_OBJECT
        .iter()
        .map(|(path, action)| ((*path).to_owned(), *action));
    common
        .chain(own)
        .map(|(path, action)| (parse_path(&path).unwrap(), action))
        .collect()
}

fn oracle(mapper: Mapper<'_>, paths: &Paths, object: &mut Tree) -> Result<(), Error> {
    paths
        .iter()
        .try_for_each(|(steps, action)| follow(mapper, paths, steps, *action, object))
}

fn follow(
    mapper: Mapper<'_>,
    paths: &Paths,
    steps: &[Step],
    action: Action,
    tree: &mut Tree,
) -> Result<(), Error> {
    match (steps, action, tree) {
        ([Step::Member { key, .. } | Step::Entry(key), rest @ ..], _, tree) => {
            tree.get_mut(key)
                .map_or(Ok(()), |member| follow(mapper, paths, rest, action, member))?;
        }
        ([Step::Each, rest @ ..], _, Tree::Array(elements)) => {
            elements
                .iter_mut()
                .try_for_each(|element| follow(mapper, paths, rest, action, element))?;
        }
        ([], Action::Name(name_type), Tree::String(text)) => {
            *text = mapper.string(name_type, text)?.into_owned()
        }
        ([], Action::Whole(record), tree @ Tree::Object(_)) => mapper.record(record, tree)?,
        ([], Action::LastApplied, Tree::String(text)) if mapper.context != Context::Annotation => {
            if let Ok(mut inner) = Tree::from_json(text.as_bytes()) {
                oracle(mapper.within(Context::Annotation), paths, &mut inner)?;
                *text = String::from_utf8(inner.to_json()?).unwrap();
            }
        }
        _ => {}
    }
    Ok(())
}

fn texts() -> impl Strategy<Value = Tree> {
    let names = [
        "acme--shop",
        "acme--acme--x",
        "",
        "kubeveil:acme:ann",
        "system:serviceaccount:acme--a:b",
    ];
    let others = [
        "other--shop",
        "User",
        "Group",
        "Namespace",
        "v1",
        "kubernetes.io/metadata.name",
        "in acme--a.",
    ];
    prop_oneof![
        6 => select(names.to_vec()).prop_map(Tree::from),
        3 => select(others.to_vec()).prop_map(Tree::from),
        2 => r#"[\\"{}\[\]:,a é\n]{0,90}"#.prop_map(Tree::String),
        1 => Just(Tree::from(r#"{"metadata":{"namespace":"acme--shop"}}"#)),
    ]
}

fn object(members: Vec<(&str, Tree)>) -> Tree {
    let mut tree = Tree::Object(Vec::new());
    members
        .into_iter()
        .for_each(|(key, value)| tree.set(key, value));
    tree
}

/// Anything, under keys that rules name elsewhere.
fn decoys() -> impl Strategy<Value = Tree> {
    let keys = [
        "namespace",
        "metadata",
        "name",
        "kind",
        "items",
        "object",
        "Namespace",
        "a\"\\",
        "",
        LAST_APPLIED,
    ];
    let numbers = any::<i32>().prop_map(|n| Tree::Number(n.into()));
    let leaves = prop_oneof![4 => texts(), 1 => Just(Tree::Null), 1 => numbers];
    leaves.prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Tree::Array),
            prop::collection::vec((select(keys.to_vec()), inner), 0..4).prop_map(object),
        ]
    })
}

fn records() -> impl Strategy<Value = Tree> {
    (texts(), texts(), texts(), any::<bool>()).prop_map(|(kind, name, namespace, is_selector)| {
        let key = "kubernetes.io/metadata.name";
        let expression = object(vec![
            ("key", key.into()),
            ("values", Tree::Array(vec![name.clone()])),
        ]);
        object(match is_selector {
            true => vec![
                ("matchExpressions", Tree::Array(vec![expression])),
                ("matchLabels", object(vec![(key, namespace)])),
            ],
            false => vec![("name", name), ("kind", kind), ("namespace", namespace)],
        })
    })
}

/// Puts `value` at `steps`, in place of whatever is in the way.
fn plant(tree: &mut Tree, steps: &[Step], value: Tree) {
    match steps {
        [Step::Member { key, .. } | Step::Entry(key), rest @ ..] => {
            if !matches!(tree, Tree::Object(_)) {
                *tree = object(Vec::new());
            }
            let mut member = tree.get(key).cloned().unwrap_or(Tree::Null);
            plant(&mut member, rest, value);
            tree.set(key, member);
        }
        [_each, rest @ ..] => {
            let mut element = Tree::Null;
            plant(&mut element, rest, value);
            match tree {
                Tree::Array(elements) => elements.push(element),
                _ => *tree = Tree::Array(vec![element]),
            }
        }
        [] => *tree = value,
    }
}

/// An object with values at some of its rules' paths, and decoys beside and in place of them.
fn objects(paths: Paths) -> impl Strategy<Value = Tree> {
    let plants = (
        select(paths),
        texts(),
        records(),
        decoys(),
        0..8usize,
        0..6usize,
    );
    prop::collection::vec(plants, 0..6).prop_map(|plants| {
        let mut tree = object(Vec::new());
        for ((mut steps, action), text, record, decoy, choice, depth) in plants {
            let value = match (choice, action) {
                (0..3, _) => {
                    steps.truncate(depth.max(1));
                    steps.extend((choice > 0).then(|| Step::Entry("decoy".to_owned())));
                    decoy
                }
                (_, Action::Whole(_)) => record,
                _ => text,
            };
            plant(&mut tree, &steps, value);
        }
        tree
    })
}

/// Writes JSON with white space and needless escapes wherever `style`'s bits say so.
fn spell(tree: &Tree, style: &mut u64, json: &mut String) {
    let mut toss = || {
        *style = style.rotate_right(3);
        *style & 7 == 7
    };
    let space = if toss() { " \n\t" } else { "" };
    let escape = toss();
    json.push_str(space);
    match tree {
        Tree::Array(elements) => {
            json.push('[');
            for (index, element) in elements.iter().enumerate() {
                json.push_str(if index == 0 { "" } else { "," });
                spell(element, style, json);
            }
            json.extend([space, "]"]);
        }
        Tree::Object(members) => {
            json.push('{');
            for (index, (key, member)) in members.iter().enumerate() {
                json.push_str(if index == 0 { "" } else { "," });
                spell(&key.as_str().into(), style, json);
                json.push(':');
                spell(member, style, json);
            }
            json.extend([space, "}"]);
        }
        // Not within a tenant's name: prose is searched for that as the API server spells it.
        Tree::String(text) if escape => {
            json.push_str(&serde_json::to_string(text).unwrap().replace('s', r"\u0073"))
        }
        other => json.push_str(&serde_json::to_string(other).unwrap()),
    }
    json.push_str(space);
}

fn patched<'a>(
    mut patcher: JsonPatcher,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    for chunk in chunks {
        patcher.feed(Bytes::copy_from_slice(chunk), &mut output)?;
    }
    patcher.finish().map(|()| output.concat())
}

fn wrapped(layout: Layout, mut items: Vec<Tree>) -> Tree {
    match layout {
        Layout::List => object(vec![("items", Tree::Array(items)), ("kind", "List".into())]),
        Layout::Watch => object(vec![
            ("type", "ADDED".into()),
            ("object", items.swap_remove(0)),
        ]),
        _ => items.swap_remove(0),
    }
}

fn cases() -> impl Strategy<Value = (usize, Vec<Tree>, Layout, u64)> {
    (0..KINDS.len()).prop_flat_map(|kind| {
        let items = prop::collection::vec(objects(paths_of(KINDS[kind].0)), 1..3);
        (
            Just(kind),
            items,
            select(vec![Layout::Object, Layout::List, Layout::Watch]),
            any::<u64>(),
        )
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_back_end_agrees_with_the_oracle_at_every_split(
        (kind, mut items, layout, mut style) in cases()
    ) {
        items.truncate(if layout == Layout::List { 2 } else { 1 });
        let mut json = String::new();
        spell(&wrapped(layout, items.clone()), &mut style, &mut json);
        let paths = paths_of(KINDS[kind].0);
        let mapper = TRANSLATOR.mapper(Direction::ToVirtual);
        let expected = items
            .iter_mut()
            .try_for_each(|item| oracle(mapper, &paths, item))
            .map(|()| wrapped(layout, items));

        let request = ApiRequest::parse("GET", KINDS[kind].1).unwrap();
        let json = json.as_bytes();
        for backend in Backend::available() {
            let patcher = || TRANSLATOR.json_to_virtual(&request, layout).with_backend(backend);
            let whole = patched(patcher(), [json]);
            prop_assert_eq!(&whole.clone().and_then(|output| Tree::from_json(&output)), &expected);
            prop_assert_eq!(&patched(patcher(), json.chunks(1)), &whole);
            for at in 0..=json.len() {
                let split = patched(patcher(), [&json[..at], &json[at..]]);
                prop_assert_eq!(&split, &whole, "{} at {}", backend.name(), at);
            }
        }
    }

    #[test]
    fn requests_agree_with_the_oracle((kind, mut items, _, mut style) in cases()) {
        let mut item = items.swap_remove(0);
        let mut json = String::new();
        spell(&item, &mut style, &mut json);
        oracle(TRANSLATOR.mapper(Direction::ToHost), &paths_of(KINDS[kind].0), &mut item).unwrap();

        let request = ApiRequest::parse("POST", KINDS[kind].1).unwrap();
        let (_, body) = TRANSLATOR.body_to_host(&request, BodyFormat::Json, json.into()).unwrap();
        prop_assert_eq!(Tree::from_json(&body).unwrap(), item);
    }

    #[test]
    fn frames_are_the_same_at_every_split(
        values in prop::collection::vec(decoys(), 1..4),
        mut style: u64,
    ) {
        let events: Vec<_> = values.into_iter().map(|value| {
            let mut json = String::new();
            spell(&object(vec![("object", value)]), &mut style, &mut json);
            Bytes::from(json.trim().to_owned())
        }).collect();
        let stream = Bytes::from(events.join(&b"\n"[..]));
        for at in 0..=stream.len() {
            let mut frames = JsonFrames::default();
            let mut found = Vec::new();
            frames.feed(stream.slice(..at), &mut found).unwrap();
            frames.feed(stream.slice(at..), &mut found).unwrap();
            frames.finish().unwrap();
            prop_assert_eq!(&found, &events);
        }
    }
}

#[test]
fn a_document_that_stops_short_is_an_error_wherever_it_stops() {
    let json =
        br#"{"items":[{"metadata":{"namespace":"acme--shop","uid":1},"spec":{"a":["\""]}}]}"#;
    let request = ApiRequest::parse("GET", "/api/v1/pods").unwrap();
    for end in 1..json.len() {
        assert!(
            patched(
                TRANSLATOR.json_to_virtual(&request, Layout::List),
                [&json[..end]]
            )
            .is_err(),
            "{end}"
        );
    }
    assert!(
        patched(
            TRANSLATOR.json_to_virtual(&request, Layout::List),
            [&b"<html>"[..]]
        )
        .is_err()
    );
}
