//! The programs that the tests call. What is missing is fetched once, into the control plane's
//! cache.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use kubeveil_control_plane::{Binaries, Finder, Program};

use crate::{Output, Process, folder, source};

/// The commit of version 0.1.0.
const RELEASE: &str = "4b857eb";
const FETCH_PATIENCE: Duration = Duration::from_secs(15 * 60);

/// The control plane's servers, kubectl and helm.
pub fn binaries() -> &'static Binaries {
    static FOUND: LazyLock<Binaries> = LazyLock::new(|| {
        let finder = Finder::new().with(Program::Kubectl).with(Program::Helm);
        finder
            .find_blocking()
            .unwrap_or_else(|error| panic!("{error}"))
    });
    &FOUND
}

/// A `PATH` with kubectl, helm, jq and curl.
pub fn search_path() -> &'static OsString {
    static SEARCH: LazyLock<OsString> = LazyLock::new(|| {
        let links = folder("bin");
        for program in [Program::Kubectl, Program::Helm] {
            symlink(
                binaries().path(program).unwrap(),
                links.join(program.name()),
            )
            .unwrap();
        }
        for missing in ["jq", "curl"]
            .into_iter()
            .filter(|name| on_path(name).is_none())
        {
            symlink(from_conda_forge(missing), links.join(missing)).unwrap();
        }
        env::join_paths(
            [links]
                .into_iter()
                .chain(env::split_paths(&env::var_os("PATH").unwrap())),
        )
        .unwrap()
    });
    &SEARCH
}

/// CoreDNS.
pub fn coredns() -> PathBuf {
    from_conda_forge("coredns")
}

/// A Python interpreter that has the official Kubernetes client.
pub fn python() -> PathBuf {
    python_environment("python", "clients/requirements.txt")
}

/// A Python interpreter that has gRPC, and its compiler for `.proto` files.
pub fn python_with_grpc() -> PathBuf {
    python_environment("python-grpc", "clients/grpc-requirements.txt")
}

fn python_environment(name: &str, requirements: &str) -> PathBuf {
    let requirements = source(requirements);
    let prefix = cached(
        name,
        &fs::read_to_string(&requirements).unwrap(),
        |prefix| {
            fetch(Command::new("python3").args(["-m", "venv"]).arg(prefix));
            fetch(
                Command::new(prefix.join("bin/pip"))
                    .args(["install", "--requirement"])
                    .arg(&requirements),
            );
        },
    );
    prefix.join("bin/python")
}

/// A command for one of this package's programs: `kubeveil` for the program `kubeveil-under-test`.
/// It sees none of the caller's `KUBECONFIG` and `KUBEVEIL_*`, and has an empty home folder.
pub fn under_test(name: &str) -> Command {
    isolated(
        name,
        env::current_exe()
            .unwrap()
            .parent()
            .unwrap()
            .with_file_name(format!("{name}-under-test")),
    )
}

/// Like [`under_test`], for a program as it was released. It is built from the repository's
/// history.
pub fn released(name: &str) -> Command {
    let prefix = cached("released-programs", RELEASE, |prefix| {
        fs::create_dir_all(prefix).unwrap();
        let archive = prefix.join("source.tar");
        let build = [
            "build",
            "--locked",
            "--package=kubeveil",
            "--package=kubeveil-syncer",
            "--bins",
        ];
        fetch(
            Command::new("git")
                .current_dir(source(".."))
                .args(["archive", RELEASE, "--output"])
                .arg(&archive),
        );
        fetch(
            Command::new("tar")
                .current_dir(prefix)
                .arg("-xf")
                .arg(archive),
        );
        fetch(
            Command::new(env!("CARGO"))
                .current_dir(prefix)
                .args(build)
                .arg("--target-dir=target"),
        );
    });
    isolated(name, prefix.join("target/debug").join(name))
}

fn isolated(name: &str, built: PathBuf) -> Command {
    let home = folder(name);
    assert!(built.is_file(), "{} is not built", built.display());
    symlink(built, home.join(name)).unwrap();
    let mut command = Command::new(home.join(name));
    for (variable, _) in
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KUBE"))
    {
        if variable != "KUBEBUILDER_ASSETS" {
            command.env_remove(variable);
        }
    }
    command
        .env("HOME", home)
        .env("XDG_CACHE_HOME", cache_home());
    without_proxy(&mut command);
    command
}

/// The tests talk to loopback alone.
pub(crate) fn without_proxy(command: &mut Command) {
    for variable in ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"] {
        command
            .env_remove(variable)
            .env_remove(variable.to_lowercase());
    }
}

fn from_conda_forge(name: &str) -> PathBuf {
    let prefix = cached(name, name, |prefix| {
        let client = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(on_path);
        let client =
            client.unwrap_or_else(|| panic!("the tests need {name}: install it, or micromamba"));
        let create = [
            "create",
            "--yes",
            "--override-channels",
            "--channel",
            "conda-forge",
            name,
            "--prefix",
        ];
        fetch(Command::new(client).args(create).arg(prefix));
    });
    prefix.join("bin").join(name)
}

/// A folder of the cache, which `install` fills unless that was done for the same `contents`
/// before.
fn cached(name: &str, contents: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let root = cache_home().join("kubeveil/tests");
    fs::create_dir_all(&root).unwrap();
    let lock = File::create(root.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let prefix = root.join(name);
    let stamp = prefix.join("installed");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == contents) {
        let _ = fs::remove_dir_all(&prefix);
        install(&prefix);
        fs::write(stamp, contents).unwrap();
    }
    prefix
}

fn fetch(command: &Command) {
    Output::of(Process::spawn(command), FETCH_PATIENCE).ok();
}

fn cache_home() -> PathBuf {
    env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from)
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
