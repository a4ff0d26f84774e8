//! The protobuf patcher, on messages that are built field by field.

use std::sync::{Arc, LazyLock};

use super::*;
use crate::{ApiRequest, BodyFormat, Layout, PrefixMap, Rules, Translator};

const PODS: &str = "/api/v1/namespaces/shop/pods";

fn field(number: u32, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut output = Vec::new();
    wire::put_field(&mut output, number, contents.as_ref());
    output
}

fn nested(numbers: &[u32], contents: impl AsRef<[u8]>) -> Vec<u8> {
    numbers
        .iter()
        .rev()
        .fold(contents.as_ref().to_vec(), |inner, number| {
            field(*number, inner)
        })
}

fn envelope(kind: &str, raw: &[u8]) -> Vec<u8> {
    [
        MAGIC,
        &nested(&[1, 2], kind),
        &field(2, raw),
        &field(3, ""),
        &field(4, ""),
    ]
    .concat()
}

fn translator() -> Translator {
    Translator::new(
        Arc::new(Rules::kubernetes()),
        Arc::new(PrefixMap::new("acme").unwrap()),
    )
}

fn to_host(url: &str, raw: &[u8]) -> Result<Bytes, Error> {
    let request = ApiRequest::parse("POST", url).unwrap();
    Ok(translator()
        .body_to_host(&request, BodyFormat::Protobuf, envelope("Any", raw).into())?
        .1)
}

fn to_virtual(layout: Layout, message: Vec<u8>) -> Result<Vec<u8>, Error> {
    Ok(translator()
        .protobuf_to_virtual(
            &ApiRequest::parse("GET", PODS).unwrap(),
            layout,
            &message.into(),
        )?
        .concat())
}

#[test]
fn lengths_follow_an_edit_across_every_varint_boundary() {
    for padding in (100..140).chain(16_360..16_390) {
        let pod = |namespace| {
            let metadata = [
                field(1, "x".repeat(padding)),
                field(3, namespace),
                field(99, "newer"),
            ]
            .concat();
            envelope("Any", &field(1, metadata))
        };
        let request = ApiRequest::parse("POST", PODS).unwrap();
        let (_, host) = translator()
            .body_to_host(&request, BodyFormat::Protobuf, pod("shop").into())
            .unwrap();
        assert_eq!(host, pod("acme--shop"));
        assert_eq!(
            to_virtual(Layout::Object, host.into()).unwrap(),
            pod("shop")
        );
    }
}

#[test]
fn an_empty_namespace_stays_unset() {
    let raw = nested(&[1, 3], "");
    assert_eq!(to_host(PODS, &raw).unwrap(), envelope("Any", &raw));
}

#[test]
fn a_record_keeps_fields_that_we_do_not_know() {
    let subject = |name| {
        field(
            2,
            [field(1, "User"), field(3, name), field(77, "newer")].concat(),
        )
    };
    let host = to_host(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/a/rolebindings",
        &subject("ann"),
    );
    assert_eq!(
        host.unwrap(),
        envelope("Any", &subject("kubeveil:acme:ann"))
    );
}

#[test]
fn an_empty_selector_is_confined_and_reads_back_empty() {
    let pod = |selector| nested(&[2, 18, 3, 1, 4], selector);
    let confined = field(
        2,
        [
            field(1, "kubeveil.dev/tenant"),
            field(2, "In"),
            field(3, "acme"),
        ]
        .concat(),
    );
    let host = to_host(PODS, &pod(Vec::new())).unwrap();
    assert_eq!(host, envelope("Any", &pod(confined)));
    assert_eq!(
        to_virtual(Layout::Object, host.into()).unwrap(),
        envelope("Any", &pod(Vec::new()))
    );
}

