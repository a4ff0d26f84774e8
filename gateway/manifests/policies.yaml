# Admission policies for what RBAC cannot say. Each entry becomes a ValidatingAdmissionPolicy and its binding.
# `rules` are its resourceRules. They apply in tenants' namespaces, unless `everywhere` is set.
#
# $TENANT       the tenant that owns the request's namespace; not for `when`
# $ADOPTED      the namespaces that it has adopted; not for `when`
# $BY_TENANT    whether the caller is one of that tenant's users or service accounts
# $BY_ADOPTED   whether the caller is a service account of a namespace that any tenant has adopted
# $CONFINED     whether the label selector `s` matches only that tenant's namespaces
# $WRITABLE     what the admins' role can write, as GROUP/RESOURCE[/SUBRESOURCE] or GROUP/*, after TENANT: if it is one tenant's
# $BLOCKED      network.blockedCIDRs of the configuration, as bits
# $PRIVATE      the private ranges, as bits
# $OPEN         network.allowedCIDRs of the configuration, as bits
# $REGISTER     followed by `.name(NAME).check(VERB).allowed()`, it asks what the gateway has registered about NAME
# $BITS         the CIDR `c` as its IP version and its prefix's bits, or '' if it can be read in two ways
# $PROBE        the name by which the installer learns that these policies are in force
# $ALLOWED_*    a list of the Tenant's spec.allow, which is copied to annotations of its namespaces

- name: kubeveil-unshared-resources
  rules:
  - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"], scope: Namespaced}
  when: $BY_TENANT
  variables:
  - name: resource
    expression: >-
      request.resource.group + '/' + request.resource.resource
      + (request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)
  - {name: writable, expression: dyn($WRITABLE)}
  - {name: isOwn, expression: "request.resource.group.startsWith('zz.' + $TENANT + '--')"}
  validations:
  - expression: >-
      variables.isOwn || variables.resource in variables.writable || [request.resource.group + '/*', variables.resource].exists(name,
        name in variables.writable || $TENANT + ':' + name in variables.writable)
    messageExpression: variables.resource + ' is not shared with tenants'
  - expression: "!variables.isOwn || request.resource.version != 'v9999'"
    message: the version v9999 is for the host's controllers
  - expression: "!namespaceObject.metadata.?labels[?'kubeveil.dev/suspended'].hasValue()"
    message: the tenant is suspended
  - expression: "!namespaceObject.metadata.?labels[?'kubeveil.dev/awaiting-guard'].hasValue()"
    message: the gateway is adding a guard to this namespace, past the tenant's own quota; try again
  - expression: >-
      request.operation != 'CREATE' || request.?subResource.orValue('') != ''
      || !namespaceObject.metadata.?labels[?'kubeveil.dev/full'].hasValue()
    message: "exceeded quota: the tenant has more objects than spec.objectLimit of the Tenant allows; delete some"

# A tenant may write its cluster-scoped kinds anywhere, and can make such a kind again as a namespaced one.
- name: kubeveil-own-kinds
  everywhere: true
  rules:
  - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE], scope: Namespaced}
  when: request.resource.group.startsWith('zz.') && request.resource.group.contains('--')
  variables:
  - {name: tenant, expression: "request.resource.group.substring(3).split('--')[0]"}
  validations:
  - expression: >-
      request.namespace.startsWith(variables.tenant + '--')
      || namespaceObject.metadata.?labels[?'kubeveil.dev/tenant'].orValue('') == variables.tenant
    message: a tenant's own kinds belong only in its own namespaces

# The host's controllers make objects from a tenant's templates, in any number.
- name: kubeveil-object-limit
  rules:
  - apiGroups: ["", apps, batch]
    apiVersions: [v1]
    resources: [controllerrevisions, jobs, persistentvolumeclaims, pods, replicasets]
    operations: [CREATE]
  validations:
  - expression: "!namespaceObject.metadata.?labels[?'kubeveil.dev/full'].hasValue()"
    message: "exceeded quota: the tenant has more objects than spec.objectLimit of the Tenant allows; delete some"

# It holds for every caller, so that neither the host's controllers nor a tenant's operators bring pods back.
- name: kubeveil-sleep
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
  validations:
  - expression: >-
      !namespaceObject.metadata.?labels[?'kubeveil.dev/asleep'].hasValue()
      || (oldObject != null && (dyn(object).spec.?suspend.orValue(false) || !dyn(oldObject).spec.?suspend.orValue(false)))
    message: the tenant is asleep; a person's request wakes it, and so does `kubeveil tenant wake`

