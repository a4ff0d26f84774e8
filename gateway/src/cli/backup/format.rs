//! The backup file, a stored format: see `docs/backups.md`.

use std::io::{self, BufRead, ErrorKind, Read, Write};

use kubeveil_controller::Resource;
use kubeveil_program::archive::{self, Decoder, Encoder, Format, damaged, invalid};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const FORMAT: Format = Format {
    noun: "backup",
    version: "1",
    program: "kubeveil",
};
/// Far above what etcd stores. It keeps a damaged file from taking the memory.
const LINE_LIMIT: u64 = 16 << 20;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Header {
    pub(super) tenant: String,
    /// The Tenant's UID, and then its `status.formerUids`.
    pub(super) uids: Vec<String>,
    pub(super) saved_at: String,
    pub(super) spec: Value,
    /// Each resource that was read, whether or not it had objects.
    pub(super) resources: Vec<Resource>,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Record {
    Object(Value),
    /// The UID of an object that was being deleted, and would have taken its dependents along.
    Deleted(String),
    /// The last line, with the number of records before it.
    End(u64),
}

pub(super) struct Writer<W: Write> {
    encoder: Encoder<W>,
    count: u64,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(output: W, header: &Header) -> io::Result<Self> {
        let encoder = FORMAT.begin(output, header)?;
        Ok(Self { encoder, count: 0 })
    }

    pub(super) fn add(&mut self, record: &Record) -> io::Result<()> {
        let line = serde_json::to_string(record)?;
        if line.len() as u64 >= LINE_LIMIT {
            return Err(invalid("an object is larger than 16 MiB"));
        }
        self.count += 1;
        writeln!(self.encoder, "{line}")
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.add(&Record::End(self.count))?;
        archive::finish(self.encoder)
    }
}

pub(super) struct Reader<R> {
    decoder: Decoder<R>,
    count: u64,
}

impl<R: Read> Reader<R> {
    pub(super) fn new(input: R) -> io::Result<(Self, Header)> {
        let (decoder, header) = FORMAT.open(input)?;
        Ok((Self { decoder, count: 0 }, header))
    }

    /// `None` once the whole file has been found sound. Until then, no record is to be trusted.
    pub(super) fn next(&mut self) -> io::Result<Option<Record>> {
        self.record().map_err(damaged)
    }

    fn record(&mut self) -> io::Result<Option<Record>> {
        let mut line = Vec::new();
        if self
            .decoder
            .by_ref()
            .take(LINE_LIMIT)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Err(ErrorKind::UnexpectedEof.into());
        }

        // serde's own error is dropped, because its message could quote a Secret.
        let number = self.count + 1;
        let malformed = |_| invalid(format!("record {number} is malformed"));
        match serde_json::from_slice(&line).map_err(malformed)? {
            // Reading on to the end has gzip compare its checksum.
            Record::End(count) if count == self.count && self.decoder.fill_buf()?.is_empty() => {
                Ok(None)
            }
            Record::End(_) => Err(invalid("records were added or removed")),
            record => {
                self.count = number;
                Ok(Some(record))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HEADER: &str = concat!(
        r#"{"tenant":"acme","uids":["2","1"],"savedAt":"2027-01-01T00:00:00Z","spec":{},"resources":"#,
        r#"[{"apiVersion":"v1","kind":"Secret","plural":"secrets","namespaced":true}]}"#,
    );
    const RECORDS: &str = "{\"object\":{\"kind\":\"Secret\"}}\n{\"deleted\":\"3\"}\n";

    fn file(records: &str) -> Vec<u8> {
        let header: Value = serde_json::from_str(HEADER).unwrap();
        let format = Format {
            noun: "backup",
            version: "1",
            ..FORMAT
        };
        let mut file = Vec::new();
        let mut encoder = format.begin(&mut file, &header).unwrap();
        encoder.write_all(records.as_bytes()).unwrap();
        archive::finish(encoder).unwrap();
        file
    }

    fn read(file: &[u8]) -> io::Result<Vec<Record>> {
        let (mut reader, header) = Reader::new(file)?;
        let records =
            std::iter::from_fn(|| reader.next().transpose()).collect::<io::Result<_>>()?;
        assert_eq!(serde_json::to_string(&header).unwrap(), HEADER);
        Ok(records)
    }

    #[test]
    fn stored_format_1_gives_what_was_saved_or_an_error() {
        let whole = file(&format!("{RECORDS}{{\"end\":2}}\n"));
        let saved = [
            Record::Object(json!({"kind": "Secret"})),
            Record::Deleted("3".into()),
        ];
        assert_eq!(read(&whole).unwrap(), saved);

        for (end, cause) in [
            ("", "it is cut short"),
            ("{\"end\":3}\n", "added or removed"),
            ("{\"end\":2}\n{\"deleted\":\"4\"}\n", "added or removed"),
            ("{\"password\":1}\n", "record 3 is malformed"),
        ] {
            let error = read(&file(&format!("{RECORDS}{end}")))
                .unwrap_err()
                .to_string();
            assert!(
                error.contains(cause) && !error.contains("password"),
                "{error}"
            );
        }
        for at in 0..whole.len() {
            assert!(read(&whole[..at]).is_err(), "cut at {at}");
            let mut changed = whole.clone();
            changed[at] ^= 0x10;
            // gzip's own header has bytes that mean nothing.
            assert!(
                read(&changed).ok().is_none_or(|read| read == saved),
                "changed at {at}"
            );
        }
    }
}
