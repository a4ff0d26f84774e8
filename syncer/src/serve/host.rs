//! The first stage of the start: all that needs only the host.

use kubeveil_control_plane::{Binaries, Finder, KubernetesVersion};

use crate::{
    Error, Names, Options,
    context::{Cluster, OwnerService},
    preflight::{owners, pod_security, privileges, service},
    resources::PODS,
    store::Store,
    switches::Switches,
};

/// Raises the host namespace's Pod Security level if asked to, and refuses one that is too low.
pub(super) async fn secure(
    host: &Cluster,
    names: &Names,
    options: &Options,
    on: &Switches,
) -> Result<(), Error> {
    if let Some(level) = &options.pod_security {
        pod_security::raise(host, names, level).await?;
    }
    if on.syncs(&PODS) && !options.allow_privileged_host {
        privileges::refuse_privileged(host, names).await?;
    }
    Ok(())
}

/// Finds or fetches the programs for the version in the flags, or else for that of the data.
pub(super) async fn binaries(options: &Options, store: &Store) -> Result<Binaries, Error> {
    let version = options.kubernetes_version.or(store.version().await?);
    let finder = Finder::new()
        .folder(options.control_plane_bin.clone())
        .version(version);
    Ok(finder.find().await?)
}

/// Makes and checks the Service that will own the host objects. `port` is the listener's.
pub(super) async fn owner(
    host: &Cluster,
    names: &Names,
    options: &Options,
    port: u16,
    version: KubernetesVersion,
) -> Result<OwnerService, Error> {
    let service = service::ensure(host, names, port).await?;
    service::check_range(&service, &options.service_cidr, version)?;
    service::warn_if_unreachable(host, &service).await;

    let mut owner = OwnerService::of(&service);
    if let Some(name) = &options.delete_claims_with {
        owner.co_owner_of_claims = Some(owners::config_map(host, names, name).await?);
    }
    Ok(owner)
}
