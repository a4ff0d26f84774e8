//! A plugin that has registered: its hooks, and the connection to them.

use kubeveil_controller::Resource;
use kubeveil_plugin::{
    HookType,
    protocol::{self, MESSAGE_LIMIT, MutateRequest, Registration, plugin_client::PluginClient},
};
use serde_json::Value;
use tonic::{Status, transport::Channel};

use crate::BoxError;

/// Why a call to a plugin's hook gave no object.
#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("no connection to {address}: {}", protocol::explain(.source))]
    Unreachable { address: String, source: Status },
    #[error("{}", protocol::explain(.0))]
    Refused(#[source] Status),
    #[error("its answer is not JSON: {0}")]
    NotJson(#[source] serde_json::Error),
}

pub(super) struct Remote {
    pub(super) name: String,
    address: String,
    hooks: Vec<AnnouncedHook>,
    /// A plugin without hooks needs no address.
    client: Option<PluginClient<Channel>>,
}

struct AnnouncedHook {
    api_version: String,
    kind: String,
    types: Vec<HookType>,
}

impl Remote {
    /// Checks all of a registration but its name. An error says what was said, and what was
    /// expected.
    pub(super) fn new(registration: Registration) -> Result<Self, String> {
        let Registration {
            version,
            name,
            address,
            hooks,
        } = registration;
        if version != protocol::VERSION {
            return Err(format!(
                "it speaks version {version:?}, but the syncer speaks {:?}",
                protocol::VERSION
            ));
        }

        let hooks = hooks
            .into_iter()
            .map(AnnouncedHook::new)
            .collect::<Result<Vec<_>, _>>()?;
        let client = if hooks.is_empty() {
            None
        } else {
            Some(connect(&address)?)
        };

        Ok(Self {
            name,
            address,
            hooks,
            client,
        })
    }

    pub(super) fn has_hook(&self, hook_type: HookType, resource: &Resource) -> bool {
        self.hooks.iter().any(|hook| {
            hook.kind == resource.kind
                && hook.api_version == resource.api_version
                && hook.types.contains(&hook_type)
        })
    }

    pub(super) fn describe_hooks(&self) -> String {
        let each = self
            .hooks
            .iter()
            .map(|hook| format!("{} {} {:?}", hook.api_version, hook.kind, hook.types));
        each.reduce(|all, next| format!("{all}, {next}"))
            .unwrap_or_else(|| "none".into())
    }

    /// The changed object, or `None` if the plugin left it as it was.
    pub(super) async fn mutate(
        &self,
        hook_type: HookType,
        resource: &Resource,
        object: &Value,
    ) -> Result<Option<Value>, BoxError> {
        let Some(mut client) = self.client.clone() else {
            return Ok(None);
        };
        let request = MutateRequest {
            api_version: resource.api_version.to_string(),
            kind: resource.kind.to_string(),
            object: object.to_string(),
            hook_type: hook_type.to_string(),
        };

        let reply = client
            .mutate(request)
            .await
            .map_err(|status| self.call_error(status))?;
        let reply = reply.into_inner();
        if !reply.mutated {
            return Ok(None);
        }
        let changed = serde_json::from_str(&reply.object).map_err(CallError::NotJson)?;
        Ok(Some(changed))
    }

    /// A status has a source only if our own transport made it, and not the plugin.
    fn call_error(&self, status: Status) -> CallError {
        if std::error::Error::source(&status).is_some() {
            CallError::Unreachable {
                address: self.address.clone(),
                source: status,
            }
        } else {
            CallError::Refused(status)
        }
    }
}

impl AnnouncedHook {
    fn new(hook: protocol::Hook) -> Result<Self, String> {
        let protocol::Hook {
            api_version,
            kind,
            types,
        } = hook;

        // `pods` for `Pod` is the likely slip, and such a hook would never run.
        if api_version.is_empty()
            || !kind.starts_with(|c: char| c.is_ascii_uppercase())
            || types.is_empty()
        {
            return Err(format!(
                "it hooks {api_version:?} {kind:?} {types:?}, but a hook is like \"v1\" \"Pod\" \
                 [\"CreatePhysical\"]"
            ));
        }

        let types = types
            .iter()
            .map(|name| name.parse::<HookType>())
            .collect::<Result<_, _>>();
        Ok(Self {
            api_version,
            kind,
            types: types.map_err(|error| error.to_string())?,
        })
    }
}

/// Objects go to this address in the clear, Secrets among them.
fn connect(address: &str) -> Result<PluginClient<Channel>, String> {
    let socket = protocol::loopback(address)
        .filter(|socket| socket.port() != 0)
        .ok_or_else(|| {
            format!(
                "its address is {address:?}, but must be on loopback, such as \"localhost:14000\""
            )
        })?;
    let channel =
        protocol::channel(socket).map_err(|error| format!("its address {address:?}: {error}"))?;
    Ok(PluginClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT))
}
