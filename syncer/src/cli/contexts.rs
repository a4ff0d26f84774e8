//! The contexts that `connect` adds to a kubeconfig.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind},
    path::{self, Path, PathBuf},
};

use kube::config::Kubeconfig;
use kubeveil_controller::Json;
use serde_json::{Value, json};
use tempfile::TempPath;

use crate::{Error, Names, error::Doing, store::folder};

const PREFIX: &str = "kubeveil_";
const LISTS: [&str; 3] = ["clusters", "users", "contexts"];

/// The name of a virtual cluster's context, and of its cluster and user. Only the host's context
/// can have underscores of its own.
pub(super) fn name(names: &Names, host_context: &str) -> String {
    format!(
        "{PREFIX}{}_{}_{host_context}",
        names.cluster, names.host_namespace
    )
}

/// The host's context in such a name. Any other name stands for itself.
pub(super) fn host_of(context: &str) -> &str {
    let host = context
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.splitn(3, '_').nth(2));
    host.unwrap_or(context)
}

/// What is wrong with a kubeconfig that cannot be read is said when it is used.
pub(super) fn current(file: Option<&Path>) -> Option<String> {
    let kubeconfig = file
        .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
        .ok()?;
    kubeconfig.current_context.filter(|name| !name.is_empty())
}

/// The files that kubectl would read, as absolute paths.
pub(super) fn files(file: Option<&Path>) -> Result<Vec<PathBuf>, Error> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files: Vec<_> = match file {
        Some(file) => vec![file.into()],
        None => env::split_paths(&listed)
            .filter(|file| file != Path::new(""))
            .collect(),
    };
    if files.is_empty() {
        let home = env::home_dir().ok_or("there is no home folder; give --kubeconfig");
        files.push(home.doing("find the kubeconfig")?.join(".kube/config"));
    }
    files
        .iter()
        .map(path::absolute)
        .collect::<Result<_, _>>()
        .doing("find the kubeconfig")
}

/// Adds the one context of `addition`, or replaces that of its name, and makes it the current one.
/// Returns the file that has it.
pub(super) fn merge(file: Option<&Path>, addition: &Value) -> Result<PathBuf, Error> {
    edit(file, |kubeconfig| {
        remove_entries(kubeconfig, addition.text("current-context"));
        for list in LISTS {
            kubeconfig.push(list, addition[list][0].clone());
        }
        kubeconfig["current-context"] = addition["current-context"].clone();
    })
}

/// Removes a context. If it was the current one, its host's is from now on.
pub(super) fn remove(file: Option<&Path>, name: &str) -> Result<(), Error> {
    let path = first_file(file)?;
    let kubeconfig = read(&path).doing(format!("read {}", path.display()))?;
    if !kubeconfig
        .items("contexts")
        .iter()
        .any(|entry| entry["name"] == name)
    {
        return Ok(());
    }
    let removal = |kubeconfig: &mut Value| {
        remove_entries(kubeconfig, name);
        if kubeconfig["current-context"] == name {
            kubeconfig["current-context"] = host_of(name).into();
        }
    };
    edit(file, removal).map(drop)
}

fn remove_entries(kubeconfig: &mut Value, name: &str) {
    for list in LISTS {
        kubeconfig.retain(list, |entry| entry["name"] != name);
    }
}

/// Of several files, the first has the last word.
fn first_file(file: Option<&Path>) -> Result<PathBuf, Error> {
    let mut files = files(file)?;
    let index = files.iter().position(|file| file.exists());
    Ok(files.swap_remove(index.unwrap_or(0)))
}

fn edit(file: Option<&Path>, change: impl FnOnce(&mut Value)) -> Result<PathBuf, Error> {
    let path = first_file(file)?;
    let action = format!("change {}", path.display());
    folder::make(path.parent().unwrap_or(&path))?;
    let _lock_until_written = lock(&path).doing(&action)?;

    let mut kubeconfig = read(&path).doing(&action)?;
    change(&mut kubeconfig);
    let text = serde_saphyr::to_string(&kubeconfig).doing(&action)?;
    // A link, as into a folder of dotfiles, stays one.
    kubeveil_certs::write_private(fs::canonicalize(&path).as_ref().unwrap_or(&path), text)?;
    Ok(path)
}

/// Takes kubectl's lock, which is a file beside the kubeconfig.
fn lock(kubeconfig: &Path) -> io::Result<TempPath> {
    let path = kubeconfig.with_added_extension("lock");
    match File::create_new(&path) {
        Ok(_) => TempPath::try_from_path(path),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(io::Error::other(format!(
            "another program is changing it; if none is, delete {}",
            path.display()
        ))),
        Err(error) => Err(error),
    }
}

fn read(path: &Path) -> io::Result<Value> {
    let text = match kubeveil_certs::read_text(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text?,
    };
    // The parser's own error could quote a key.
    match serde_saphyr::from_str(&text) {
        Ok(Value::Null) => Ok(json!({"apiVersion": "v1", "kind": "Config"})),
        Ok(kubeconfig @ Value::Object(_)) => Ok(kubeconfig),
        _ => Err(io::Error::other("it is no kubeconfig in YAML")),
    }
}
