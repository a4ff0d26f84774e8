//! The flags that make a control plane a virtual one.

use kubeveil_control_plane::{Binaries, ControlPlane, Pki, Program};

use crate::{Error, Options, store::Store};

/// The host does these controllers' work.
const CONTROLLERS: &str = "--controllers=*,-nodeipam,-nodelifecycle,-persistentvolume-binder,\
    -attachdetach,-persistentvolume-expander,-cloud-node-lifecycle,-ttl,-taint-eviction-controller";

pub(super) async fn start(
    binaries: Binaries,
    options: &Options,
    pki: Pki,
    store: &Store,
) -> Result<ControlPlane, Error> {
    let ranges: Vec<_> = options
        .service_cidr
        .iter()
        .map(ToString::to_string)
        .collect();
    let ranges = format!("--service-cluster-ip-range={}", ranges.join(","));

    let mut builder = ControlPlane::builder(binaries, &options.data_dir)
        .pki(pki)
        .flag(Program::ControllerManager, CONTROLLERS)
        .flag(Program::ApiServer, ranges);

    for flag in API_SERVER_FLAGS {
        builder = builder.flag(Program::ApiServer, flag);
    }
    for flag in &options.api_server_arg {
        builder = builder.flag(Program::ApiServer, flag);
    }
    for flag in &options.controller_manager_arg {
        builder = builder.flag(Program::ControllerManager, flag);
    }
    if let Some(external) = store.external() {
        builder = builder.external_etcd(&external.access);
    }
    Ok(builder.start().await?)
}

const API_SERVER_FLAGS: [&str; 3] = [
    // Nothing here would lift the first one's taint, and the second needs the host's storage
    // classes.
    "--disable-admission-plugins=TaintNodesByCondition,PersistentVolumeClaimResize",
    // The host assigns node ports, from whatever its range is.
    "--service-node-port-range=1-65535",
    // Otherwise a pod's default token, asked for 3607 seconds, is valid for a year.
    "--service-account-extend-token-expiration=false",
];
