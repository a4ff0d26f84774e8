//! What an embedder says of each client.

use kubeveil_proxy::{Identity, Status};
use kubeveil_translate::{ApiRequest, Translator};
use tokio::sync::OwnedSemaphorePermit;

/// A client, and the namespaces that it sees: those that its name map has a virtual name for.
pub trait Viewer: Send + Sync + 'static {
    /// Its names. With a confining label in the map, the host picks out its namespaces, and
    /// without one all namespaces are read and filtered.
    fn translator(&self) -> &Translator;

    /// As whom it reaches the host.
    fn identity(&self) -> &Identity;

    /// Whether it may make this request in every one of its namespaces, present and future. For
    /// the resource `namespaces`, whether it may read its own.
    ///
    /// **This is the only authorization of a watch across namespaces**, which the host sees as one
    /// by the [`overseer`](Self::overseer). Say yes only where the host's RBAC would too.
    fn allows(&self, request: &ApiRequest) -> bool;

    /// Who may list namespaces, and list and watch across the whole host, such as
    /// [`Identity::own`]. With shared watches, all viewers must have the same overseer.
    fn overseer(&self) -> &Identity;

    /// Names this set of namespaces, and no other, not even an earlier one with the same names.
    /// Continue tokens are bound to it. By default, they are bound to the host's name for
    /// `default`.
    fn incarnation(&self) -> &str {
        ""
    }

    /// Called before a watch of the whole host is opened for this client alone. The permit is held
    /// while that watch runs. By default there is no limit.
    fn admit_unshared_watch(&self) -> Result<Option<OwnedSemaphorePermit>, Status> {
        Ok(None)
    }
}
