//! What the API works with under every configuration.

use kubeveil_proxy::{MemoryPool, TokenReviews, Upstream};
use kubeveil_view::View;

use crate::directory::Directory;
use crate::guards::Provisioner;
use crate::host::Client;
use crate::pki::{FrontService, Published};
use crate::relay::Relay;

pub(crate) struct Services {
    /// Carries tenants' calls to the host.
    pub(crate) upstream: Upstream,
    /// Makes the gateway's own calls.
    pub(crate) client: Client,
    pub(crate) view: View,
    pub(crate) tokens: TokenReviews,
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
    pub(crate) relay: Relay,
    pub(crate) published: Published,
    /// At which tenants' pods reach the gateway, if they do.
    pub(crate) pod_service: Option<FrontService>,
    pub(crate) memory: MemoryPool,
    /// `--tenant-qps`, which wins over the configuration.
    pub(crate) tenant_qps: Option<u32>,
    pub(crate) is_audited: bool,
}
