//! Lists and watches, which the view serves once it is told the tenant's share.

use kubeveil_proxy::{Call, Response, Status};
use kubeveil_view::Share;

use super::Collection;
use crate::model::host_names::owner_of;
use crate::model::labels::OWNER_LABEL;

impl Collection {
    /// The tenant's own objects.
    pub(super) fn own_share(&self) -> Share {
        let prefix = self.prefix.clone();
        self.shown(Share::new(move |name| name.starts_with(&prefix)))
    }

    /// Those, and the built-in ones.
    pub(super) fn share(&self) -> Share {
        if self.kind.built_ins().is_none() {
            return self.own_share();
        }
        let prefix = self.prefix.clone();
        let share = Share::new(move |name| name.starts_with(&prefix) || owner_of(name).is_none());
        self.shown(share).selected_by(format!("!{OWNER_LABEL}"))
    }

    pub(super) async fn read(&self, call: &Call, share: Share) -> Result<Response, Status> {
        let mut call = call.clone();
        let selected = call.request.selected("metadata.name");
        let query = &mut call.request.query;
        let fields = query.get("fieldSelector").unwrap_or_default();
        // The name goes back into a selector, whose punctuation it must not have.
        match selected.filter(|name| !name.contains([',', '=', '\\'])) {
            Some(name) if !fields.contains(',') => query.set(
                "fieldSelector",
                format!("metadata.name={}", self.host_name(&name)),
            ),
            None if fields.is_empty() => {}
            _ => {
                return Err(Status::bad_request(
                    "the one field selector for this resource is metadata.name=NAME",
                ));
            }
        }
        self.authorized.read(&call, share).await.map_err(|status| {
            let message = self.text_to_virtual(status.message());
            status.with_message(message)
        })
    }

    fn shown(&self, share: Share) -> Share {
        let collection = self.clone();
        share
            .selected_by(format!("{OWNER_LABEL}={}", self.context.tenant.name))
            .converted_by(move |item, form| collection.show(item, form))
    }
}
