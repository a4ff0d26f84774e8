//! etcd 3.5 from Debian 13, through the mirror that apt already uses.
//!
//! apt checks the signatures. It works in a folder of its own, so it needs no root and installs
//! nothing.

use std::{fs, io, path::Path, process::Command, time::Duration};

use crate::command;

pub(super) const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const LIMIT: Duration = Duration::from_secs(10 * 60);

pub(super) fn install_etcd(prefix: &Path) -> Result<(), String> {
    let failed = |error: io::Error| format!("cannot write to {}: {error}", prefix.display());
    let work = prefix.join("apt");
    fs::create_dir_all(work.join("lists/partial")).map_err(failed)?;
    fs::create_dir_all(prefix.join("bin")).map_err(failed)?;
    let sources = format!("deb [signed-by={KEYRING}] {} trixie main\n", mirror()?);
    fs::write(work.join("sources.list"), sources).map_err(failed)?;

    download(&work)?;

    let mut files = fs::read_dir(&work)
        .map_err(failed)?
        .filter_map(|entry| Some(entry.ok()?.path()));
    let deb = files.find(|file| file.extension().is_some_and(|end| end == "deb"));
    let deb = deb.ok_or("apt-get downloaded no package")?;
    let mut extract = Command::new("dpkg-deb");
    extract.arg("--extract").arg(deb).arg(work.join("root"));
    command::output(&mut extract, LIMIT)?;
    fs::rename(work.join("root/usr/bin/etcd"), prefix.join("bin/etcd")).map_err(failed)?;
    fs::remove_dir_all(&work).map_err(failed)
}

/// Has apt download the package into `work`, with all its own state in that folder too.
fn download(work: &Path) -> Result<(), String> {
    let folder = work.display();
    let options = [
        format!("Dir::Etc::sourcelist={folder}/sources.list"),
        "Dir::Etc::sourceparts=-".to_owned(),
        format!("Dir::State::lists={folder}/lists"),
        format!("Dir::Cache={folder}"),
        "Acquire::Languages=none".to_owned(),
    ];
    for action in [&["update"][..], &["download", "etcd-server"]] {
        let mut apt = Command::new("apt-get");
        apt.current_dir(work)
            .arg("-qq")
            .args(options.iter().flat_map(|option| ["-o", option]));
        command::output(apt.args(action), LIMIT)?;
    }
    Ok(())
}

/// The Debian mirror that apt on this machine already uses.
fn mirror() -> Result<String, String> {
    let mut list = Command::new("apt-get");
    list.args([
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI)",
    ]);
    let repositories = command::output(&mut list, LIMIT)?;
    let mirror = repositories.lines().find(|uri| uri.ends_with("/debian/"));
    Ok(mirror.ok_or("apt has no Debian mirror")?.to_owned())
}
