//! Which fields of Kubernetes' own kinds hold which type of name. See [`super::path`] for the
//! notation.
//!
//! A field is left out only for a reason that the end-to-end test of the server's OpenAPI states.

use super::matcher::Action::{self, LastApplied, Name, Whole};
use crate::ClassKind;
use crate::mapper::NameType::{
    ApiGroup, ApiVersion, Class, Domains, Group, Namespace, OwnNamespace, Text, User,
};
use crate::mapper::Record::{
    EventSubject, NamespaceSelector, OwnerReference, PolicyRule, RelatedObject, ResourceAttributes,
    ResourceList, RoleRef, Subject,
};

type Fields = &'static [(&'static str, Action)];

/// `RESOURCE[.GROUP][/SUBRESOURCE]`, a path to a structure, and the fields within it.
type Row = (&'static str, &'static str, Fields);

/// The path of an object's own namespace.
pub(super) const OWN_NAMESPACE: &str = "metadata=1.namespace=3";

pub(crate) const EVERY_OBJECT: Fields = &[
    (OWN_NAMESPACE, Name(OwnNamespace)),
    ("metadata=1.ownerReferences=13[]", Whole(OwnerReference)),
    (
        r#"metadata=1.annotations=12["kubectl.kubernetes.io/last-applied-configuration"]"#,
        LastApplied,
    ),
];

/// An object of a group that the name map renames. Its other fields are its controller's to read,
/// in virtual names.
pub(super) const REGROUPED: Fields = &[
    ("apiVersion", Name(ApiVersion)),
    (
        "metadata=1.managedFields=17[].apiVersion=3",
        Name(ApiVersion),
    ),
];

/// The answer to its deletion is that object, or a `Status` that says which one is gone.
pub(super) const REGROUPED_DELETED: Fields = &[("details.group", Name(Text))];

pub(super) const STATUS: Fields = &[
    ("message=3", Name(Text)),
    ("details=5.group=2", Name(ApiGroup)),
    ("details=5.causes=4[].message=2", Name(Text)),
];

/// Where the object's own name is mapped, as a Namespace's is.
pub(super) const RENAMED_STATUS: Fields = &[("details=5.name=1", Name(Text))];

/// Resources whose Table cells show names.
pub(super) const NAMES_IN_CELLS: &[&str] = &[
    "namespaces",
    "events",
    "events.events.k8s.io",
    "resourcequotas",
    INGRESSES,
];

const INGRESSES: &str = "ingresses.networking.k8s.io";

pub(super) const ROLES: &str = "roles.rbac.authorization.k8s.io";
/// A RoleBinding's cells list subjects, which are mapped one by one.
pub(super) const ROLE_BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";

/// Subresources that take and return their parent's kind.
pub(super) const SAME_KIND_SUBRESOURCES: &[&str] =
    &["status", "finalize", "ephemeralcontainers", "resize"];

const AFFINITY_TERM: Fields = &[
    ("namespaces=2[]", Name(Namespace)),
    ("namespaceSelector=4", Whole(NamespaceSelector)),
];
const CLAIM_SPEC: Fields = &[
    ("dataSource=7.apiGroup=1", Name(ApiGroup)),
    ("dataSourceRef=8.apiGroup=1", Name(ApiGroup)),
    ("dataSourceRef=8.namespace=4", Name(Namespace)),
];

const PRIORITY_CLASS: Fields = &[("priorityClassName=24", Name(Class(ClassKind::Priority)))];

/// Paths within a pod's spec, and the fields at each of them.
const POD_SPEC: &[(&str, Fields)] = &[
    (
        "affinity=18.podAffinity=2.requiredDuringSchedulingIgnoredDuringExecution=1[]",
        AFFINITY_TERM,
    ),
    (
        "affinity=18.podAntiAffinity=3.requiredDuringSchedulingIgnoredDuringExecution=1[]",
        AFFINITY_TERM,
    ),
    (
        "affinity=18.podAffinity=2.preferredDuringSchedulingIgnoredDuringExecution=2[]\
         .podAffinityTerm=2",
        AFFINITY_TERM,
    ),
    (
        "affinity=18.podAntiAffinity=3.preferredDuringSchedulingIgnoredDuringExecution=2[]\
         .podAffinityTerm=2",
        AFFINITY_TERM,
    ),
    (
        "volumes=1[].ephemeral=2/29.volumeClaimTemplate=1.spec=2",
        CLAIM_SPEC,
    ),
];

