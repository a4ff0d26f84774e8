//! Answers the syncer's calls to the hooks.

use serde_json::Value;
use tokio::net::TcpListener;
use tonic::{Request, Response, Status, transport::Server};

use crate::{
    Error, Hook, HookType,
    protocol::{MESSAGE_LIMIT, MutateRequest, MutateResult, incoming, plugin_server},
};

pub(crate) async fn serve(listener: TcpListener, hooks: Vec<Hook>) -> Error {
    let service =
        plugin_server::PluginServer::new(Hooks(hooks)).max_decoding_message_size(MESSAGE_LIMIT);
    // tonic closes open connections on drop only if it has a shutdown signal, even one that never
    // comes.
    let ended = Server::builder()
        .serve_with_incoming_shutdown(service, incoming(listener), std::future::pending())
        .await;
    match ended {
        Ok(()) => Error::failed("serve the hooks", "the port closed"),
        Err(error) => Error::failed("serve the hooks", error),
    }
}

struct Hooks(Vec<Hook>);

#[tonic::async_trait]
impl plugin_server::Plugin for Hooks {
    async fn mutate(
        &self,
        request: Request<MutateRequest>,
    ) -> Result<Response<MutateResult>, Status> {
        let MutateRequest {
            api_version,
            kind,
            object,
            hook_type,
        } = request.into_inner();
        let hook_type = hook_type.parse::<HookType>().map_err(invalid)?;
        let before: Value = serde_json::from_str(&object).map_err(invalid)?;
        let mut after = before.clone();

        for hook in &self.0 {
            if !hook.matches(hook_type, &api_version, &kind) {
                continue;
            }
            after = hook.call(hook_type, after).await.map_err(|error| {
                tracing::warn!("the hook {hook_type} for {kind} failed: {error}");
                Status::unknown(error.to_string())
            })?;
        }

        let mutated = after != before;
        let object = if mutated {
            after.to_string()
        } else {
            String::new()
        };
        Ok(Response::new(MutateResult { object, mutated }))
    }
}

fn invalid(error: impl ToString) -> Status {
    Status::invalid_argument(error.to_string())
}