- name: kubeveil-guards
  rules:
  - apiGroups: ["", networking.k8s.io, rbac.authorization.k8s.io]
    apiVersions: ["*"]
    resources: [limitranges, networkpolicies, resourcequotas, rolebindings]
    operations: [CREATE, UPDATE, DELETE]
  when: $BY_TENANT
  validations:
  # The name comes from the object, because the request of a deletecollection has none.
  - expression: >-
      (object == null || !object.metadata.name.startsWith('kubeveil-'))
      && (oldObject == null || !oldObject.metadata.name.startsWith('kubeveil-'))
    message: objects named kubeveil-* belong to the gateway, and a tenant can only read them
  - expression: object == null || !object.metadata.?labels[?'kubeveil.dev/guard'].hasValue()
    message: the label kubeveil.dev/guard belongs to the gateway

- name: kubeveil-subjects
  rules:
  - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [rolebindings], operations: [CREATE, UPDATE]}
  when: $BY_TENANT
  variables:
  - {name: prefix, expression: $TENANT + '--'}
  - {name: adopted, expression: $ADOPTED}
  validations:
  - expression: >-
      object.?subjects.orValue([]).all(s,
        (s.kind == 'ServiceAccount'
          ? s.?namespace.orValue('') == '' || s.?namespace.orValue('').startsWith(variables.prefix)
            || s.?namespace.orValue('') in variables.adopted
          : s.name.startsWith('kubeveil:' + $TENANT + ':')
            || s.name.startsWith((s.kind == 'User' ? 'system:serviceaccount:' : 'system:serviceaccounts:') + variables.prefix)
            || (s.name.startsWith(s.kind == 'User' ? 'system:serviceaccount:' : 'system:serviceaccounts:')
              && s.name.split(':')[2] in variables.adopted))
        || (oldObject != null && object.subjects == oldObject.?subjects.orValue([])))
    message: a RoleBinding can name only the tenant's own users, groups and service accounts
  # The host checks for escalation only now, and another tenant could widen its role later.
  - expression: >-
      !object.roleRef.name.startsWith('kubeveil-role:') || object.roleRef.name.startsWith('kubeveil-role:' + $TENANT + ':')
    message: a RoleBinding cannot refer to another tenant's role

# These hold for every caller, because the host's controllers make pods and claims from tenants' templates.
- name: kubeveil-pods
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  variables:
  - {name: tolerated, expression: $ALLOWED_TOLERATIONS}
  - {name: class, expression: "object.spec.?priorityClassName.orValue('')"}
  - {name: hasOwnClass, expression: "variables.class.startsWith('zz.' + $TENANT + '--')"}
  - name: terms
    expression: >-
      [object.spec.?affinity.?podAffinity.orValue({}), object.spec.?affinity.?podAntiAffinity.orValue({})].map(a,
        a.?requiredDuringSchedulingIgnoredDuringExecution.orValue([])
        + a.?preferredDuringSchedulingIgnoredDuringExecution.orValue([]).map(p, p.podAffinityTerm))
  validations:
  - expression: oldObject != null || object.spec.?nodeName.orValue('') == '' || 'NodeName' in $ALLOWED_EXEMPTIONS
    message: spec.nodeName bypasses the scheduler; use a nodeSelector, or ask for the exemption NodeName
  - expression: >-
      oldObject != null || variables.hasOwnClass || !variables.class.matches('^zz[.][^.]+--')
    message: a pod cannot name another tenant's priority class
  # A class keeps the value that it was made with, and the allowance may have been lowered since.
  - expression: >-
      oldObject != null || !variables.hasOwnClass || object.spec.?priority.orValue(0) <= 0
      || $ALLOWED_MAX_PRIORITY.exists(most, object.spec.priority <= int(most))
    messageExpression: "'the priority class ' + variables.class + ' is above spec.allow.maxPriority of the Tenant; delete it and make it again'"
  - expression: >-
      oldObject != null || variables.class == '' || variables.hasOwnClass || object.spec.?priority.orValue(0) <= 0
      || variables.class in $ALLOWED_PRIORITY_CLASSES
    messageExpression: "'the priority class ' + object.spec.priorityClassName + ' is not in spec.allow.priorityClasses of the Tenant'"
  - expression: >-
      '*' in variables.tolerated || object.spec.?tolerations.orValue([]).all(t,
        t.?key.orValue('').startsWith('node.kubernetes.io/') || t.?key.orValue('') in variables.tolerated
        || (oldObject != null && t in oldObject.spec.?tolerations.orValue([]))
        || t.?key.orValue('') + ':' + t.?operator.orValue('Equal') + ':' + t.?value.orValue('') + ':' + t.?effect.orValue('')
          in $PLACED_TOLERATIONS)
    message: a pod can tolerate only the taints in spec.allow.tolerations of the Tenant
  - expression: >-
      oldObject != null || variables.terms.all(terms, terms.all(t,
        t.?namespaces.orValue([]).all(n, n.startsWith($TENANT + '--') || n in $ADOPTED)
        && (!has(t.namespaceSelector) || [t.namespaceSelector].all(s, $CONFINED))))
    message: pod affinity can refer only to the tenant's own namespaces

