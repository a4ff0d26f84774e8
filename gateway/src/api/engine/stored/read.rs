//! Lists and watches, which the view serves once it is told the tenant's share.

use kubeveil_proxy::{Call, Response, Status};
use kubeveil_translate::Verb;
use kubeveil_view::Share;

use super::Collection;
use crate::kinds::BuiltIns;
use crate::model::labels::OWNER_LABEL;

impl Collection {
    /// Shows the tenant's own objects, and these of the host.
    pub(super) async fn read(
        &self,
        call: &Call,
        mut built_ins: Option<BuiltIns>,
    ) -> Result<Response, Status> {
        let mut call = call.clone();
        if let Some(name) = self.select_by_host_name(&mut call)? {
            built_ins = built_ins.filter(|_| self.is_built_in(&name));
        }

        // Nothing else tells a tenant's own objects from those of the host that it is shown.
        if call.request.query.get("labelSelector") == Some(OWNER_LABEL) {
            call.request.query.remove("labelSelector");
            built_ins = None;
        }

        let mut own = format!("{OWNER_LABEL}={}", self.context.tenant.name);
        let mut others = format!("!{OWNER_LABEL}");
        let given = call
            .request
            .query
            .get("labelSelector")
            .filter(|given| !given.trim().is_empty());
        if let Some(given) = given
            && let Some(mapped) = self.kind.label_selector_to_host(given)
        {
            own = format!("{mapped},{own}");
            others = format!("{given},{others}");
            call.request.query.remove("labelSelector");
            // One watch of the host has one selector, and so follows the tenant's own objects.
            built_ins = built_ins.filter(|_| call.request.verb != Verb::Watch);
        }

        let mut share = self.share(built_ins).selected_by(own);
        if built_ins.is_some() {
            share = share.selected_by(others);
        }
        self.authorized.read(&call, share).await.map_err(|status| {
            let message = self.text_to_virtual(status.message());
            status.with_message(message)
        })
    }

    /// Maps the field selector, and returns the name that it asks for.
    fn select_by_host_name(&self, call: &mut Call) -> Result<Option<String>, Status> {
        // The name goes back into a selector, whose punctuation it must not have.
        let selected = call
            .request
            .selected("metadata.name")
            .filter(|name| !name.contains([',', '=', '\\']));
        let query = &mut call.request.query;
        let fields = query.get("fieldSelector").unwrap_or_default();
        match &selected {
            Some(name) if !fields.contains(',') => {
                query.set(
                    "fieldSelector",
                    format!("metadata.name={}", self.host_name(name)),
                );
            }
            None if fields.is_empty() => {}
            _ => {
                return Err(Status::bad_request(
                    "the one field selector for this resource is metadata.name=NAME",
                ));
            }
        }
        Ok(selected)
    }

    fn share(&self, built_ins: Option<BuiltIns>) -> Share {
        let Self { context, kind, .. } = self.clone();
        let contains = move |name: &str| {
            kind.is_owned_by(&context.tenant.name, name)
                || built_ins.is_some_and(|built_ins| (built_ins.may_include)(&context, name))
        };
        let collection = self.clone();
        Share::new(contains).converted_by(move |item, form| collection.show(item, form))
    }
}
