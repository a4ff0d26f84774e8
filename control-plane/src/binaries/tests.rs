//! The search order and the official releases, with scripts as programs and a local server as the
//! internet.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
    thread,
};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{fetch::Releases, *};

struct Machine {
    root: TempDir,
    finder: Finder,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    /// A machine with nothing installed. Its server adds `corruption` to each download.
    fn new(corruption: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                log.lock().unwrap().push(path.to_owned());
                let (code, body) =
                    published(path, corruption).map_or((404, Vec::new()), |body| (200, body));
                let head = format!(
                    "HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                    body.len()
                );
                stream
                    .write_all(&[head.as_bytes(), &body].concat())
                    .unwrap();
            }
        });
        let root = tempfile::tempdir().unwrap();
        let releases = Releases {
            kubernetes: url.clone(),
            etcd: url.clone(),
            helm: url,
        };
        let finder = Finder {
            search: vec![root.path().join("first"), root.path().join("second")],
            cache: Cache(root.path().join("cache")),
            sources: Sources {
                conda: None,
                debian: false,
                releases,
            },
            ..Finder::new()
        };
        Self {
            root,
            finder,
            requests,
        }
    }

    fn install(&self, folder: &str, programs: &[Program], version: &str) -> PathBuf {
        let folder = self.root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        for program in programs {
            fs::write(folder.join(program.name()), script(version)).unwrap();
            fs::set_permissions(
                folder.join(program.name()),
                fs::Permissions::from_mode(0o755),
            )
            .unwrap();
        }
        folder
    }

    fn finder(&self) -> Finder {
        self.finder.clone()
    }
}

fn script(version: &str) -> Vec<u8> {
    format!("#!/bin/sh\necho 'Version: v{version}'\n").into()
}

fn archive(path: &str, version: &str) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        Default::default(),
    ));
    for (path, content) in [
        ("release/README", b"other".to_vec()),
        (path, script(version)),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path, &content[..]).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn published(path: &str, corruption: &str) -> Option<Vec<u8>> {
    let sum = |path: &str| -> Option<String> {
        Some(
            Sha256::digest(published(path, "")?)
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
        )
    };
    let content = match path {
        "/stable-1.34.txt" => return Some(b"v1.34.7\n".into()),
        _ if path.ends_with(".sha256") => {
            return sum(path.strip_suffix(".sha256")?).map(Into::into);
        }
        _ if path.ends_with(".sha256sum") => {
            let file = path.strip_suffix(".sha256sum")?;
            return Some(format!("{}  {}\n", sum(file)?, &file[1..]).into());
        }
        "/v3.5.21/SHA256SUMS" => {
            let sum = sum("/v3.5.21/etcd-")?;
            let line = |platform| format!("{sum}  etcd-v3.5.21-{platform}.tar.gz\n");
            let lines = ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"]
                .map(line)
                .concat();
            return Some(format!("00  etcd-v3.5.21-windows-amd64.zip\n{lines}").into());
        }
        _ if path.starts_with("/v1.34.7/bin/") => script("1.34.7"),
        _ if path.starts_with("/v3.5.21/etcd-") => archive("release/etcd", "3.5.21"),
        _ if path.starts_with("/helm-") => archive("release/helm", "3.19.0"),
        _ => return None,
    };
    Some([&content, corruption.as_bytes()].concat())
}

const SERVERS: [Program; 2] = [Program::ApiServer, Program::ControllerManager];

#[test]
fn each_file_is_fetched_once_however_many_ask_at_once() {
    let machine = Machine::new("");
    let finder = machine
        .finder()
        .with(Program::Scheduler)
        .with(Program::Kubectl)
        .with(Program::Helm);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let found = finder.find_blocking().unwrap();
                assert_eq!(found.version(), KubernetesVersion::DEFAULT);
                assert_eq!(
                    fs::read(found.path(Program::Helm).unwrap()).unwrap(),
                    script("3.19.0")
                );
            });
        }
    });
    finder.find_blocking().unwrap();
    let requests = machine.requests.lock().unwrap();
    let downloads = requests
        .iter()
        .filter(|path| !path.to_lowercase().contains("sha256") && !path.ends_with(".txt"));
    assert_eq!(downloads.count(), 6, "{requests:?}");
}

#[test]
fn a_download_with_the_wrong_checksum_is_not_kept() {
    let machine = Machine::new("# altered\n");
    let error = machine.finder().find_blocking().unwrap_err().to_string();
    assert!(error.contains("kube-apiserver has the checksum"), "{error}");
    assert!(!machine.root.path().join("cache/kubernetes-1.34").exists());
}

#[test]
fn a_damaged_cache_is_fetched_again() {
    let machine = Machine::new("");
    let found = machine.finder().find_blocking().unwrap();
    let etcd = found.path(Program::Etcd).unwrap();
    fs::write(etcd, "").unwrap();
    machine.finder().find_blocking().unwrap();
    assert_eq!(fs::read(etcd).unwrap(), script("3.5.21"));
}

#[test]
fn installed_programs_win_when_their_version_fits() {
    let machine = Machine::new("");
    machine.install("first", &[Program::Kubectl], "1.28.0");
    machine.install("first", &[Program::Etcd], "3.4.23");
    let second = machine.install(
        "second",
        &[SERVERS[0], SERVERS[1], Program::Kubectl],
        "1.33.4",
    );
    machine.install("second", &[Program::Etcd], "3.5.16");

    let found = machine
        .finder()
        .with(Program::Kubectl)
        .find_blocking()
        .unwrap();
    assert_eq!(found.version(), KubernetesVersion::new(1, 33));
    assert!(
        found.paths.values().all(|path| path.starts_with(&second)),
        "{found:?}"
    );
    assert_eq!(env::split_paths(&found.search_path()).next(), Some(second));
    assert!(machine.requests.lock().unwrap().is_empty());

    let exact = machine
        .finder()
        .version(KubernetesVersion::DEFAULT)
        .find_blocking()
        .unwrap();
    assert_eq!(exact.version(), KubernetesVersion::DEFAULT);
}

#[test]
fn an_old_etcd_is_used_when_there_is_no_other() {
    let machine = Machine::new("");
    let first = machine.install("first", &[Program::Etcd], "3.4.23");
    assert!(
        machine
            .finder()
            .find_blocking()
            .unwrap()
            .path(Program::Etcd)
            .unwrap()
            .starts_with(first)
    );
}

#[test]
fn a_version_that_cannot_be_had_lists_those_that_can() {
    let machine = Machine::new("");
    machine.finder().find_blocking().unwrap();
    machine.install("first", &SERVERS, "1.33.4");
    let error = machine
        .finder()
        .version(KubernetesVersion::new(1, 99))
        .find_blocking()
        .unwrap_err()
        .to_string();
    for part in [
        "Kubernetes 1.99 is not installed",
        "404",
        "first: 1.33",
        "cache: 1.34",
    ] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn a_named_folder_is_never_replaced_by_another() {
    let machine = Machine::new("");
    let finder = machine
        .finder()
        .folder(machine.install("named", &SERVERS, "1.33.4"));
    let error = finder.find_blocking().unwrap_err().to_string();
    assert!(error.contains("named has no etcd"), "{error}");
    let error = finder
        .version(KubernetesVersion::DEFAULT)
        .find_blocking()
        .unwrap_err()
        .to_string();
    assert!(
        error.ends_with("named has no kube-apiserver 1.34; available there: 1.33"),
        "{error}"
    );
    assert!(machine.requests.lock().unwrap().is_empty());
}
