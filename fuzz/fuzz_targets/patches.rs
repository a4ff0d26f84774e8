//! A rewritten patch does to the host's object what the tenant's patch does to the tenant's. So no
//! patch that is accepted can leave a name unmapped, or map one twice.
#![no_main]

use arbitrary::{Result, Unstructured};
use kubeveil_fuzz::oracle::{self, To};
use kubeveil_fuzz::schema::{JSON_KINDS, Kind, Step};
use kubeveil_fuzz::{TRANSLATOR, generate};
use kubeveil_translate::BodyFormat;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = check(&mut Unstructured::new(data));
});

fn check(input: &mut Unstructured) -> Result<()> {
    let kind = input.choose(&*JSON_KINDS)?;
    let stored = generate::object(input, kind, false)?;
    // A merge patch may give a reference's name without its kind, which only the stored object has.
    let (format, patch) = if input.arbitrary()? && !kind.is("events") {
        (BodyFormat::MergePatch, generate::object(input, kind, true)?)
    } else {
        (BodyFormat::JsonPatch, operations(input, kind)?)
    };
    let spelled = generate::spell(input, &patch)?;
    let Ok((_, rewritten)) = TRANSLATOR.body_to_host(&kind.request, format, spelled.into()) else {
        return Ok(());
    };
    let rewritten: Value = serde_json::from_slice(&rewritten).unwrap();

    let Ok(on_host) = oracle::map(kind, To::Host, stored.clone()) else {
        return Ok(());
    };
    // The API server stores nothing if the patch fails, or if its result does not decode.
    let Some(actual) = apply(format, on_host, &rewritten).filter(|object| kind.fits(object)) else {
        return Ok(());
    };
    let intended = apply(format, stored.clone(), &patch);
    let intended =
        intended.unwrap_or_else(|| panic!("{patch} fails on {stored}, but not on the host"));
    if let Ok(expected) = oracle::map(kind, To::Host, intended) {
        assert_eq!(
            oracle::map(kind, To::Same, actual),
            Ok(expected),
            "{patch} on {stored}"
        );
    }
    Ok(())
}

fn apply(format: BodyFormat, mut object: Value, patch: &Value) -> Option<Value> {
    match format {
        BodyFormat::MergePatch => json_patch::merge(&mut object, patch),
        _ => json_patch::patch_unsafe(
            &mut object,
            &serde_json::from_value::<json_patch::Patch>(patch.clone()).ok()?,
        )
        .ok()?,
    }
    Some(object)
}

fn operations(input: &mut Unstructured, kind: &Kind) -> Result<Value> {
    // Operations can build on each other only if they are about the same corner of the object.
    let corner = input.choose(&kind.strings)?;
    let mut operations = Vec::new();
    for _ in 0..input.int_in_range(1..=4)? {
        let path = if input.arbitrary()? {
            input.choose(&kind.strings)?
        } else {
            corner
        };
        let start = &path[..input.int_in_range(0..=path.len())?];
        let within: Vec<_> = kind
            .strings
            .iter()
            .filter_map(|path| path.strip_prefix(start))
            .collect();
        let op = *input.choose(&["add", "move", "copy", "remove", "replace"])?;
        let path = pointer(input, start)?;
        operations.push(match op {
            "add" | "replace" => {
                json!({"op": op, "path": path, "value": generate::part(input, &within, true)?})
            }
            "remove" => json!({"op": op, "path": path}),
            _ => {
                let from = if input.arbitrary()? {
                    input.choose(&kind.strings)?
                } else {
                    start
                };
                json!({"op": op, "path": path, "from": pointer(input, from)?})
            }
        });
    }
    Ok(operations.into())
}

fn pointer(input: &mut Unstructured, path: &[Step]) -> Result<String> {
    let token = |step: &Step| match step {
        Step::Member(key, _) | Step::Entry(key) => Ok(format!("/{}", key.replace('/', "~1"))),
        Step::Each => input
            .choose(&["/0", "/1", "/-", "/name"])
            .map(|index| (*index).to_owned()),
    };
    path.iter().map(token).collect()
}