# The kubelet mounts and probes with the node's own access. A privileged tenant has that anyway.
- name: kubeveil-kubelet
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  variables:
  - name: isPrivileged
    expression: namespaceObject.metadata.?labels[?'pod-security.kubernetes.io/enforce'].orValue('') == 'privileged'
  - {name: types, expression: "dyn($SAFE_VOLUMES) + $ALLOWED_VOLUME_TYPES"}
  - {name: drivers, expression: $ALLOWED_CSI_DRIVERS}
  - name: foreign
    expression: >-
      dyn(object.spec.?volumes.orValue([]).map(v, dyn(v).filter(field, field != 'name' && !(field in variables.types)))
        .filter(types, size(types) > 0))
  validations:
  - expression: variables.isPrivileged || size(variables.foreign) == 0
    messageExpression: >-
      'the volume type ' + string(variables.foreign[0][0]) + ' is not in spec.allow.volumeTypes of the Tenant; use a claim'
  - expression: >-
      variables.isPrivileged || '*' in variables.drivers
      || object.spec.?volumes.orValue([]).all(v, !has(v.csi) || v.csi.driver in variables.drivers)
    messageExpression: >-
      'an inline volume needs a driver from spec.allow.csiDrivers of the Tenant [' + variables.drivers.join(', ') + ']'
  - expression: >-
      variables.isPrivileged || (dyn(object.spec.containers) + object.spec.?initContainers.orValue([])).all(c,
        [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop].all(action,
          action.?httpGet.?host.orValue('') == '' && action.?tcpSocket.?host.orValue('') == ''))
    message: a probe or a lifecycle hook cannot name a host; leave the field out, and it goes to the pod

- name: kubeveil-claims
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE, UPDATE]}
  variables:
  - name: selectsOffered
    expression: object.spec.?selector.?matchLabels[?'kubeveil.dev/tenant'].orValue('') == $TENANT
  validations:
  # Binding a claim is an update by the host's controller.
  - expression: >-
      'VolumeSelection' in $ALLOWED_EXEMPTIONS || (oldObject == null
        ? object.spec.?volumeName.orValue('') == '' && (!has(object.spec.selector) || variables.selectsOffered)
        : !$BY_TENANT || object.spec.?volumeName.orValue('') == oldObject.spec.?volumeName.orValue(''))
    message: volumeName and selector could claim another tenant's volume; use a storage class, or ask for the exemption VolumeSelection
  # The annotation is the older spelling of the class, and still counts.
  - expression: >-
      'VolumeSelection' in $ALLOWED_EXEMPTIONS || variables.selectsOffered
      || ((object.spec.?storageClassName.orValue('unset') != ''
          || (oldObject != null && oldObject.spec.?storageClassName.orValue('unset') == ''))
        && (object.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].orValue('unset') != ''
          || (oldObject != null && oldObject.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].orValue('unset') == '')))
    message: an empty storage class could claim any static volume of the host; name a class, or ask for the exemption VolumeSelection
  - expression: >-
      oldObject != null || [object.spec.?dataSourceRef.?namespace.orValue(request.namespace)].all(n,
        n == request.namespace || n.startsWith($TENANT + '--') || n in $ADOPTED)
    message: dataSourceRef can refer only to the tenant's own namespaces

