//! `kubeveil kubeconfig --merge`.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kubeveil_controller::Json;
use serde_json::Value;

use crate::cli::output;

const LISTS: [&str; 3] = ["clusters", "contexts", "users"];
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Adds the entries of `new` to the file that kubectl would write, and returns that file.
pub(super) fn merge(new: &Value) -> Result<PathBuf> {
    let path = users_file()?;
    merge_into(&path, new)
        .with_context(|| format!("cannot merge into {}, which is unchanged", path.display()))?;
    Ok(path)
}

fn merge_into(path: &Path, new: &Value) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let _lock = Lock::take(path)?;

    // Writing to a symbolic link's own path would replace the link with a file.
    let (target, old) = match fs::canonicalize(path) {
        Ok(target) => {
            let old = fs::read(&target)?;
            (target, old)
        }
        Err(error) if error.kind() == ErrorKind::NotFound => (path.to_owned(), Vec::new()),
        Err(error) => return Err(error.into()),
    };
    let text = output::yaml(&merged(&old, new)?)?;
    Ok(kubeveil_certs::write_private(target, text)?)
}

/// Of the files in `KUBECONFIG`, the first that exists, or else the last.
fn users_file() -> Result<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = std::env::split_paths(&listed)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    let chosen = listed
        .iter()
        .find(|path| path.exists())
        .or(listed.last())
        .cloned();
    chosen
        .or_else(|| Some(std::env::home_dir()?.join(".kube/config")))
        .context("there is no home folder; set KUBECONFIG")
}

fn merged(old: &[u8], new: &Value) -> Result<Value> {
    let text = kubeveil_certs::decode_text(old)?;
    // The parser's own message would quote the file, with its keys.
    let line = |error: serde_saphyr::Error| error.location().map_or(0, |at| at.line());
    let documents = serde_saphyr::from_multiple::<Value>(&text)
        .map_err(|error| anyhow!("line {} is not valid YAML", line(error)))?;
    let mut config = match <[_; 1]>::try_from(documents) {
        Ok([config]) if config.is_object() => config,
        Err(none) if none.is_empty() => return Ok(new.clone()),
        _ => bail!("it is not one kubeconfig"),
    };

    for list in LISTS {
        ensure!(
            config[list].is_array() || config[list].is_null(),
            "its {list} are not a list"
        );
        for entry in new.items(list) {
            merge_entry(&mut config, list, entry)?;
        }
    }

    for key in ["apiVersion", "kind", "current-context"] {
        if config.text(key).is_empty() {
            config[key] = new[key].clone();
        }
    }
    Ok(config)
}

/// Adds `entry` to one of the [`LISTS`], or updates the entry that has its name.
fn merge_entry(config: &mut Value, list: &str, entry: &Value) -> Result<()> {
    let mut entries = config.items_mut(list).iter_mut();
    match entries.find(|old| old["name"] == entry["name"]) {
        // The user may have given the context a namespace, which must stay.
        Some(old) if list == "contexts" => json_patch::merge(old, entry),
        Some(old) if old.at("cluster.server") != entry.at("cluster.server") => {
            let name = entry.text("name");
            bail!(
                "its cluster {name} is another server; rename it, or run `kubectl config \
                 delete-cluster {name}`"
            )
        }
        Some(old) => *old = entry.clone(),
        None => config.push(list, entry.clone()),
    }
    Ok(())
}

/// The lock file that kubectl takes before it writes a kubeconfig.
struct Lock(PathBuf);

impl Lock {
    fn take(file: &Path) -> Result<Self> {
        let path = file.with_added_extension("lock");
        let start = Instant::now();
        loop {
            match File::create_new(&path) {
                Ok(_) => return Ok(Self(path)),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
                Err(_) if start.elapsed() > LOCK_TIMEOUT => {
                    bail!(
                        "{} exists; remove it if no kubectl is at work",
                        path.display()
                    )
                }
                Err(_) => std::thread::sleep(LOCK_POLL_INTERVAL),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.0));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_as_people_save_it_keeps_all_that_it_had() {
        let new = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "new",
            "contexts": [{"name": "new", "context": {"user": "new"}}],
        });
        let clean = "current-context: old\nextra: {a: '1'}\nusers: null\n\
                     contexts:\n- {name: old}\n- {name: new, context: {namespace: shop}}\n";
        let expected = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "old",
            "extra": {"a": "1"}, "users": null,
            "contexts": [
                {"name": "old"},
                {"name": "new", "context": {"namespace": "shop", "user": "new"}},
            ],
        });
        for text in [
            clean.into(),
            format!("\u{feff}---\r\n\r\n{}\r\n", clean.replace('\n', "\r\n")),
        ] {
            assert_eq!(merged(text.as_bytes(), &new).unwrap(), expected);
        }
        assert_eq!(merged(b"\n# nothing yet\n", &new).unwrap(), new);
        let other = json!({"clusters": [{"name": "a", "cluster": {"server": "https://staging"}}]});
        let taken = merged(
            b"clusters: [{name: a, cluster: {server: 'https://production'}}]",
            &other,
        );
        assert!(taken.unwrap_err().to_string().contains("another server"));
        for bad in [
            "token: 'secret",
            "- secret",
            "users: secret",
            "a: 1\n---\nb: secret",
        ] {
            assert!(
                !merged(bad.as_bytes(), &new)
                    .unwrap_err()
                    .to_string()
                    .contains("secret")
            );
        }
    }
}
