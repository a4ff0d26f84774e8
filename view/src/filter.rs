//! Which of the host's objects a viewer sees.

use std::borrow::Cow;

use kubeveil_proxy::Status;
use kubeveil_translate::{ApiRequest, JsonPatcher, Layout, Query, Translator};
use serde::Deserialize;

use crate::error::unreadable;
use crate::share::Share;

/// It only saves the host work: were there such an object, the filter would still hide it.
const NO_SUCH_NAME: &str = "kubeveil-none";

#[derive(Clone)]
pub(crate) enum Filter {
    /// The objects in the namespaces that this translator has virtual names for.
    InNamespaces(Translator),
    Share(Share),
}

/// An object, read no further than its own metadata. Annotations and custom fields can imitate a
/// name.
#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata<'a> {
    #[serde(borrow)]
    pub(crate) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) resource_version: Cow<'a, str>,
}

impl Filter {
    pub(crate) fn is_namespaced(&self) -> bool {
        matches!(self, Self::InNamespaces(_))
    }

    pub(crate) fn is_always_empty(&self) -> bool {
        matches!(self, Self::Share(share) if share.is_always_empty)
    }

    /// Has the host leave out what it can, and include what the filter needs.
    pub(crate) fn prepare(&self, query: &mut Query) {
        if let Self::Share(share) = self
            && let [selector] = &share.selectors[..]
        {
            add_label_selector(query, selector);
        }
        if self.is_always_empty() {
            add_name_selector(query, NO_SUCH_NAME);
        }
        if query.get("includeObject") == Some("None") {
            query.remove("includeObject");
        }
    }

    /// The name alone decides: a resumed watch replays events from namespaces that no longer exist.
    pub(crate) fn shows(&self, metadata: &Metadata<'_>) -> bool {
        match self {
            Self::InNamespaces(translator) => translator
                .names()
                .namespace_to_virtual(&metadata.namespace)
                .is_some(),
            Self::Share(share) => share.contains(&metadata.name),
        }
    }

    /// The share, if it converts its objects by itself.
    pub(crate) fn converting_share(&self) -> Option<&Share> {
        match self {
            Self::Share(share) if share.conversion.is_some() => Some(share),
            Self::Share(_) | Self::InNamespaces(_) => None,
        }
    }

    /// What maps the names in the objects that pass, unless they are converted.
    pub(crate) fn patcher(
        &self,
        translator: &Translator,
        request: &ApiRequest,
        layout: Layout,
    ) -> Option<JsonPatcher> {
        self.converting_share()
            .is_none()
            .then(|| translator.json_to_virtual(request, layout))
    }
}

/// The terms of a selector must all hold, so this can only narrow the client's own.
pub(crate) fn add_label_selector(query: &mut Query, selector: &str) {
    let both = match query
        .get("labelSelector")
        .filter(|own| !own.trim().is_empty())
    {
        Some(own) => format!("{own},{selector}"),
        None => selector.to_owned(),
    };
    query.set("labelSelector", both);
}

/// Narrows the client's field selector to one object.
pub(crate) fn add_name_selector(query: &mut Query, name: &str) {
    let both = match query
        .get("fieldSelector")
        .filter(|own| !own.trim().is_empty())
    {
        Some(own) => format!("{own},metadata.name={name}"),
        None => format!("metadata.name={name}"),
    };
    query.set("fieldSelector", both);
}

impl<'a> Metadata<'a> {
    pub(crate) fn of(object: &'a [u8]) -> Result<Self, Status> {
        Ok(serde_json::from_slice::<Object<'_>>(object)
            .map_err(unreadable)?
            .metadata)
    }

    pub(crate) fn of_row(row: &'a [u8]) -> Result<Self, Status> {
        #[derive(Deserialize)]
        struct Row<'a> {
            #[serde(borrow)]
            object: Object<'a>,
        }
        Ok(serde_json::from_slice::<Row<'_>>(row)
            .map_err(unreadable)?
            .object
            .metadata)
    }
}