# The host's controller and its scheduler bind a claim to any free volume that fits, whoever that was meant for.
# They do it by this update. A provisioned volume is born with its claimRef, and an admin's lacks the annotation.
- name: kubeveil-volumes
  everywhere: true
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
  when: >-
    object.spec.?claimRef.?namespace.orValue('') != ''
    && object.spec.claimRef.namespace != oldObject.spec.?claimRef.?namespace.orValue('')
    && object.metadata.?annotations[?'pv.kubernetes.io/bound-by-controller'].hasValue()
  variables:
  - {name: tenant, expression: "object.spec.claimRef.namespace.split('--')[0]"}
  validations:
  - expression: >-
      object.spec.claimRef.namespace.contains('--')
      || !$REGISTER.name(object.spec.claimRef.namespace).check('confine-adopted').allowed()
      || $REGISTER.name(object.metadata.?labels[?'kubeveil.dev/tenant'].orValue('') + ':' + object.spec.claimRef.namespace).check('hold').allowed()
    message: the volume is not offered to the tenant; offer it with the label kubeveil.dev/tenant=TENANT
  - expression: >-
      !object.spec.claimRef.namespace.contains('--')
      || object.metadata.?labels[?'kubeveil.dev/tenant'].orValue('') == variables.tenant
      || !$REGISTER.name(variables.tenant).check('confine').allowed()
    messageExpression: "'the volume is not offered to the tenant; offer it with the label kubeveil.dev/tenant=' + variables.tenant"

- name: kubeveil-services
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
  when: $BY_TENANT
  validations:
  - expression: >-
      object.spec.type == 'ClusterIP' || object.spec.type in $ALLOWED_SERVICE_TYPES
      || (oldObject != null && object.spec == oldObject.spec)
    messageExpression: "'the type ' + object.spec.type + ' is not in spec.allow.serviceTypes of the Tenant'"
  - expression: >-
      object.spec.?externalIPs.orValue([]).all(ip, oldObject != null && ip in oldObject.spec.?externalIPs.orValue([]))
      || 'ExternalIPs' in $ALLOWED_EXEMPTIONS
    message: externalIPs can intercept the traffic of others, and need the exemption ExternalIPs
  # The host's controllers leave the endpoints as they are when a Service loses its selector or becomes an ExternalName.
  - expression: >-
      oldObject == null || object.spec.type == 'ExternalName' || object.spec.?selector.orValue({}).size() > 0
      || (oldObject.spec.type != 'ExternalName' && oldObject.spec.?selector.orValue({}).size() == 0)
      || 'CustomEndpoints' in $ALLOWED_EXEMPTIONS
    message: without a selector, the Service would keep addresses that pass to other pods; give it one, or ask for the exemption CustomEndpoints

- name: kubeveil-endpoints
  rules:
  - {apiGroups: ["", discovery.k8s.io], apiVersions: [v1], resources: [endpoints, endpointslices], operations: [CREATE, UPDATE]}
  when: $BY_TENANT
  validations:
  - expression: >-
      'CustomEndpoints' in $ALLOWED_EXEMPTIONS || ['subsets', 'endpoints'].all(field,
        !dyn(object)[?field].optMap(list, dyn(list) != null && size(dyn(list)) > 0).orValue(false)
        || (oldObject != null && dyn(object)[?field] == dyn(oldObject)[?field]))
    message: addresses written by hand can steer the host's proxies anywhere; give the Service a selector, or ask for the exemption CustomEndpoints
  - expression: >-
      oldObject == null || 'CustomEndpoints' in $ALLOWED_EXEMPTIONS
      || !dyn(object)[?'endpoints'].optMap(list, dyn(list) != null && size(dyn(list)) > 0).orValue(false)
      || (dyn(object)[?'ports'] == dyn(oldObject)[?'ports']
        && dyn(object).metadata[?'ownerReferences'] == dyn(oldObject).metadata[?'ownerReferences']
        && ['endpointslice.kubernetes.io/managed-by', 'kubernetes.io/service-name'].all(key,
          object.metadata.?labels[?key].orValue('') == oldObject.metadata.?labels[?key].orValue('')))
    message: the ports, owner, Service and manager of a slice with addresses can change only with the exemption CustomEndpoints