#[test]
fn lists_events_and_statuses_are_rewritten() {
    let list = |namespace| {
        envelope(
            "PodList",
            &[
                nested(&[1, 3], "token"),
                nested(&[2, 1, 3], namespace).repeat(2),
            ]
            .concat(),
        )
    };
    assert_eq!(
        to_virtual(Layout::List, list("acme--a")).unwrap(),
        list("a")
    );
    assert_eq!(
        to_virtual(Layout::List, list("other--a")),
        Err(Error::ForeignObject)
    );

    let event = |inner: Vec<u8>| [field(1, "ADDED"), nested(&[2, 1], inner)].concat();
    let pod = |namespace| envelope("Pod", &nested(&[1, 3], namespace));
    assert_eq!(
        to_virtual(Layout::Watch, event(pod("acme--a"))).unwrap(),
        event(pod("a"))
    );

    let status = |message| envelope("Status", &[field(2, "Success"), field(3, message)].concat());
    assert_eq!(
        to_virtual(Layout::Object, status("in acme--a")).unwrap(),
        status("in a")
    );
}

#[test]
fn what_the_api_server_might_read_differently_is_refused() {
    let mut wrapping_tag = Vec::new();
    wire::put_varint(&mut wrapping_tag, ((1 << 32) + 1) << 3 | 2);
    wrapping_tag.push(0);
    for (why, raw) in [
        ("merged messages", nested(&[1, 3], "a").repeat(2)),
        ("repeated scalar", field(1, field(3, "a").repeat(2))),
        ("field number that wraps to 1", wrapping_tag),
        ("group", vec![9 << 3 | 3]),
        ("varint where a message belongs", vec![1 << 3, 0]),
        ("length past the end", vec![1 << 3 | 2, 5, 0]),
        ("not UTF-8", nested(&[1, 3], [0xff])),
    ] {
        assert!(to_host(PODS, &raw).is_err(), "{why}");
    }
}

fn list_in_chunks<'a>(
    body: &[u8],
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<u8>, Error> {
    static TRANSLATOR: LazyLock<Translator> = LazyLock::new(translator);
    let request = ApiRequest::parse("GET", PODS).unwrap();
    let mut patcher = TRANSLATOR.protobuf_list_to_virtual(&request, body)?;
    for chunk in chunks {
        patcher.feed(Bytes::copy_from_slice(chunk))?;
    }
    Ok(patcher.finish()?.concat())
}

#[test]
fn a_list_in_chunks_is_rewritten_as_a_whole_one_is() {
    let pod = |namespace: &str, size| {
        field(
            2,
            [nested(&[1, 3], namespace), field(9, vec![0xff; size])].concat(),
        )
    };
    let newer_fields = [7 << 3, 0x80, 1, 8 << 3 | 5, 1, 2, 3, 4].to_vec();
    let list = [
        nested(&[1, 2], "12"),
        pod("acme--shop", 3),
        newer_fields,
        pod("acme--a", 112),
        pod("acme--b", 300),
    ]
    .concat();
    for (body, is_good) in [
        (envelope("PodList", &list), true),
        (envelope("PodList", b""), true),
        (envelope("Status", &field(3, "not in acme--shop")), true),
        (
            envelope("PodList", &[list.clone(), pod("other--shop", 1)].concat()),
            false,
        ),
        (envelope("PodList", &list[..list.len() - 1]), false),
        (
            [MAGIC, &field(1, ""), &field(2, &list), &field(3, "gzip")].concat(),
            false,
        ),
        (
            [envelope("PodList", &list), field(2, &list)].concat(),
            false,
        ),
    ] {
        let whole = to_virtual(Layout::List, body.clone());
        assert_eq!(whole.is_ok(), is_good, "{whole:?}");
        assert_eq!(list_in_chunks(&body, body.chunks(1)), whole);
        for at in 0..=body.len() {
            assert_eq!(
                list_in_chunks(&body, [&body[..at], &body[at..]]),
                whole,
                "{at}"
            );
        }
    }

    let body = envelope("PodList", &list);
    for end in 0..body.len() - 4 {
        assert!(list_in_chunks(&body, [&body[..end]]).is_err(), "{end}");
    }
}
