//! A plugin with one hook: each host pod gets a label that says whom to bill.

use std::process::ExitCode;

use kubeveil_plugin::{Hook, HookType, Plugin};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let Err(error) = run().await else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

async fn run() -> Result<(), kubeveil_plugin::Error> {
    // With the second type, the label also stays when the tenant sets one of the same name.
    let types = [HookType::CreatePhysical, HookType::UpdatePhysical];
    let hook = Hook::new("v1", "Pod", types, async |_, mut pod| {
        pod["metadata"]["labels"]["example.com/billed-to"] = "team-a".into();
        Ok(pod)
    });
    Plugin::from_env()?.hook(hook).run().await
}