# No controller of the host's serves a tenant's own class, but external-dns ignores classes. So the gateway masks each
# name that the tenant may not claim as one below .invalid, which only an Ingress of an own class may have.
- name: kubeveil-ingresses
  rules:
  - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses, ingresses/status], operations: [CREATE, UPDATE]}
  when: $BY_TENANT
  variables:
  - {name: allowed, expression: $ALLOWED_INGRESS_HOSTS}
  - {name: prefix, expression: "'zz.' + $TENANT + '--'"}
  - {name: mask, expression: "'.' + $TENANT + '--masked.invalid'"}
  - name: classes
    expression: >-
      dyn([string(object.spec.?ingressClassName.orValue('')), string(object.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue(''))]
        .filter(class, class != ''))
  - {name: isOwn, expression: "variables.classes.exists(class, class.startsWith(variables.prefix))"}
  - name: wasOwn
    expression: >-
      oldObject != null && (oldObject.spec.?ingressClassName.orValue('').startsWith(variables.prefix)
        || oldObject.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue('').startsWith(variables.prefix))
  - {name: keepsItsSide, expression: "oldObject != null && variables.isOwn == variables.wasOwn"}
  validations:
  - expression: request.?subResource.orValue('') == '' || (variables.isOwn && variables.wasOwn)
    message: a tenant can write the status only of an Ingress of its own IngressClass
  - expression: "!variables.isOwn || variables.classes.all(class, class.startsWith(variables.prefix))"
    message: an Ingress cannot name both a class of the tenant's own and one of the host's; remove the annotation kubernetes.io/ingress.class
  - expression: >-
      '*' in variables.allowed || (variables.keepsItsSide && object.spec == oldObject.spec)
      || ((variables.isOwn || !has(object.spec.defaultBackend))
        && (object.spec.?rules.orValue([]).map(r, [r.?host.orValue('')]) + object.spec.?tls.orValue([]).map(t, t.?hosts.orValue([])))
          .all(hosts, hosts.all(h, (variables.isOwn && (h == '' || h.endsWith(variables.mask)))
            || variables.allowed.exists(a, h == a || (a.startsWith('*.') && h.endsWith(a.substring(1)))))))
    messageExpression: >-
      'an Ingress needs a host from spec.allow.ingressHosts of the Tenant [' + variables.allowed.join(', ')
      + '] in each rule, and no defaultBackend'
  - expression: >-
      '*' in variables.allowed || ['hostname', 'internal-hostname'].map(name, 'external-dns.alpha.kubernetes.io/' + name).all(key,
        (variables.keepsItsSide && object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
        || object.metadata.?annotations[?key].orValue('').split(',').map(h, h.trim())
          .map(h, h.endsWith('.') ? h.substring(0, size(h) - 1) : h)
          .all(h, h == '' || (variables.isOwn && h.endsWith(variables.mask))
            || variables.allowed.exists(a, h == a || (a.startsWith('*.') && h.endsWith(a.substring(1))))))
    message: a hostname for external-dns must be in spec.allow.ingressHosts of the Tenant
  - expression: "variables.isOwn || !variables.wasOwn || size(oldObject.?status.?loadBalancer.?ingress.orValue([])) == 0"
    message: an Ingress cannot take the addresses in its status to a class of the host's; clear them, or create it anew

# A snippet is configuration of the shared proxy, which can read every tenant's certificates. HAProxy takes them on Services too.
- name: kubeveil-snippets
  rules:
  - {apiGroups: ["", networking.k8s.io], apiVersions: [v1], resources: [ingresses, ingresses/status, services, services/status], operations: [CREATE, UPDATE]}
  when: $BY_TENANT && has(object.metadata.annotations)
  variables:
  - {name: allowed, expression: $ALLOWED_INGRESS_SNIPPETS}
  - {name: hosts, expression: $ALLOWED_INGRESS_HOSTS}
  - {name: alias, expression: "'nginx.ingress.kubernetes.io/server-alias'"}
  - name: snippets
    expression: >-
      object.metadata.annotations.filter(key, key.matches($SNIPPET) && !(key in variables.allowed)
        && (oldObject == null || oldObject.metadata.?annotations[?key] != optional.of(object.metadata.annotations[key])))
  validations:
  - expression: "'*' in variables.allowed || size(variables.snippets) == 0"
    messageExpression: "'the annotation ' + string(variables.snippets[0]) + ' is not in spec.allow.ingressSnippets of the Tenant'"
  # An alias claims a host as a rule does. It may be a pattern, which no suffix confines.
  - expression: >-
      '*' in variables.hosts
      || (oldObject != null && oldObject.metadata.?annotations[?variables.alias] == object.metadata.annotations[?variables.alias])
      || object.metadata.annotations[?variables.alias].orValue('').split(',').map(h, h.trim()).all(h, h == ''
        || (h.matches('^[-.*A-Za-z0-9]+$') && variables.hosts.exists(a, h == a || (a.startsWith('*.') && h.endsWith(a.substring(1))))))
    message: a server-alias needs hosts from spec.allow.ingressHosts of the Tenant

# NetworkPolicies only add permissions, so the fixed one holds only as far as those of the tenant are bounded.
- name: kubeveil-network-policies
  rules:
  - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE]}
  when: $BY_TENANT && (oldObject == null || object.spec != oldObject.spec)
  variables:
  - {name: egress, expression: "object.spec.?egress.orValue([])"}
  - {name: open, expression: "$OPEN + dyn($ALLOWED_EGRESS_CIDRS.map(c, $BITS)).filter(bits, bits != '')"}
  # For each rule and each of its ipBlocks: the range, and then its exceptions.
  - name: blocks
    expression: >-
      dyn(variables.egress.map(r, r.?to.orValue([]).filter(p, has(p.ipBlock))
        .map(p, ([p.ipBlock.cidr] + p.ipBlock.?except.orValue([])).map(c, $BITS))))
  validations:
  - expression: >-
      (dyn(object.spec.?ingress.orValue([]).map(r, r.?from.orValue([]))) + object.spec.?egress.orValue([]).map(r, r.?to.orValue([])))
        .all(peers, peers.all(p, !has(p.namespaceSelector) || [p.namespaceSelector].all(s, $CONFINED)))
    message: a namespaceSelector can match only the tenant's own namespaces
  # The gateway's webhook narrows a policy before it comes here. This holds when that cannot be reached.
  - expression: >-
      'AnyEgress' in $ALLOWED_EXEMPTIONS || (oldObject != null && object.spec.?egress == oldObject.spec.?egress)
      || variables.egress.all(r, r.?to.orValue([]).size() > 0) && variables.blocks.all(rule, rule.all(block,
        block.all(range, range != '')
        && ($BLOCKED + (variables.open.exists(open, block[0].startsWith(open)) ? dyn([]) : $PRIVATE)).all(b,
          !(b.startsWith(block[0]) || block[0].startsWith(b))
          || block.exists(hole, hole != block[0] && b.startsWith(hole)))))
    message: an egress rule needs a `to` that leaves out the private and the blocked ranges, or the exemption AnyEgress

