//! The patcher copies nothing that it does not change, and allocates nothing for what it skips.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use bytes::Bytes;
use kubeveil_translate::{ApiRequest, JsonPatcher, Layout, PrefixMap, Rules, Translator};

fn patcher() -> JsonPatcher {
    let translator = Translator::new(
        Arc::new(Rules::kubernetes()),
        Arc::new(PrefixMap::new("acme").unwrap()),
    );
    translator.json_to_virtual(
        &ApiRequest::parse("GET", "/api/v1/pods").unwrap(),
        Layout::List,
    )
}

fn list(pods: usize, fields: usize) -> Bytes {
    let filler: String = (0..fields)
        .map(|n| format!(r#""field{n}":{{"namespace":["a\"b",{n}]}},"#))
        .collect();
    let owner = r#""ownerReferences":[{"kind":"ReplicaSet","name":"web"}]"#;
    let pod = format!(
        r#"{{"metadata":{{{filler}"namespace":"acme--shop",{owner}}},"spec":{{{filler}"a":1}}}}"#
    );
    format!(r#"{{"items":[{}]}}"#, vec![pod; pods].join(",")).into()
}

#[test]
fn the_output_points_into_the_input() {
    let input = list(20, 10);
    let mut output = Vec::new();
    patcher().feed(input.clone(), &mut output).unwrap();

    assert_eq!(
        output.concat(),
        str::from_utf8(&input)
            .unwrap()
            .replace("acme--", "")
            .as_bytes()
    );
    assert!(
        output
            .iter()
            .all(|slice| input.as_ptr_range().contains(&slice.as_ptr()))
    );
}

#[test]
fn allocations_grow_with_neither_fields_nor_items() {
    let allocations = |pods, fields| {
        let input = list(pods, fields);
        let mut patcher = patcher();
        let mut output = Vec::with_capacity(1000);
        let chunk = input.clone();
        allocation_counter::measure(|| patcher.feed(chunk, &mut output).unwrap()).count_total
    };
    let few = allocations(1, 1);
    assert_eq!(allocations(1, 5000), few);
    assert_eq!(allocations(500, 1), few);
}
