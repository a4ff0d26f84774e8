//! `kubeveil tenant backup`, `restore` and `clone`.

mod clones;
mod moving;
mod recovery;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use kubeveil_tests::{Client, Gateway, Output, Value, json, run};

use crate::cli::as_client;

const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";

/// Another test's replica may have recorded its own URL, so this names the gateway.
fn command(gateway: &Gateway, caller: &Client, arguments: &str) -> Command {
    let mut command = as_client(caller, arguments);
    command.env("KUBEVEIL_SERVER", gateway.url());
    command
}

#[track_caller]
fn kubeveil(gateway: &Gateway, arguments: &str) -> Output {
    run(&command(gateway, &gateway.host().admin, arguments))
}

#[track_caller]
fn admin_of(gateway: &Gateway, tenant: &str) -> Client {
    Client::from_kubeconfig(&kubeveil(gateway, &format!("kubeconfig {tenant}")).ok()).checked()
}

fn text_of(backup: &Path) -> String {
    let mut text = String::new();
    GzDecoder::new(File::open(backup).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

/// Changes a backup as its holder could.
fn edit(backup: &Path, change: impl FnOnce(String) -> String) {
    let text = change(text_of(backup));
    let mut file = GzEncoder::new(File::create(backup).unwrap(), Compression::fast());
    file.write_all(text.as_bytes()).unwrap();
    file.finish().unwrap();
}

fn owned_by(owner: &Value, name: &str) -> Value {
    json!({"name": name, "ownerReferences": [{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }]})
}