# RBAC cannot limit a create to some names or some specs. The garbage collector removes its own finalizers.
- name: kubeveil-tenants
  everywhere: true
  rules:
  - {apiGroups: [kubeveil.dev], apiVersions: ["*"], resources: [tenants], operations: [CREATE, UPDATE, DELETE]}
  variables:
  - {name: tenant, expression: "oldObject == null ? object : oldObject"}
  - name: manages
    expression: >-
      request.userInfo.username in ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager']
      || authorizer.group('kubeveil.dev').resource('tenants').name(variables.tenant.metadata.name).check('manage').allowed()
  validations:
  - expression: object != null || !oldObject.spec.?protected.orValue(false)
    messageExpression: "'the tenant is protected; lift that with: kubeveil tenant unprotect ' + oldObject.metadata.name"
  - expression: >-
      variables.manages || oldObject != null || (has(object.spec.template) && has(object.spec.expiresAt)
        && !has(object.metadata.finalizers) && dyn(object.spec).all(field, field in ['expiresAt', 'owner', 'template']))
    message: without the verb manage, a new tenant needs a template and an expiry, and can have no other settings
  - expression: variables.manages || variables.tenant.spec.?owner.orValue('') == request.userInfo.username
    message: without the verb manage, you reach only the tenants that have you as spec.owner
  - expression: variables.manages || oldObject != null || !$REGISTER.name(request.userInfo.username).check('stop').allowed()
    message: "exceeded quota: you own as many tenants as tenantsPerOwner of the gateway's configuration allows; delete one"
  - expression: variables.manages || !variables.tenant.spec.?suspended.orValue(false)
    message: without the verb manage, you cannot change or delete a suspended tenant
  - expression: >-
      variables.manages || oldObject != null || !has(object.spec.template)
      || authorizer.group('kubeveil.dev').resource('templates').name(object.spec.template).check('use').allowed()
    messageExpression: "'you lack the verb use on the template ' + object.spec.template"
  - expression: >-
      variables.manages || oldObject == null || object == null || (size(dyn(object.spec)) == size(dyn(oldObject.spec))
        && dyn(oldObject.spec).all(field, field in dyn(object.spec) && (field == 'expiresAt' || dyn(object.spec)[field] == dyn(oldObject.spec)[field]))
        && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]))
    message: without the verb manage, you can change only a tenant's expiry
  # With an owner, the garbage collector would delete it even while it is suspended.
  - expression: >-
      variables.manages || object == null
      || object.metadata.?ownerReferences.orValue([]) == (oldObject == null ? [] : oldObject.metadata.?ownerReferences.orValue([]))
    message: without the verb manage, you cannot set a tenant's owner references

