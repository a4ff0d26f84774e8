//! Following a file as it changes, on a paused clock.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    workers: u8,
}

fn load(path: &Path) -> Result<ConfigFile<Config>, ConfigError> {
    ConfigFile::load(path, |config: &Config| {
        if config.workers > 0 {
            Ok(())
        } else {
            Err("none".into())
        }
    })
}

/// Follows the file, with each `sleep(POLL_INTERVAL)` of the caller spanning one reading.
async fn follow(path: &Path) -> (watch::Receiver<Arc<Config>>, Gauge) {
    let file = load(path).unwrap();
    let handles = (file.subscribe(), file.validity());
    tokio::spawn(file.follow());
    sleep(POLL_INTERVAL / 2).await;
    handles
}

#[tokio::test(start_paused = true)]
async fn a_bad_file_keeps_the_last_good_value() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.yaml");
    fs::write(&path, "workers: 1").unwrap();
    let (config, validity) = follow(&path).await;
    for bad in [Some("workers: many"), Some("workers: 0"), Some(""), None] {
        bad.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text))
            .unwrap();
        sleep(POLL_INTERVAL * 2).await;
        assert_eq!(validity.get(), 0, "{bad:?}");
        fs::write(&path, "workers: 1").unwrap();
        sleep(POLL_INTERVAL * 2).await;
        assert_eq!(validity.get(), 1);
    }
    assert!(!config.has_changed().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_file_counts_once_it_has_stopped_changing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.yaml");
    fs::write(&path, "workers: 1").unwrap();
    let (config, validity) = follow(&path).await;
    for partial in ["work", "workers: 2", "workers: 25"] {
        fs::write(&path, partial).unwrap();
        sleep(POLL_INTERVAL).await;
        assert_eq!((config.borrow().workers, validity.get()), (1, 1));
    }
    sleep(POLL_INTERVAL).await;
    assert_eq!(config.borrow().workers, 25);
}

#[tokio::test(start_paused = true)]
async fn a_mounted_config_map_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let mount = |version: &str| {
        fs::create_dir(at(version)).unwrap();
        fs::write(
            at(version).join("config.yaml"),
            format!("workers: {version}"),
        )
        .unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    mount("1");
    symlink("..data/config.yaml", at("config.yaml")).unwrap();
    let (config, _) = follow(&at("config.yaml")).await;
    mount("2");
    sleep(POLL_INTERVAL * 2).await;
    assert_eq!(config.borrow().workers, 2);
}

#[test]
fn an_error_names_the_file_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.yaml");
    assert!(load(&path).unwrap_err().to_string().contains("cannot read"));
    for (content, part) in [
        (&b"\nworkers: many"[..], "line 2"),
        (b"\xff\xfew\0", "UTF-8"),
        (b"\xef\xbb\xbf\n", "empty"),
        ("workers:\u{a0}1".as_bytes(), "line 1"),
        (&vec![b'#'; MOST_BYTES + 1], "larger"),
    ] {
        fs::write(&path, content).unwrap();
        let message = load(&path).unwrap_err().to_string();
        assert!(
            message.contains("config.yaml") && message.contains(part),
            "{message}"
        );
    }
    fs::write(&path, "\u{feff}workers: 3\r\n").unwrap();
    assert_eq!(load(&path).unwrap().subscribe().borrow().workers, 3);
}
