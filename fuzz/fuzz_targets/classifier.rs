//! A rebuilt URL is classified as the original was. In the URL for the host, the API server finds
//! the same resource as we did, and no namespace but the tenant's.
#![no_main]

use http::uri::PathAndQuery;
use kubeveil_fuzz::{PREFIX, TRANSLATOR};
use kubeveil_translate::ApiRequest;

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
/// A byte past ASCII stands for one of these, so that few mutations lead to a whole URL.
const WORDS: [&str; 20] = [
    "/api/v1",
    "/apis/apps/v1",
    "/namespaces",
    "/shop",
    "/pods",
    "/watch",
    "/proxy",
    "/status",
    "/finalize",
    "/..",
    "%2F",
    "%2e",
    "%25",
    "%C3%A9",
    "?",
    "&",
    "watch=",
    "fieldSelector=",
    "metadata.name",
    "é",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = check(data);
});

fn check(data: &[u8]) -> Option<()> {
    let (method, data) = data.split_first()?;
    let method = METHODS[usize::from(*method) % METHODS.len()];
    let word = |byte: &u8| match byte.checked_sub(0x80) {
        Some(index) => WORDS[usize::from(index) % WORDS.len()].to_owned(),
        None => char::from(*byte).to_string(),
    };
    // Only what the HTTP server lets through gets to the classifier.
    let url: PathAndQuery = data.iter().map(word).collect::<String>().parse().ok()?;
    let request = ApiRequest::parse(method, url.as_str()).ok()?;
    assert_eq!(
        ApiRequest::parse(method, &request.url()).as_ref(),
        Ok(&request),
        "{url}"
    );

    let host = TRANSLATOR.url_to_host(&request).ok()?;
    let host_url: PathAndQuery = host.url().parse().unwrap();
    let (namespace, plural) = as_the_server_reads(host_url.path()).unzip();
    assert_eq!(
        plural.as_ref(),
        request.resource().map(|resource| &resource.plural),
        "{url}"
    );
    let ours = request
        .resource()
        .and_then(|resource| match resource.plural == "namespaces" {
            true if resource.group.is_empty() => {
                resource.namespace.as_ref().or(resource.name.as_ref())
            }
            _ => resource.namespace.as_ref(),
        });
    assert_eq!(
        namespace.flatten(),
        ours.map(|name| format!("{PREFIX}{name}")),
        "{url}"
    );
    Some(())
}

/// The namespace and the resource. The server decodes the path, and only then splits it.
fn as_the_server_reads(path: &str) -> Option<(Option<String>, String)> {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    assert!(
        !segments.contains(&"..") && !segments.contains(&"."),
        "{path}"
    );
    let (is_core, rest) = match &segments[..] {
        ["api", _, rest @ ..] => (true, rest),
        ["apis", _, _, rest @ ..] => (false, rest),
        _ => return None,
    };
    let rest = if let ["watch" | "proxy", rest @ ..] = rest {
        rest
    } else {
        rest
    };
    let (namespace, plural) = match rest {
        // In any other group, `namespaces` is some cluster-scoped resource.
        ["namespaces", name] | ["namespaces", name, "status" | "finalize", ..] => {
            (is_core.then_some(name), "namespaces")
        }
        ["namespaces", name, plural, ..] => (Some(name), *plural),
        _ => (None, *rest.first()?),
    };
    Some((namespace.map(|name| (*name).to_owned()), plural.to_owned()))
}
