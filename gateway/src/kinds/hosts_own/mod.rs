//! The kinds that belong to the host alone. They list as empty, since many programs list and watch
//! them, and stop at a refusal.

use super::contract::{Kind, Serving};

/// To list these, the host would probe its own components, so it is not asked.
pub(crate) const COMPONENT_STATUSES: &str = "componentstatuses";

const ADMISSION: &str = "admissionregistration.k8s.io";
const AGGREGATION: &str = "apiregistration.k8s.io";
const CERTIFICATES: &str = "certificates.k8s.io";
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io";

/// Some are served only behind a feature gate.
pub(super) const KINDS: &[Kind] = &[
    empty("", COMPONENT_STATUSES),
    empty(ADMISSION, "mutatingadmissionpolicies"),
    empty(ADMISSION, "mutatingadmissionpolicybindings"),
    empty(ADMISSION, "validatingadmissionpolicies"),
    empty(ADMISSION, "validatingadmissionpolicybindings"),
    empty(AGGREGATION, "apiservices"),
    empty(CERTIFICATES, "certificatesigningrequests"),
    empty(CERTIFICATES, "clustertrustbundles"),
    empty(FLOW_CONTROL, "flowschemas"),
    empty(FLOW_CONTROL, "prioritylevelconfigurations"),
    empty("internal.apiserver.k8s.io", "storageversions"),
    empty("networking.k8s.io", "ipaddresses"),
    empty("networking.k8s.io", "servicecidrs"),
    empty("resource.k8s.io", "devicetaintrules"),
    empty("resource.k8s.io", "resourceslices"),
    empty("storage.k8s.io", "volumeattachments"),
    empty("storagemigration.k8s.io", "storageversionmigrations"),
];

const fn empty(group: &'static str, plural: &'static str) -> Kind {
    Kind::new(group, plural, Serving::READ_NONE)
}

/// For the kinds that charts bring, what is in the way and what to do instead.
pub(crate) fn why_not_writable(group: &str, plural: &str) -> Option<&'static str> {
    match group {
        AGGREGATION => Some(
            "tenants of this gateway cannot have aggregated APIs, since the host would serve them to \
             everyone; use a CRD, or a virtual cluster made by kubeveil-syncer",
        ),
        ADMISSION if plural.contains("admissionpolic") => Some(
            "tenants of this gateway cannot have admission policies, since the host would run them \
             on everyone's requests; use a webhook, or a virtual cluster made by kubeveil-syncer",
        ),
        _ => None,
    }
}
