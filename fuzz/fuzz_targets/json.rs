//! Any bytes give the same result on every back end. Valid JSON gives the same bytes at any split,
//! and the oracle's tree, as a response and as a request.
#![no_main]

use arbitrary::{Result, Unstructured};
use bytes::Bytes;
use kubeveil_fuzz::oracle::{self, To};
use kubeveil_fuzz::schema::{JSON_KINDS, Kind};
use kubeveil_fuzz::{TRANSLATOR, generate};
use kubeveil_translate::{Backend, BodyFormat, Error, Layout};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = check(&mut Unstructured::new(data));
});

fn check(input: &mut Unstructured) -> Result<()> {
    let kind = input.choose(&*JSON_KINDS)?;
    let chunk = input.int_in_range(1..=200)?;
    let (layout, before, after, pointer) = *input.choose(&[
        (Layout::Object, "", "", ""),
        (Layout::List, r#"{"items":[{},"#, "]}", "/items/1"),
        (
            Layout::Watch,
            r#"{"type":"ADDED","object":"#,
            "}\n",
            "/object",
        ),
    ])?;
    let object = generate::object(input, kind, true)?;
    let spelled = generate::spell(input, &object)?;
    let json = Bytes::from(generate::damage(input, spelled.into())?);
    let tree = oracle::read(&json).filter(Value::is_object);

    let request = TRANSLATOR.body_to_host(&kind.request, BodyFormat::Json, json.clone());
    if let Some(tree) = tree.clone() {
        oracle::assert_agrees(
            kind,
            To::Host,
            tree,
            request.map(|(_, body)| oracle::read(&body).unwrap()),
        );
    }

    let response = Bytes::from([before.as_bytes(), &json, after.as_bytes()].concat());
    let whole = patch(kind, layout, Backend::default(), &response, usize::MAX);
    let splits: Vec<_> = Backend::available()
        .map(|backend| patch(kind, layout, backend, &response, chunk))
        .collect();
    assert!(splits.iter().all(|split| *split == splits[0]), "{splits:?}");
    if let Some(tree) = tree.filter(|_| !escapes_the_tenants_name(&json)) {
        assert_eq!(splits[0], whole);
        let output = whole.map(|body| {
            oracle::read(&body)
                .unwrap()
                .pointer(pointer)
                .unwrap()
                .clone()
        });
        oracle::assert_agrees(kind, To::Virtual, tree, output);
    }
    Ok(())
}

fn patch(
    kind: &Kind,
    layout: Layout,
    backend: Backend,
    json: &Bytes,
    chunk: usize,
) -> Result<Bytes, Error> {
    let mut patcher = TRANSLATOR
        .json_to_virtual(&kind.request, layout)
        .with_backend(backend);
    let mut output = Vec::new();
    json.chunks(chunk)
        .try_for_each(|part| patcher.feed(json.slice_ref(part), &mut output))?;
    patcher.finish().map(|()| output.concat().into())
}

/// Prose is searched for host names as the API server spells them, which is without escapes.
fn escapes_the_tenants_name(json: &[u8]) -> bool {
    let json = String::from_utf8_lossy(json).to_lowercase();
    "acme-:"
        .bytes()
        .any(|byte| json.contains(&format!("\\u{byte:04x}")))
}
