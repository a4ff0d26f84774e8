//! The snapshot file, a stored format: see `docs/syncer-operations.md`.

use std::io::{self, BufRead, Read, Write};

use kubeveil_program::archive::{self, Decoder, Encoder, Format, damaged, invalid};
use serde::{Deserialize, Serialize};

const FORMAT: Format = Format {
    noun: "snapshot",
    version: "1",
    program: "kubeveil-syncer",
};
/// Far above what etcd stores. It keeps a damaged length from taking the memory.
const FIELD_LIMIT: u32 = 64 << 20;
/// What each record starts with.
const END: u8 = 0;
const PERMANENT: u8 = 1;
const EXPIRING: u8 = 2;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) kubernetes_version: String,
    pub(crate) saved_at: String,
    /// The text of `pki/keys.json`.
    pub(crate) keys: Option<String>,
    /// The text of `pki/revocations.json`.
    pub(crate) revocations: Option<String>,
    /// Whether vcluster, and no syncer yet, has run with these objects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) from_vcluster: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    /// Without the prefix.
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
    pub(crate) expires: bool,
}

pub(crate) struct Writer<W: Write>(Encoder<W>);

impl<W: Write> Writer<W> {
    pub(crate) fn new(output: W, header: &Header) -> io::Result<Self> {
        FORMAT.begin(output, header).map(Self)
    }

    pub(crate) fn add(&mut self, entry: &Entry) -> io::Result<()> {
        self.0
            .write_all(&[if entry.expires { EXPIRING } else { PERMANENT }])?;
        for field in [&entry.key, &entry.value] {
            let length = u32::try_from(field.len())
                .ok()
                .filter(|length| *length <= FIELD_LIMIT);
            let length = length.ok_or_else(|| invalid("an object is larger than 64 MiB"))?;
            self.0.write_all(&length.to_be_bytes())?;
            self.0.write_all(field)?;
        }
        Ok(())
    }

    /// A writer that is dropped leaves a whole gzip stream too, so only the last record shows that
    /// all is there.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.0.write_all(&[END])?;
        archive::finish(self.0)
    }
}

pub(crate) struct Reader<R>(Decoder<R>);

impl<R: Read> Reader<R> {
    pub(crate) fn new(input: R) -> io::Result<(Self, Header)> {
        let (decoder, header) = FORMAT.open(input)?;
        Ok((Self(decoder), header))
    }

    /// `None` once the whole file has been found sound. Until then, no entry is to be trusted.
    pub(crate) fn next(&mut self) -> io::Result<Option<Entry>> {
        self.record().map_err(damaged)
    }

    fn record(&mut self) -> io::Result<Option<Entry>> {
        let expires = match self.bytes()? {
            [PERMANENT] => false,
            [EXPIRING] => true,
            // Reading on to the end has gzip compare its checksum.
            [END] if self.0.fill_buf()?.is_empty() => return Ok(None),
            _ => return Err(invalid("a record is malformed")),
        };
        Ok(Some(Entry {
            key: self.field()?,
            value: self.field()?,
            expires,
        }))
    }

    fn field(&mut self) -> io::Result<Vec<u8>> {
        let length = u32::from_be_bytes(self.bytes()?);
        if length > FIELD_LIMIT {
            return Err(invalid("a record is too long"));
        }
        let mut field = vec![0; length as usize];
        self.0.read_exact(&mut field).map(|()| field)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn entries() -> Vec<Entry> {
        let entry = |n: u8| Entry {
            key: vec![b'/', n],
            value: (0..n * 20).collect(),
            expires: n == 2,
        };
        (0..4).map(entry).collect()
    }

    fn file(is_finished: bool) -> Vec<u8> {
        let [name, namespace, kubernetes_version, saved_at] =
            ["vc", "ns", "1.34", "now"].map(String::from);
        let header = Header {
            name,
            namespace,
            kubernetes_version,
            saved_at,
            keys: Some("{\n}".into()),
            revocations: None,
            from_vcluster: false,
        };
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file, &header).unwrap();
        for entry in &entries() {
            writer.add(entry).unwrap();
        }
        if is_finished {
            writer.finish().unwrap()
        } else {
            drop(writer)
        }
        file
    }

    fn read(file: &[u8]) -> io::Result<Vec<Entry>> {
        let (mut reader, _) = Reader::new(file)?;
        std::iter::from_fn(|| reader.next().transpose()).collect()
    }

    #[test]
    fn a_file_gives_what_was_saved_or_an_error() {
        let whole = file(true);
        assert_eq!(read(&whole).unwrap(), entries());
        assert_eq!(
            read(&file(false)).unwrap_err().to_string(),
            "it is cut short"
        );
        assert!(read(&[&whole[..], b"more"].concat()).is_err());
        for at in 0..whole.len() {
            assert!(read(&whole[..at]).is_err(), "cut at {at}");
            let mut changed = whole.clone();
            changed[at] ^= 0x10;
            // gzip's own header has bytes that mean nothing.
            assert!(
                read(&changed).ok().is_none_or(|read| read == entries()),
                "changed at {at}"
            );
        }
    }

    #[test]
    fn stored_format_1() {
        let header = concat!(
            r#"{"name":"vc","namespace":"ns","kubernetesVersion":"1.34","#,
            r#""savedAt":"now","keys":"k","revocations":"r"}"#,
        );
        let records = "\x01\0\0\0\x02/a\0\0\0\x01x\x02\0\0\0\x02/b\0\0\0\0\0";
        let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
        write!(gzip, "kubeveil-snapshot 1\n{header}\n{records}").unwrap();
        let file = gzip.finish().unwrap();
        assert_eq!(
            serde_json::to_string(&Reader::new(&file[..]).unwrap().1).unwrap(),
            header
        );
        let entry = |key: &str, value: &str, expires| Entry {
            key: key.into(),
            value: value.into(),
            expires,
        };
        assert_eq!(
            read(&file).unwrap(),
            [entry("/a", "x", false), entry("/b", "", true)]
        );
    }
}
