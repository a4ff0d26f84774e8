//! Whatever the patcher accepts decodes to the oracle's tree, unknown fields included, in both
//! directions. It refuses no undamaged message that the oracle accepts.
#![no_main]

use arbitrary::{Result, Unstructured};
use bytes::Bytes;
use kubeveil_fuzz::oracle::{self, To};
use kubeveil_fuzz::schema::PROTOBUF_KINDS;
use kubeveil_fuzz::{TRANSLATOR, generate, wire};
use kubeveil_translate::{BodyFormat, Layout};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = check(&mut Unstructured::new(data));
});

fn check(input: &mut Unstructured) -> Result<()> {
    let kind = input.choose(&*PROTOBUF_KINDS)?;
    let intact = wire::encode(kind, &generate::object(input, kind, false)?);
    let message = generate::damage(input, intact.clone())?;
    let body = Bytes::from(wire::in_envelope(&message));

    let to_virtual = |layout, body| TRANSLATOR.protobuf_to_virtual(&kind.request, layout, body);
    let request = TRANSLATOR
        .body_to_host(&kind.request, BodyFormat::Protobuf, body.clone())
        .map(|(_, body)| body);
    let response = to_virtual(Layout::Object, &body).map(|parts| parts.concat().into());
    // The patcher does not look into prose that it need not change, so it accepts more than decodes
    // here.
    if let Some(tree) = wire::decode(kind, &body) {
        for (to, output) in [(To::Host, request), (To::Virtual, response)] {
            if output.is_ok() || message == intact {
                oracle::assert_agrees(
                    kind,
                    to,
                    tree.clone(),
                    output.map(|body| wire::decode(kind, &body).unwrap()),
                );
            }
        }
    }

    // Envelopes, lists and events: no panic.
    let damaged: Bytes = generate::damage(input, body.to_vec())?.into();
    for layout in [Layout::List, Layout::Watch, Layout::Status] {
        _ = to_virtual(layout, &damaged);
    }

    // Nor for a list in two chunks.
    let cut = input.choose_index(damaged.len() + 1)?;
    let in_chunks = || {
        let mut patcher = TRANSLATOR.protobuf_list_to_virtual(&kind.request, &damaged)?;
        patcher.feed(damaged.slice(..cut))?;
        patcher.feed(damaged.slice(cut..))?;
        patcher.finish()
    };
    _ = in_chunks();
    Ok(())
}
