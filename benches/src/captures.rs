//! Responses of a real API server, as the `capture` command stored them.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

/// One stored response. Each is about the pods of [`workload`](crate::workload).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Capture {
    /// One pod.
    Pod,
    /// All the pods.
    List,
    /// The Table that `kubectl get pods` asks for.
    Table,
    /// A watch's first events: one for each pod, each on a line.
    Watch,
    /// One pod, as protobuf.
    ProtobufPod,
    /// All the pods, as protobuf.
    ProtobufList,
}

impl Capture {
    /// A short name, which is also its file's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "pod.json",
            Self::List => "list.json",
            Self::Table => "table.json",
            Self::Watch => "watch.json",
            Self::ProtobufPod => "pod.pb",
            Self::ProtobufList => "list.pb",
        }
    }

    /// The response's body.
    pub fn load(self) -> Result<Bytes> {
        let mut body = Vec::new();
        File::open(self.path())
            .and_then(|file| GzDecoder::new(file).read_to_end(&mut body))
            .with_context(|| format!("cannot read {}", self.path().display()))?;
        Ok(body.into())
    }

    /// Replaces the stored body.
    pub fn store(self, body: &[u8]) -> Result<()> {
        let write = || {
            let mut encoder = GzEncoder::new(File::create(self.path())?, Compression::best());
            encoder.write_all(body)?;
            encoder.try_finish()
        };
        write().with_context(|| format!("cannot write {}", self.path().display()))
    }

    fn path(self) -> PathBuf {
        [
            env!("CARGO_MANIFEST_DIR"),
            "captures",
            &format!("{}.gz", self.name()),
        ]
        .iter()
        .collect()
    }
}
