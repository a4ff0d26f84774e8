//! The embedder's hooks for each call.

use kubeveil_translate::ApiRequest;

use crate::{Audited, Call, Permit, Response, Status};

/// Decides what becomes of each call.
pub trait Router<Caller>: Send + Sync + 'static {
    /// Applies the caller's limits, before the request's body is read. By default there are none.
    fn admit(&self, caller: &Caller, request: &ApiRequest) -> Result<Permit, Status> {
        let _ = (caller, request);
        Ok(Permit::default())
    }

    /// Whether the caller has proven nothing. Its connection then stays unauthenticated: it takes no
    /// slot of a throttle, and is closed as soon as any other such connection. By default nobody is.
    fn is_anonymous(&self, caller: &Caller) -> bool {
        let _ = caller;
        false
    }

    /// Answers the call, mostly through [`Route::forward`](crate::Route::forward).
    ///
    /// The future is dropped if the client leaves, so spawn whatever must not stop halfway.
    fn route(
        &self,
        caller: Caller,
        call: Call,
    ) -> impl Future<Output = Result<Response, Status>> + Send;

    /// Learns of an admitted request that never comes to [`route`](Self::route), because its body is
    /// too large or too slow.
    fn refused_body(&self, caller: &Caller, refusal: &Status) {
        let _ = (caller, refusal);
    }

    /// Names the caller, and the request's target on the host. It is called only for the
    /// [audit log](crate::Proxy::with_audit_log).
    fn describe(&self, caller: &Caller, request: &ApiRequest) -> Audited {
        let _ = (caller, request);
        Audited::default()
    }

    /// Whether names are mapped in this request's bodies, which then count in
    /// `kubeveil_rewritten_bytes_total`.
    fn rewrites(&self, request: &ApiRequest) -> bool {
        let _ = request;
        false
    }
}
