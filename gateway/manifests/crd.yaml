apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.kubeveil.dev
spec:
  group: kubeveil.dev
  scope: Cluster
  names: {kind: Tenant, plural: tenants, singular: tenant}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Namespaces, type: integer, jsonPath: .status.namespaces}
    - {name: Sleep, type: string, jsonPath: .status.sleep.phase, priority: 1}
    - {name: Last use, type: date, jsonPath: .status.lastUsed, priority: 1}
    - {name: Expires, type: string, jsonPath: .spec.expiresAt}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A team's own view of this cluster. It owns the namespaces that are named TENANT--*, and those that it has adopted.
        type: object
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]+(-[a-z0-9]+)*$') && self.metadata.name.size() <= 30
          message: a tenant's name has at most 30 lower-case letters, digits and single inner hyphens
        properties:
          spec:
            description: What the tenant may do. Every field is optional.
            type: object
            default: {}
            x-kubernetes-validations:
            - rule: '!(has(self.protected) && self.protected && has(self.expiresAt))'
              message: a protected tenant cannot expire; remove expiresAt
            - rule: '!has(self.template) || (has(oldSelf.template) && self.template == oldSelf.template) || (has(self.followTemplate) && self.followTemplate)'
              message: a template applies only to a new tenant, or to one with followTemplate
            properties:
              access:
                description: Roles that hold in all of the tenant's namespaces, present and future.
                type: array
                maxItems: 64
                items:
                  type: object
                  required: [role]
                  properties:
                    role:
                      description: '`admin` for the tenant''s admin role, or the name of a ClusterRole of the host.'
                      type: string
                      maxLength: 200
                      pattern: '^[A-Za-z0-9][-A-Za-z0-9_.:]*$'
                    users: &names
                      description: Names as the tenant sees them.
                      type: array
                      items: {type: string, minLength: 1}
                    groups: *names
                    serviceAccounts:
                      description: Service accounts of the tenant, with the namespace as the tenant sees it.
                      type: array
                      items:
                        type: object
                        required: [namespace, name]
                        properties:
                          namespace: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                          name: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'}
              namespaceLimit:
                description: How many namespaces it may have, the two that it starts with included. The default is 200.
                type: integer
                format: int32
                minimum: 2
              podSecurity:
                description: The Pod Security level. The default is baseline. With privileged, the tenant can take over nodes.
                type: string
                enum: [privileged, baseline, restricted]
              namespaceQuota:
                description: The hard limits of a ResourceQuota in each namespace.
                type: object
                maxProperties: 128
                x-kubernetes-validations:
                - rule: >-
                    self.all(key,
                    key.matches('^((requests[.]|limits[.])?(cpu|memory|ephemeral-storage)|requests[.]storage|(requests[.])?hugepages-[0-9]+[A-Za-z]*)$')
                    || key.matches('^(configmaps|persistentvolumeclaims|pods|replicationcontrollers|resourcequotas|secrets|services([.]loadbalancers|[.]nodeports)?)$')
                    || key.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  message: each key must be one that a ResourceQuota knows, such as pods, limits.memory or count/jobs.batch
                - rule: >-
                    self.all(key,
                    !key.matches('^(count/)?(limitranges|networkpolicies[.]networking[.]k8s[.]io|resourcequotas|rolebindings[.]rbac[.]authorization[.]k8s[.]io)$'))
                  message: a quota on the number of quotas, LimitRanges, NetworkPolicies or RoleBindings could keep the gateway's guards out
                additionalProperties: &quantity
                  x-kubernetes-int-or-string: true
                  pattern: '^[0-9]+(\.[0-9]+)?([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
              quota:
                description: Hard limits on the sum over all its namespaces, by the names that a ResourceQuota uses.
                type: object
                maxProperties: 32
                x-kubernetes-validations:
                - rule: >-
                    self.all(key,
                    key.matches('^((requests[.]|limits[.])?(cpu|memory|ephemeral-storage)|requests[.]storage|(requests[.])?hugepages-[0-9]+[A-Za-z]*)$')
                    || key.matches('^((count/)?(persistentvolumeclaims|pods|services)|services[.](loadbalancers|nodeports))$')
                    || key.matches('^(requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+|[-a-z0-9.]+[.]storageclass[.]storage[.]k8s[.]io/(persistentvolumeclaims|requests[.]storage))$'))
                  message: this quota counts pods, Services and claims, with keys such as pods or limits.memory; put others in namespaceQuota
                additionalProperties: *quantity
              restrict:
                description: All that this tenant may use, of what tenants in general may. An absent list, or `*`, allows all.
                type: object
                properties:
                  registries:
                    description: Where its images come from, such as `ghcr.io/acme` or `docker.io/library`.
                    type: array
                    minItems: 1
                    maxItems: 64
                    items: {type: string, maxLength: 255, pattern: '^(\*|([a-z0-9][-a-z0-9]*([.][-a-z0-9.]+(:[0-9]+)?|:[0-9]+)|localhost)(/[a-z0-9][-a-z0-9._]*)*)$'}
                  storageClasses:
                    description: The StorageClasses of its claims.
                    type: array
                    maxItems: 64
                    items: {type: string, maxLength: 253, pattern: '^(\*|[a-z0-9][-a-z0-9.]*)$'}
                  ingressClasses:
                    description: The host's IngressClasses that its Ingresses may have. `<none>` allows an Ingress with no class.
                    type: array
                    maxItems: 64
                    items: &class {type: string, maxLength: 253, pattern: '^(\*|<none>|[a-z0-9][-a-z0-9.]*)$'}
                  runtimeClasses:
                    description: The RuntimeClasses of its pods. `<none>` allows a pod with no class.
                    type: array
                    minItems: 1
                    maxItems: 64
                    items: *class
              placement:
                description: Where all of its new pods run.
                type: object
                properties:
                  nodeSelector:
                    description: Added to each pod's node selector. A pod cannot ask for other values.
                    type: object
                    maxProperties: 16
                    x-kubernetes-validations:
                    - rule: self.all(key, key.matches('^([a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*$'))
                      message: each key must be a label's
                    additionalProperties: &labelValue {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'}
                  tolerations:
                    description: Added to each pod's tolerations.
                    type: array
                    maxItems: 16
                    items:
                      type: object
                      required: [key]
                      x-kubernetes-validations:
                      - rule: "!has(self.operator) || self.operator == 'Equal' || !has(self.value)"
                        message: the operator Exists takes no value
                      properties:
                        key: {type: string, maxLength: 317, pattern: '^[A-Za-z0-9][-A-Za-z0-9_./]*$'}
                        operator: {type: string, enum: [Equal, Exists]}
                        value: *labelValue
                        effect: {type: string, enum: [NoExecute, NoSchedule, PreferNoSchedule]}
                  runtimeClass:
                    description: The RuntimeClass of the pods that name none.
                    type: string
                    maxLength: 253
                    pattern: '^[a-z0-9][-a-z0-9.]*$'
              copies:
                description: The host's Secrets and ConfigMaps that each namespace has a copy of. Each needs the label kubeveil.dev/copyable=true.
                type: array
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [kind, name]
                items:
                  type: object
                  required: [kind, namespace, name]
                  x-kubernetes-validations:
                  - rule: "self.kind == 'Secret' || !has(self.pullSecret) || !self.pullSecret"
                    message: only a Secret can be a pull secret
                  properties:
                    kind: {type: string, enum: [ConfigMap, Secret]}
                    namespace: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                    name: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'}
                    pullSecret:
                      description: Whether each new pod gets it among its imagePullSecrets.
                      type: boolean
              podView:
                description: False leaves its new pods with the host's names, DNS and API server. The default is true.
                type: boolean
              template:
                description: The template in the gateway's configuration that fills in, once, the fields that are not set.
                type: string
                minLength: 1
                maxLength: 253
              followTemplate:
                description: Whether later changes of the template reach it too, in the values that it has not set itself.
                type: boolean
              inherited:
                description: The gateway's record of the values that came from the template that it follows.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              owner:
                description: The user of the host who may extend and delete it, and get its kubeconfigs, without the verb `manage`.
                type: string
                minLength: 1
              expiresAt:
                description: When it is deleted, with all that it has.
                type: string
                format: date-time
                pattern: '^[2-8][0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[-+][01][0-9]:[0-5][0-9])$'
              suspended:
                description: Whether its credentials are refused. Its data stays, and its pods go on running.
                type: boolean
              namespaceLabels:
                description: Labels that all its namespaces have, and that it cannot change.
                type: object
                maxProperties: 32
                x-kubernetes-validations:
                - rule: >-
                    self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    && size(key) <= 253)
                  message: each key must be a label's, such as team or example.com/cost-centre
                - rule: >-
                    self.all(key, !key.matches('^(.*[.])?(kubeveil[.]dev|pod-security[.]kubernetes[.]io)/') && key != 'kubernetes.io/metadata.name')
                  message: the labels of kubeveil.dev and of Pod Security, and a namespace's name, follow from other settings
                additionalProperties: {type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'}
              sleep:
                description: When its pods go by themselves. A person's next request brings them back.
                type: object
                properties:
                  afterIdle:
                    description: After this long with no request from a person, such as 90m, 8h or 3d.
                    type: string
                    pattern: &duration '^([1-9][0-9]{0,3}[dhms]){1,4}$'
                  schedule:
                    description: The hours in which it sleeps. If `until` is not later than `from`, they end on the next day.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required: [from, until]
                      properties:
                        days:
                          description: The days on which these hours start. The default is all.
                          type: array
                          items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                        from: &clock {type: string, pattern: '^([01][0-9]|2[0-3]):[0-5][0-9]$'}
                        until: *clock
                  timeZone:
                    description: The schedule's zone, such as Europe/Paris. The default is UTC.
                    type: string
                    maxLength: 64
                  grace:
                    description: How long a person's request keeps it awake in the schedule's hours. The default is 10m.
                    type: string
                    pattern: *duration
                  ignoredUsers:
                    description: Users who are programs. Their requests neither wake it nor count as use.
                    type: array
                    maxItems: 32
                    items: {type: string, minLength: 1}
              protected:
                description: Whether the host refuses to delete it.
                type: boolean
              containerDefaults:
                description: The resources of containers that name none, as a LimitRange in each namespace.
                type: object
                properties:
                  requests: {type: object, additionalProperties: *quantity}
                  limits: {type: object, additionalProperties: *quantity}
              objectLimit:
                description: How many objects it may have in all its namespaces. Unset, it is 50000.
                type: integer
                format: int32
                minimum: 100
              crdLimit:
                description: How many CRDs of its own it may have. The default is 100, of 10 MiB together.
                type: object
                properties:
                  count: {type: integer, format: int32, minimum: 0}
                  mebibytes: {type: integer, format: int32, minimum: 0}
              allow:
                description: What this tenant may use, though tenants in general may not.
                type: object
                properties:
                  ingressHosts:
                    description: Ingress host names. `*.example.com` allows every name below it, and `*` allows all.
                    type: array
                    items: {type: string, pattern: '^(\*|(\*\.)?[a-z0-9]([-a-z0-9.]*[a-z0-9])?)$'}
                  serviceTypes:
                    description: Service types besides ClusterIP.
                    type: array
                    items: {type: string, enum: [ClusterIP, NodePort, LoadBalancer, ExternalName]}
                  priorityClasses:
                    description: The PriorityClasses that pods may name.
                    type: array
                    items: {type: string, pattern: '^[a-z0-9][-a-z0-9.]*$'}
                  maxPriority:
                    description: The highest priority that the tenant's own PriorityClasses give. Unset, it is 0.
                    type: integer
                    format: int32
                    minimum: 0
                    maximum: 1000000000
                  tolerations:
                    description: The taint keys that pods may tolerate. `*` allows all.
                    type: array
                    items: {type: string, pattern: '^(\*|[A-Za-z0-9][-A-Za-z0-9_./]*)$'}
                  namespaceLabels:
                    description: Reserved label and annotation keys that it may set on its namespaces.
                    type: array
                    items: {type: string, pattern: '^[A-Za-z0-9][-A-Za-z0-9_./]*$'}
                  volumeTypes:
                    description: Volume types that pods may use besides those of the Pod Security level restricted.
                    type: array
                    items:
                      type: string
                      enum: [awsElasticBlockStore, azureDisk, azureFile, cephfs, cinder, fc, flexVolume, flocker,
                        gcePersistentDisk, gitRepo, glusterfs, iscsi, nfs, photonPersistentDisk, portworxVolume,
                        quobyte, rbd, scaleIO, storageos, vsphereVolume]
                  csiDrivers:
                    description: The CSI drivers of inline volumes. `*` allows all.
                    type: array
                    items: {type: string, pattern: '^(\*|[A-Za-z0-9][-A-Za-z0-9_.]*)$'}
                  ingressSnippets:
                    description: The keys of snippet annotations that Ingresses and Services may have. `*` allows all.
                    type: array
                    items: {type: string, pattern: '^(\*|[A-Za-z0-9][-A-Za-z0-9_./]*)$'}
                  egressCIDRs:
                    description: Private addresses that are as open to its pods as public ones.
                    type: array
                    maxItems: 64
                    items: {type: string, format: cidr, pattern: '^[0-9a-fA-F.:]+/[0-9]+$'}
                  webhookHosts:
                    description: The hosts that a webhook's url may name. `*.example.com` allows every name below it, and `*` allows all.
                    type: array
                    items: {type: string, pattern: '^(\*|(\*\.)?[a-z0-9:]([-a-z0-9.:]*[a-z0-9])?)$'}
                  allNodes:
                    description: Whether it sees all nodes and their metrics, and not only the nodes that have its pods.
                    type: boolean
                  exemptions:
                    description: Host policies that do not apply to it. Each one weakens the isolation of others.
                    type: array
                    items: {type: string, enum: [AnyEgress, CustomEndpoints, ExternalIPs, NodeName, VolumeSelection]}
          status:
            description: What the gateway observed, and whose credentials are revoked.
            type: object
            properties:
              admittedUid:
                description: The Tenant's own UID, once its prefix was found free. Until then it owns no namespace.
                type: string
              namespaces: {type: integer, format: int32, minimum: 0}
              full:
                description: Set while it has more objects than spec.objectLimit allows.
                type: boolean
              adopted:
                description: The namespaces that keep their names on the host. `kubeveil tenant adopt` and `release` change this.
                type: object
                additionalProperties:
                  type: object
                  required: [uid, phase]
                  properties:
                    uid: {type: string}
                    phase: {type: string, enum: [Requested, Refused, Joining, Adopted, Leaving]}
                    message: {type: string}
              longNames:
                description: The names that do not fit behind the prefix, and when each was last given to a namespace.
                type: object
                additionalProperties: {type: string, format: date-time}
              renaming:
                description: Set from a change of the adopted namespaces until namesVersion has been raised past it.
                type: boolean
              namesVersion:
                description: A watch across namespaces that resumes from before this resourceVersion gets 410.
                type: string
              takenGroups:
                description: The shared API groups in which it has made CRDs, and which are its own from then on.
                type: array
                items: {type: string}
              bindingsSuspended:
                description: Set from before the first of its RoleBindings is taken out of force until the last is back.
                type: boolean
              quota:
                description: The use of spec.quota is what was counted last, and what has been reserved since.
                type: object
                properties:
                  used: {type: object, additionalProperties: {type: string}}
                  counts: {type: integer, format: int64, minimum: 0}
                  reserved:
                    type: array
                    items:
                      type: object
                      required: [uid, amounts, since]
                      properties:
                        uid: {type: string}
                        after: {type: string}
                        amounts: {type: object, additionalProperties: {type: string}}
                        since: {type: string, format: date-time}
                        stored: {type: boolean}
              formerUids:
                description: The UIDs of the Tenants that it was restored from, whose client certificates it accepts.
                type: array
                items: {type: string}
              lastUsed:
                description: When a person last made a request. It lags by up to five minutes.
                type: string
                format: date-time
              sleep:
                description: Absent while it is awake.
                type: object
                required: [phase, cause, since]
                properties:
                  phase: {type: string, enum: [FallingAsleep, Asleep, Roused, Waking]}
                  cause: {type: string, enum: [Command, Idle, Schedule]}
                  since: {type: string, format: date-time}
                  message: {type: string}
              wokenAt: {type: string, format: date-time}
              unrestored:
                description: Why a pod that was put away for a sleep has not come back.
                type: string
              credentials:
                description: To whom kubeconfigs were issued, with one entry for each user and set of groups.
                type: object
                additionalProperties:
                  type: object
                  required: [user, issuedAt, expiresAt]
                  properties:
                    user: {type: string}
                    groups: {type: array, items: {type: string}}
                    issuedAt: {type: string, format: date-time}
                    expiresAt: {type: string, format: date-time}
              revocations:
                description: For each user, the time up to which issued credentials are refused.
                type: object
                additionalProperties: {type: string, format: date-time}
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status, reason, message, lastTransitionTime]
                  properties:
                    type: {type: string}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                    observedGeneration: {type: integer, format: int64}
