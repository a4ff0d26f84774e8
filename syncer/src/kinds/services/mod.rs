//! Services. The host assigns their addresses and ports, at admission: see `crate::admission`.

mod allocation;
mod api_service;
mod ranges;

use std::sync::Arc;

use kubeveil_controller::{Json, Key, Resource};
use kubeveil_program::guards::Breach;
use serde_json::{Value, json};

pub(crate) use self::{
    allocation::{allocated_fields, lacks_allocation},
    ranges::cover,
};
use super::{Behaviour, BuiltInKind, Extra, ManagedObjects, Reviewed};
use crate::{
    Names,
    context::Context,
    engine::{Copier, SyncError, SyncedKind, Task, Treatment, body_of, is_mirror, replace_body},
    resources::{INGRESSES, SERVICES, paths},
};

pub(crate) static KIND: BuiltInKind = BuiltInKind {
    name: "services",
    is_on_by_default: true,
    manages: &[ManagedObjects::Copies(SERVICES)],
    tasks,
    behaviour: Behaviour {
        depends_on: || vec![INGRESSES],
        reads_allow: true,
        reviewed: &[Reviewed::writes("", "services", "Service")],
        events: Some(&[]),
        extras: &[Extra::Webhook],
        ..Behaviour::PLAIN
    },
};

const EXTERNAL_NAME: &str = "spec.externalName";
const LOAD_BALANCER_CLASS: &str = "spec.loadBalancerClass";
const SERVICE_TYPE: &str = "spec.type";

/// In place of an `externalName` that the host must not follow.
const NOWHERE: &str = "not-allowed.invalid";

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    vec![
        api_service::start(context),
        Copier::task(context, |_| Services::new(context)),
    ]
}

/// A copier that is called, and has no queue running. The webhook makes copies with it.
pub(crate) fn copier(context: &Arc<Context>) -> Arc<Copier<Services>> {
    let (copier, _) = Copier::start(context, |_| Services::new(context));
    copier
}

pub(crate) struct Services {
    names: Names,
    /// Pods resolve an `externalName` by the virtual Service. Only the host's ingress controller
    /// reads the copy.
    hides_external_names: bool,
}

impl Services {
    fn new(context: &Context) -> Self {
        let is_allowed = context
            .allow()
            .service_types
            .iter()
            .any(|kind| kind == "ExternalName");
        Self {
            names: context.names.clone(),
            hides_external_names: context.syncs(&INGRESSES) && !is_allowed,
        }
    }

    fn is_hidden(&self, original: &Value) -> bool {
        self.hides_external_names
            && self
                .names
                .service_domain(original.text(EXTERNAL_NAME))
                .is_none()
    }
}

impl SyncedKind for Services {
    fn resource(&self) -> Resource {
        SERVICES
    }

    fn wants(&self, original: &Value) -> bool {
        !is_api_service(&Key::of(original)) && !is_mirror(original)
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let mut copy = body_of(original);
        if original.entries(paths::SELECTOR).next().is_some() {
            let selector = json!({"matchLabels": original.at(paths::SELECTOR)});
            let mut mapped = self.names.selector(&selector, Some(original.namespace()));
            copy.set(paths::SELECTOR, mapped.remove("matchLabels"));
        }

        if let Some(name) = original.at(EXTERNAL_NAME).as_str() {
            let on_host = match self.names.service_domain(name) {
                Some(own_service) => own_service,
                None if self.hides_external_names => NOWHERE.to_owned(),
                None => name.to_owned(),
            };
            copy.set(EXTERNAL_NAME, on_host);
        }
        Ok(copy)
    }

    fn treatment(&self, original: &Value, breach: &Breach) -> Treatment {
        match breach {
            Breach::ServiceType(kind) if kind != "ExternalName" => Treatment::Refused,
            Breach::ServiceType(_) if self.is_hidden(original) => Treatment::LeftOut,
            Breach::ServiceType(_) => Treatment::Harmless,
            _ => Treatment::Refused,
        }
    }

    fn is_left_out(&self, copy: &Value) -> bool {
        copy.text(EXTERNAL_NAME) == NOWHERE
    }

    /// The host's admission may have picked a class of load balancer, which cannot change.
    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        let class = copy.remove(LOAD_BALANCER_CLASS);
        let mut body = self.translate(original)?;
        // A name from before the guards may stay.
        if self.is_hidden(original) && copy.at(EXTERNAL_NAME) == original.at(EXTERNAL_NAME) {
            body.set(EXTERNAL_NAME, original.at(EXTERNAL_NAME).clone());
        }
        replace_body(copy, body);
        if copy.text(SERVICE_TYPE) == "LoadBalancer" && !copy.has(LOAD_BALANCER_CLASS) {
            copy.set(LOAD_BALANCER_CLASS, class);
        }
        Ok(())
    }

    fn copy_back(&self, copy: &Value, original: &mut Value) {
        if copy.at(SERVICE_TYPE) == original.at(SERVICE_TYPE) {
            original["status"] = copy["status"].clone();
        }
    }

    fn must_replace(&self, original: &Value, copy: &Value) -> bool {
        let wanted = original.text(paths::CLUSTER_IP);
        let given = copy.text(paths::CLUSTER_IP);
        !wanted.is_empty() && !given.is_empty() && wanted != given
    }
}

pub(crate) fn is_api_service(key: &Key) -> bool {
    key.namespace == "default" && key.name == "kubernetes"
}
