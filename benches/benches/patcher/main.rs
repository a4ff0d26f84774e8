//! The patcher beside its rivals, on captured responses; and alone, on input that is hard for it.
//!
//! The rivals get each document whole. The patcher gets it in chunks, as it comes off a TLS
//! connection.
#![allow(clippy::unwrap_used, missing_docs)]

mod adverse;
mod rivals;

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use criterion::{
    BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use kubeveil_benches::Capture;
use kubeveil_benches::workload::{HOST_NAMESPACE, NAMESPACE, TENANT, pods_path};
use kubeveil_translate::{ApiRequest, Backend, Layout, PrefixMap, Rules, Translator};

/// The most that one TLS record or, by default, one HTTP/2 frame holds.
const CHUNK: usize = 16 << 10;

struct Subject {
    translator: Translator,
    request: ApiRequest,
}

impl Subject {
    fn new() -> Self {
        let translator = Translator::new(
            Arc::new(Rules::kubernetes()),
            Arc::new(PrefixMap::new(TENANT).expect("a valid name")),
        );
        Self {
            translator,
            request: ApiRequest::parse("GET", &pods_path(NAMESPACE)).unwrap(),
        }
    }

    /// Patches one response, and hands over each part of the output as soon as it exists.
    fn patch(
        &self,
        backend: Backend,
        layout: Layout,
        body: &Bytes,
        chunk: usize,
        mut sink: impl FnMut(Bytes),
    ) {
        let mut patcher = self
            .translator
            .json_to_virtual(&self.request, layout)
            .with_backend(backend);
        let mut output = Vec::new();
        for part in body.chunks(chunk) {
            patcher.feed(body.slice_ref(part), &mut output).unwrap();
            output.drain(..).for_each(&mut sink);
        }
        patcher.finish().unwrap();
    }
}

fn discard(part: Bytes) {
    black_box(part);
}

fn json(criterion: &mut Criterion) {
    let subject = Subject::new();
    for (capture, layout, shape) in [
        (Capture::Pod, Layout::Object, rivals::POD),
        (Capture::List, Layout::List, rivals::LIST),
        (Capture::Table, Layout::List, rivals::TABLE),
        (Capture::Watch, Layout::Watch, rivals::EVENT),
    ] {
        let body = capture.load().unwrap();
        // The API server ends each document with a newline, and a watch has many.
        let documents: Vec<_> = body.split_inclusive(|byte| *byte == b'\n').collect();
        let expected = str::from_utf8(&body)
            .unwrap()
            .replace(HOST_NAMESPACE, NAMESPACE);
        assert_ne!(
            expected.len(),
            body.len(),
            "the capture has nothing to rewrite"
        );

        let mut group = criterion.benchmark_group(capture.name());
        group
            .throughput(Throughput::Bytes(body.len() as u64))
            .sampling_mode(SamplingMode::Flat);
        for backend in Backend::available() {
            let mut output = Vec::new();
            subject.patch(backend, layout, &body, CHUNK, |part| output.push(part));
            assert!(
                output.concat() == expected.as_bytes(),
                "{} is wrong",
                backend.name()
            );
            group.bench_function(format!("kubeveil-{}", backend.name()), |bencher| {
                bencher.iter(|| subject.patch(backend, layout, &body, CHUNK, discard));
            });
        }
        let mut copy = vec![0; body.len()];
        group.bench_function("memcpy", |bencher| {
            bencher.iter(|| black_box(&mut copy).copy_from_slice(&body))
        });
        group.bench_function("sonic-rs-skip", |bencher| {
            let wrapped: Vec<_> = documents
                .iter()
                .map(|document| rivals::before_a_zero(document))
                .collect();
            bencher.iter(|| {
                wrapped
                    .iter()
                    .for_each(|document| rivals::sonic_skip(document))
            });
        });
        for (name, rewrite) in rivals::REWRITERS {
            let rewrite_all = || documents.iter().map(|document| rewrite(document, shape));
            // They write escapes in their own way.
            let tree = |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).unwrap();
            let expected = expected.lines().map(|line| tree(line.as_bytes()));
            assert!(
                rewrite_all().map(|output| tree(&output)).eq(expected),
                "{name} is wrong"
            );
            group.bench_function(name, |bencher| {
                bencher.iter(|| rewrite_all().map(black_box).count())
            });
        }
    }
}

fn protobuf(criterion: &mut Criterion) {
    let Subject {
        translator,
        request,
    } = Subject::new();
    for (capture, layout) in [
        (Capture::ProtobufPod, Layout::Object),
        (Capture::ProtobufList, Layout::List),
    ] {
        let body = capture.load().unwrap();
        let patch = || {
            translator
                .protobuf_to_virtual(&request, layout, &body)
                .unwrap()
        };
        let has_host_name =
            |body: &[u8]| memchr::memmem::find(body, HOST_NAMESPACE.as_bytes()).is_some();
        assert!(has_host_name(&body) && !has_host_name(&patch().concat()));

        let mut group = criterion.benchmark_group(capture.name());
        group
            .throughput(Throughput::Bytes(body.len() as u64))
            .sampling_mode(SamplingMode::Flat);
        group.bench_function("kubeveil", |bencher| bencher.iter(patch));
    }
}

/// Each input at two sizes. The patcher is linear if both have the same throughput.
fn adverse(criterion: &mut Criterion) {
    let subject = Subject::new();
    let mut group = criterion.benchmark_group("adverse");
    group
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10)
        .measurement_time(Duration::from_millis(700));
    for input in adverse::INPUTS {
        for (label, size) in [("64KiB", 64 << 10), ("1MiB", 1 << 20)] {
            let body = input.list_of(size);
            group.throughput(Throughput::Bytes(body.len() as u64));
            group.bench_function(BenchmarkId::new(input.name, label), |bencher| {
                bencher.iter(|| {
                    subject.patch(
                        Backend::default(),
                        Layout::List,
                        &body,
                        input.chunk,
                        discard,
                    )
                });
            });
        }
    }
}

fn settings() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_millis(1500))
        .sample_size(20)
        .nresamples(10_000)
}

criterion_group! { name = benches; config = settings(); targets = json, protobuf, adverse }
criterion_main!(benches);