/// Each resource that holds a pod's spec, and the path to that spec.
const POD_SPEC_LOCATIONS: &[(&str, &str)] = &[
    ("pods", "spec=2"),
    ("podtemplates", "template=2.spec=2"),
    ("replicationcontrollers", "spec=2.template=3.spec=2"),
    ("deployments.apps", "spec=2.template=3.spec=2"),
    ("replicasets.apps", "spec=2.template=3.spec=2"),
    ("statefulsets.apps", "spec=2.template=3.spec=2"),
    ("daemonsets.apps", "spec=2.template=2.spec=2"),
    ("jobs.batch", "spec=2.template=6.spec=2"),
    (
        "cronjobs.batch",
        "spec=2.jobTemplate=5.spec=2.template=6.spec=2",
    ),
    // `rollout undo` sends this copy back as a patch.
    (
        "controllerrevisions.apps",
        "data=2{json}.spec.template.spec",
    ),
    // A revision inherits its owner's last-applied annotation, which has the owner's layout.
    ("controllerrevisions.apps", "spec.template.spec"),
];

const REFERENCE: Fields = &[("namespace=2", Name(Namespace))];
const PEER: Fields = &[("namespaceSelector=2", Whole(NamespaceSelector))];
const MESSAGE_5: Fields = &[("message=5", Name(Text))];
const MESSAGE_6: Fields = &[("message=6", Name(Text))];
const CONTAINER_STATUS: Fields = &[("state=2.waiting=1.message=2", Name(Text))];
const ACCESS_REVIEW: Fields = &[
    ("spec=2.resourceAttributes=1", Whole(ResourceAttributes)),
    ("status=3.reason=2", Name(Text)),
    ("status=3.evaluationError=3", Name(Text)),
];
const USER_INFO: Fields = &[("username=1", Name(User)), ("groups=3[]", Name(Group))];

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("namespaces", "metadata=1", &[
        ("name=1", Name(OwnNamespace)),
        ("generateName=2", Name(Namespace)),
        (r#"labels=11["kubernetes.io/metadata.name"]"#, Name(Namespace)),
    ]),

    ("rolebindings.rbac.authorization.k8s.io", "", &[
        ("subjects=2[]", Whole(Subject)),
        ("roleRef=3", Whole(RoleRef)),
    ]),
    (ROLES, "", &[("rules=2[]", Whole(PolicyRule))]),

    ("networkpolicies.networking.k8s.io", "spec=2.ingress=2[].from=2[]", PEER),
    ("networkpolicies.networking.k8s.io", "spec=2.egress=3[].to=2[]", PEER),

    (INGRESSES, "spec=2", &[
        ("ingressClassName=4", Name(Class(ClassKind::Ingress))),
        ("rules=3[].host=1", Name(Domains)),
        ("tls=2[].hosts=1[]", Name(Domains)),
    ]),
    (INGRESSES, "metadata=1", &[
        (r#"annotations=12["kubernetes.io/ingress.class"]"#, Name(Class(ClassKind::Ingress))),
        (r#"annotations=12["external-dns.alpha.kubernetes.io/hostname"]"#, Name(Domains)),
        (r#"annotations=12["external-dns.alpha.kubernetes.io/internal-hostname"]"#, Name(Domains)),
    ]),
    ("persistentvolumeclaims", "spec=2", CLAIM_SPEC),
    ("statefulsets.apps", "spec=2.volumeClaimTemplates=4[].spec=2", CLAIM_SPEC),

    ("events", "", &[
        ("involvedObject=2", Whole(EventSubject)),
        ("related=13", Whole(RelatedObject)),
        ("message=4", Name(Text)),
    ]),
    ("events.events.k8s.io", "", &[
        ("regarding=8", Whole(EventSubject)),
        ("related=9", Whole(RelatedObject)),
        ("note=10", Name(Text)),
    ]),
    ("horizontalpodautoscalers.autoscaling", "spec=2.scaleTargetRef=1", &[
        ("apiVersion=3", Name(ApiVersion)),
    ]),
    ("resourcequotas", "", &[
        ("spec=2.hard=1", Whole(ResourceList)),
        ("status=3.hard=1", Whole(ResourceList)),
        ("status=3.used=2", Whole(ResourceList)),
    ]),
    ("resourcequotas", "metadata=1.managedFields=17[].fieldsV1=7{json}", &[
        ("f:spec.f:hard", Whole(ResourceList)),
        ("f:status.f:hard", Whole(ResourceList)),
        ("f:status.f:used", Whole(ResourceList)),
    ]),
    ("endpoints", "subsets=2[].addresses=1[].targetRef=2", REFERENCE),
    ("endpoints", "subsets=2[].notReadyAddresses=2[].targetRef=2", REFERENCE),
    ("endpointslices.discovery.k8s.io", "endpoints=2[].targetRef=4", REFERENCE),
    ("cronjobs.batch", "status=3.active=1[]", REFERENCE),
    ("bindings", "target=2", REFERENCE),
    ("pods/binding", "target=2", REFERENCE),

    ("selfsubjectaccessreviews.authorization.k8s.io", "", ACCESS_REVIEW),
    ("localsubjectaccessreviews.authorization.k8s.io", "", ACCESS_REVIEW),
    ("localsubjectaccessreviews.authorization.k8s.io", "spec=2", &[
        ("user=3", Name(User)),
        ("groups=4[]", Name(Group)),
    ]),
    ("selfsubjectrulesreviews.authorization.k8s.io", "", &[
        ("spec=2.namespace=1", Name(Namespace)),
        ("status=3.resourceRules=1[]", Whole(PolicyRule)),
        ("status=3.evaluationError=4", Name(Text)),
    ]),
    ("selfsubjectreviews.authentication.k8s.io", "status=2.userInfo=1", USER_INFO),

    // Controllers and the kubelet quote namespaces when they say why something failed.
    ("pods", "status=3", &[("message=3", Name(Text)), ("conditions=2[].message=6", Name(Text))]),
    ("pods", "status=3.containerStatuses=8[]", CONTAINER_STATUS),
    ("pods", "status=3.initContainerStatuses=10[]", CONTAINER_STATUS),
    ("pods", "status=3.ephemeralContainerStatuses=13[]", CONTAINER_STATUS),
    ("namespaces", "status=3.conditions=2[]", MESSAGE_6),
    ("persistentvolumeclaims", "status=3.conditions=4[]", MESSAGE_6),
    ("replicationcontrollers", "status=3.conditions=6[]", MESSAGE_5),
    ("deployments.apps", "status=3.conditions=6[]", MESSAGE_5),
    ("replicasets.apps", "status=3.conditions=6[]", MESSAGE_5),
    ("statefulsets.apps", "status=3.conditions=10[]", MESSAGE_5),
    ("daemonsets.apps", "status=3.conditions=10[]", MESSAGE_5),
    ("jobs.batch", "status=3.conditions=1[]", MESSAGE_6),
    ("horizontalpodautoscalers.autoscaling", "status=3.conditions=6[]", MESSAGE_5),
];

/// The table, flattened to a resource, a whole path and an action.
pub(crate) fn built_in_rows() -> Vec<(String, String, Action)> {
    let mut rows = Vec::new();
    let mut add = |resource: &str, base: &str, fields: Fields| {
        let dot = if base.is_empty() { "" } else { "." };
        for (path, action) in fields {
            rows.push((resource.to_owned(), format!("{base}{dot}{path}"), *action));
        }
    };

    for (resource, spec) in POD_SPEC_LOCATIONS {
        add(resource, spec, PRIORITY_CLASS);
        for (within, fields) in POD_SPEC {
            add(resource, &format!("{spec}.{within}"), fields);
        }
    }

    for (resource, base, fields) in ROWS {
        add(resource, base, fields);
    }
    rows
}
