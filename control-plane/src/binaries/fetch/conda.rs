//! Packages from conda-forge, through micromamba, mamba or conda.

use std::{path::Path, process::Command, time::Duration};

use serde_json::Value;

use crate::{
    command,
    program::Package,
    version::{Release, list_versions},
};

const CHANNEL: [&str; 3] = ["--override-channels", "--channel", "conda-forge"];

pub(super) fn install(client: &Path, package: Package, prefix: &Path) -> Result<(), String> {
    let name = match package {
        Package::Server(_) => "kubernetes-server",
        Package::Client(_) => "kubernetes-client",
        Package::Etcd => "etcd",
        Package::Helm => "kubernetes-helm",
    };

    let spec = package
        .version()
        .map_or(name.to_owned(), |version| format!("{name}={version}.*"));
    let mut create = Command::new(client);
    create
        .args(["create", "--yes", "--quiet"])
        .args(CHANNEL)
        .arg("--prefix")
        .arg(prefix)
        .arg(spec);
    let Err(cause) = command::output(&mut create, Duration::from_secs(20 * 60)) else {
        return Ok(());
    };

    // If the version does not exist there, the versions that do say more than the solver's error.
    let offered = package.version().and_then(|wanted| {
        let releases = search(client, name)?;
        let minors = releases.iter().map(|release| release.minor());
        list_versions(minors.clone()).filter(|_| minors.clone().all(|minor| minor != wanted))
    });
    Err(offered.map_or(cause, |versions| format!("available there: {versions}")))
}

fn search(client: &Path, name: &str) -> Option<Vec<Release>> {
    let mut search = Command::new(client);
    search.args(["search", "--json"]).args(CHANNEL).arg(name);
    let answer: Value =
        serde_json::from_str(&command::output(&mut search, Duration::from_secs(120)).ok()?).ok()?;

    // The first form is mamba's, the second conda's.
    let builds = answer["result"]["pkgs"]
        .as_array()
        .or(answer[name].as_array())?;
    Some(
        builds
            .iter()
            .filter_map(|build| Release::find_in(build["version"].as_str()?))
            .collect(),
    )
}
