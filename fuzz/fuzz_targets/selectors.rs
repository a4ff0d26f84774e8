//! In a selector for Namespaces, each value that is compared with the name gets the prefix, and
//! nothing else changes. Text that is no selector gains prefixes at most.
#![no_main]

use arbitrary::{Result, Unstructured};
use kubeveil_fuzz::{NAME_LABEL, PREFIX, TRANSLATOR, generate};
use kubeveil_translate::ApiRequest;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = check(&mut Unstructured::new(data));
});

/// A selector as the tenant writes it, and as the host must get it.
#[derive(Default)]
struct Pair {
    written: String,
    expected: String,
}

impl Pair {
    fn push(&mut self, text: &str) {
        self.value(text, false);
    }

    fn value(&mut self, text: &str, is_name: bool) {
        self.written.push_str(text);
        self.expected.extend([
            if is_name && !text.is_empty() {
                PREFIX
            } else {
                ""
            },
            text,
        ]);
    }
}

fn check(input: &mut Unstructured) -> Result<()> {
    let is_fields = input.arbitrary()?;
    let (parameter, pair) = if is_fields {
        ("fieldSelector", fields(input)?)
    } else {
        ("labelSelector", labels(input)?)
    };
    assert_eq!(
        to_host(parameter, &pair.written),
        Some(pair.expected),
        "{}",
        pair.written
    );

    let damaged =
        String::from_utf8_lossy(&generate::damage(input, pair.written.into())?).into_owned();
    if let Some(host) = to_host(parameter, &damaged) {
        // A field selector is written anew, and may lose an empty term or the second of `==`.
        let kept = |text: &str| {
            text.replace(PREFIX, "")
                .replace(|sign| is_fields && ",=".contains(sign), "")
        };
        assert_eq!(kept(&host), kept(&damaged));
        let again = to_host(parameter, &host).expect("our own selector parses");
        assert_eq!(again.replace(PREFIX, ""), host.replace(PREFIX, ""));
    }
    Ok(())
}

fn to_host(parameter: &str, selector: &str) -> Option<String> {
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair(parameter, selector)
        .finish();
    let request = ApiRequest::parse("GET", &format!("/api/v1/namespaces?{query}")).unwrap();
    let url = TRANSLATOR.url_to_host(&request).ok()?.url();
    let values: Vec<_> =
        form_urlencoded::parse(url.split_once('?').unwrap().1.as_bytes()).collect();
    assert!(values.len() == 1 && values[0].0 == parameter, "{url}");
    Some(values[0].1.to_string())
}

fn fields(input: &mut Unstructured) -> Result<Pair> {
    let mut pair = Pair::default();
    for index in 0..input.int_in_range(1..=4)? {
        let field = *input.choose(&["metadata.name", "status.phase", "metadata.names"])?;
        let (written, expected) = *input.choose(&[("=", "="), ("==", "="), ("!=", "!=")])?;
        pair.push(if index == 0 { "" } else { "," });
        pair.push(field);
        pair.written.push_str(written);
        pair.expected.push_str(expected);
        // With a colon, the value could be marked as foreign, which is refused.
        let value = generate::text(input)?.replace(':', "");
        pair.value(
            &value
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\="),
            field == "metadata.name",
        );
    }
    Ok(pair)
}

fn labels(input: &mut Unstructured) -> Result<Pair> {
    let mut pair = Pair::default();
    for index in 0..input.int_in_range(1..=4)? {
        let key = *input.choose(&[NAME_LABEL, "team", "in", "kubernetes.io/metadata.names"])?;
        let operator = *input.choose(&["=", "==", "!=", " in (", " notin(", "", ">1"])?;
        let negation = if operator.is_empty() && input.arbitrary()? {
            "!"
        } else {
            ""
        };
        for token in [if index == 0 { "" } else { "," }, negation, key, operator] {
            pair.push(token);
            pair.push(input.choose(&["", "", " ", "\t\r\n"])?);
        }
        let is_set = operator.ends_with('(');
        for index in 0..if is_set {
            input.int_in_range(0..=3)?
        } else {
            u8::from(operator.ends_with('='))
        } {
            pair.push(if index == 0 {
                ""
            } else {
                input.choose(&[",", " , "])?
            });
            pair.value(
                input.choose(&["shop", "", "in", "notin", "acme--a", "a.b_c"])?,
                key == NAME_LABEL,
            );
        }
        pair.push(if is_set { ")" } else { "" });
    }
    Ok(pair)
}
