//! A program's certificate authorities: where they are stored, keeping a running program in step
//! with them, and the commands that show and rotate them.

mod commands;
mod keeper;
mod service;

use kubeveil_certs::Authorities;

pub use self::commands::{ExpiryRow, FINISHED, finish_rotation, start_rotation};
pub use self::keeper::{Keeper, adopt_ca, keep, start};
pub use self::service::service_names;

/// A change to the stored CAs. It is made again if someone else has written first.
pub type CaChange<'a> = &'a (dyn Fn(&mut Authorities) -> Result<(), kubeveil_certs::Error> + Sync);

/// The Secret that holds a program's CAs, among its other keys.
pub trait CaStore: Sync {
    /// Why it cannot be read or written.
    type Error: From<kubeveil_certs::Error>;

    /// The common name of a CA that is generated for it.
    const CA_NAME: &'static str;

    /// Applies `change`, with a write that fails if another was first, and then starts over.
    fn update_cas(
        &self,
        change: CaChange<'_>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}
