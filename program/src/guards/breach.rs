//! What the guards refuse, in the words that the tenant reads.

/// One thing in an object that its tenant may not use. The text says what would allow it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant is")]
pub enum Breach {
    #[error(
        "spec.nodeName bypasses the scheduler; use a nodeSelector, or ask for the exemption \
         NodeName"
    )]
    NodeName,
    #[error("a toleration of every taint needs * in allow.tolerations")]
    EveryTaint,
    #[error("the taint {0} is not in allow.tolerations")]
    Taint(String),
    #[error("the volume type {0} is not in allow.volumeTypes; use a claim")]
    VolumeType(String),
    #[error("the driver {0} of an inline volume is not in allow.csiDrivers")]
    CsiDriver(String),
    #[error(
        "a probe or a lifecycle hook cannot name the host {0}; leave the field out, and it goes \
         to the pod"
    )]
    ProbeHost(String),
    #[error(
        "the volume {0} could be another tenant's; use a storage class, or ask for the exemption \
         VolumeSelection"
    )]
    VolumeName(String),
    #[error(
        "with a selector or an empty class, a claim can bind only volumes that are offered to it; \
         name a class, or ask for the exemption VolumeSelection"
    )]
    AnyVolume,
    #[error("the type {0} is not in allow.serviceTypes")]
    ServiceType(String),
    #[error(
        "the external IP {0} can intercept the traffic of others, and needs the exemption \
         ExternalIPs"
    )]
    ExternalIp(String),
    #[error(
        "without a selector, the Service would keep addresses that pass to other pods; \
         give it one, or ask for the exemption CustomEndpoints"
    )]
    LostSelector,
    #[error(
        "the address {0} is not that of a pod of the tenant's, and needs the exemption \
         CustomEndpoints"
    )]
    Address(String),
    #[error("the host {0} is not in allow.ingressHosts")]
    IngressHost(String),
    #[error("a defaultBackend, or a rule with no host, needs * in allow.ingressHosts")]
    EveryHost,
    #[error("the annotation {key} is not in allow.ingressSnippets")]
    Snippet { key: String, text: String },
}
