//! A function that sees, and may change, the objects that the syncer reads and writes.

use std::{fmt, panic::AssertUnwindSafe, str::FromStr, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;

use crate::{BoxError, Error, HookType};

impl FromStr for HookType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.iter().find(|known| known.to_string() == name);
        known
            .copied()
            .ok_or_else(|| Error::UnknownHookType(name.to_owned()))
    }
}

type Function =
    dyn Fn(HookType, Value) -> BoxFuture<'static, Result<Value, BoxError>> + Send + Sync;

/// A function for the objects of one kind. It runs in a plugin, or inside an embedded syncer.
#[derive(Clone)]
pub struct Hook {
    api_version: String,
    kind: String,
    types: Vec<HookType>,
    function: Arc<Function>,
}

impl Hook {
    /// Has `function` turn each object into the one that the syncer goes on with. It has ten
    /// seconds.
    ///
    /// It will meet objects that it has changed before, so a second run must add nothing. It may
    /// not change an object's name, namespace or kind. After an error or a panic, the syncer holds
    /// the object and tries again.
    pub fn new<F>(
        api_version: impl Into<String>,
        kind: impl Into<String>,
        types: impl IntoIterator<Item = HookType>,
        function: impl Fn(HookType, Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Value, BoxError>> + Send + 'static,
    {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            types: types.into_iter().collect(),
            function: Arc::new(move |hook_type, object| function(hook_type, object).boxed()),
        }
    }

    /// Whether this hook asked for such calls.
    pub fn matches(&self, hook_type: HookType, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.api_version == api_version && self.types.contains(&hook_type)
    }

    /// Runs the function, as a test of it would. A panic becomes an error.
    pub async fn call(&self, hook_type: HookType, object: Value) -> Result<Value, BoxError> {
        let call = AssertUnwindSafe(async { (self.function)(hook_type, object).await });
        call.catch_unwind()
            .await
            .unwrap_or_else(|_| Err("the hook panicked".into()))
    }

    pub(crate) fn announcement(&self) -> crate::protocol::Hook {
        crate::protocol::Hook {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            types: self.types.iter().map(ToString::to_string).collect(),
        }
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook")
            .field("api_version", &self.api_version)
            .field("kind", &self.kind)
            .field("types", &self.types)
            .finish_non_exhaustive()
    }
}
