//! What the fuzz targets share: inputs that reach deep into the rules, and a second, slow statement
//! of what the rules mean. It takes only the rules' paths from the crate under test.

pub mod generate;
pub mod oracle;
pub mod schema;
pub mod wire;

use std::sync::{Arc, LazyLock};

use kubeveil_translate::{PrefixMap, Rules, Translator};

pub const PREFIX: &str = "acme--";
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub static TRANSLATOR: LazyLock<Translator> = LazyLock::new(|| {
    Translator::new(
        Arc::new(Rules::kubernetes()),
        Arc::new(PrefixMap::new("acme").expect("a valid name")),
    )
});
