//! What a tenant's backup and a virtual cluster's snapshot have in common.
//!
//! Each is a gzip stream: a line with its format's name and version, a line with a JSON header, and
//! then records in a form of its own. Both hold secrets, so no error quotes their content.

mod output;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::output::Output;

const HEADER_LIMIT: u64 = 1 << 20;

/// Takes the records of an archive. End it with [`finish`].
pub type Encoder<W> = BufWriter<GzEncoder<W>>;
/// Gives the records of an archive. Its checksum is compared once it has been read to its end.
pub type Decoder<R> = BufReader<MultiGzDecoder<R>>;

/// One kind of archive.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// Such as `snapshot`. The first line is `kubeveil-NOUN VERSION`.
    pub noun: &'static str,
    /// The one version that is written and read.
    pub version: &'static str,
    /// The program that writes it, for messages.
    pub program: &'static str,
}

impl Format {
    /// Writes the first two lines.
    pub fn begin<W: Write>(&self, output: W, header: &impl Serialize) -> io::Result<Encoder<W>> {
        let mut encoder = BufWriter::new(GzEncoder::new(output, Compression::default()));
        let header = serde_json::to_string(header)?;
        if header.len() as u64 >= HEADER_LIMIT {
            return Err(invalid("its header is larger than 1 MiB"));
        }
        writeln!(encoder, "kubeveil-{} {}\n{header}", self.noun, self.version)?;
        Ok(encoder)
    }

    /// Reads the first two lines.
    pub fn open<R: Read, H: DeserializeOwned>(&self, input: R) -> io::Result<(Decoder<R>, H)> {
        let Self { noun, program, .. } = self;
        let mut decoder = BufReader::new(MultiGzDecoder::new(input));
        let first = line(&mut decoder).unwrap_or_default();
        match first.trim_end().strip_prefix(&format!("kubeveil-{noun} ")) {
            Some(version) if version == self.version => {}
            Some(other) => {
                return Err(invalid(format!(
                    "its format, {other:?}, needs a later {program}"
                )));
            }
            None => {
                return Err(invalid(format!(
                    "it does not start as a {noun} of {program} does"
                )));
            }
        }

        // serde's own error is dropped, because its message could quote a private key.
        let line = line(&mut decoder).map_err(damaged)?;
        let header = serde_json::from_str(&line).map_err(|_| invalid("its header is damaged"))?;
        Ok((decoder, header))
    }
}

/// Ends the stream. An encoder that is dropped leaves a whole gzip stream too, so each format needs
/// a last record to show that all is there.
pub fn finish<W: Write>(encoder: Encoder<W>) -> io::Result<()> {
    encoder.into_inner()?.finish()?.flush()
}

/// Opens a file, or for `-` standard input.
pub fn input(file: &Path) -> io::Result<Box<dyn Read>> {
    if is_standard_stream(file) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(file)?))
}

/// The error for content that breaks the format.
pub fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.into())
}

/// Says in plain words why a record could not be read.
pub fn damaged(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => invalid("it is cut short"),
        _ => invalid(format!("it is damaged ({error})")),
    }
}

fn line(input: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    input.take(HEADER_LIMIT).read_line(&mut line).map(|_| line)
}

fn is_standard_stream(file: &Path) -> bool {
    file == Path::new("-")
}