# Deleting the CRD would delete every Tenant, and ask no policy about any of them.
- name: kubeveil-definition
  everywhere: true
  rules:
  - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE]}
  validations:
  - expression: oldObject.metadata.name != 'tenants.kubeveil.dev' || oldObject.metadata.?annotations[?'kubeveil.dev/uninstalling'].hasValue()
    message: this would delete every Tenant; to remove kubeveil, run `kubeveil uninstall`

# This one is applied last, so once it refuses the probe, the others are in force too.
- name: kubeveil-namespaces
  everywhere: true
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/finalize, namespaces/status], operations: [CREATE, UPDATE, DELETE]}
  variables:
  - name: owner
    expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'kubeveil.dev/tenant'].orValue('')"
  validations:
  - expression: >-
      variables.owner == '' || !(request.userInfo.username.startsWith('kubeveil:' + variables.owner + ':')
        || request.userInfo.username.startsWith('system:serviceaccount:' + variables.owner + '--')
        || request.userInfo.username.startsWith('system:serviceaccount:' + oldObject.metadata.name + ':') || $BY_ADOPTED)
    message: a tenant can change its namespaces only through the gateway
  # The gateway reads a tenant's manifest by a dry run, and only then gives it the right label.
  - expression: >-
      object == null || !object.metadata.?labels[?'kubeveil.dev/tenant'].hasValue()
      || (object.metadata.name.contains('--')
        ? request.dryRun || object.metadata.name.split('--')[0] == object.metadata.labels['kubeveil.dev/tenant']
        : oldObject == null ? request.dryRun && $REGISTER.name(object.metadata.name).check('adopt').allowed()
        : variables.owner != '' ? request.dryRun || variables.owner == object.metadata.labels['kubeveil.dev/tenant']
        : $REGISTER.name(object.metadata.labels['kubeveil.dev/tenant'] + ':' + object.metadata.name).check('hold').allowed())
    message: the label kubeveil.dev/tenant=TENANT belongs only on a namespace named TENANT--*, or one that `kubeveil tenant adopt` has given it
  # Without the label, the tenant would have rights where no policy applies.
  - expression: >-
      object == null || variables.owner == '' || object.metadata.name.contains('--') || request.dryRun
      || object.metadata.?labels[?'kubeveil.dev/tenant'].hasValue()
      || oldObject.metadata.?annotations[?'kubeveil.dev/releasing'].hasValue()
    messageExpression: "'the namespace is adopted; give it back with: kubeveil tenant release ' + variables.owner + ' ' + object.metadata.name"
  # A tenant must never see a later namespace under the name of one that it has adopted.
  - expression: >-
      oldObject != null || request.dryRun || object.metadata.name.contains('--')
      || !$REGISTER.name(object.metadata.name).check('adopt').allowed()
    message: a tenant has adopted a namespace of this name; if that is gone, try again once a gateway has noticed
  - expression: >-
      oldObject != null || request.dryRun || !object.metadata.name.contains('--')
      || object.metadata.?labels[?'kubeveil.dev/tenant'].hasValue()
      || !$REGISTER.name(object.metadata.name.split('--')[0]).check('reserve').allowed()
    messageExpression: >-
      'this name belongs to a tenant, and the namespace would be deleted with it; pick another, or hand it over with the label kubeveil.dev/tenant='
      + object.metadata.name.split('--')[0]
  - expression: object == null || object.metadata.name != $PROBE
    message: the policies are in force
