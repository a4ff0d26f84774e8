//! Rewrites a list of pods from the host's names to those of the tenant `acme`, from stdin to
//! stdout.

use std::error::Error;
use std::io::{Read, Write, stdin, stdout};
use std::sync::Arc;

use bytes::Bytes;
use kubeveil_translate::{ApiRequest, Layout, PrefixMap, Rules, Translator};

fn main() -> Result<(), Box<dyn Error>> {
    let translator = Translator::new(
        Arc::new(Rules::kubernetes()),
        Arc::new(PrefixMap::new("acme")?),
    );
    let mut patcher =
        translator.json_to_virtual(&ApiRequest::parse("GET", "/api/v1/pods")?, Layout::List);
    let mut buffer = [0; 16 << 10];
    let mut slices = Vec::new();
    loop {
        let length = stdin().read(&mut buffer)?;
        if length == 0 {
            return Ok(patcher.finish()?);
        }
        patcher.feed(Bytes::copy_from_slice(&buffer[..length]), &mut slices)?;
        slices
            .drain(..)
            .try_for_each(|slice| stdout().write_all(&slice))?;
    }
}
