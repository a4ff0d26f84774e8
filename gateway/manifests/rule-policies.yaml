# The admission policies for a Tenant's spec.placement, spec.restrict and spec.copies, in the form of policies.yaml.
# But for the last, they hold for every caller, and they judge an object after the host has filled in its default class.
#
# $PLACED_*     the node selector and the tolerations of spec.placement, which are copied to annotations of its namespaces
# $ONLY_*       a list of spec.restrict, in the same way. Where the Tenant has none, it is ['*']

# The gateway's webhook adds the selector. The kubelet checks it too, so it also holds for a pod with a nodeName.
- name: kubeveil-placement
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  variables:
  - {name: labels, expression: $PLACED_LABELS}
  - {name: classes, expression: $ONLY_RUNTIME_CLASSES}
  - {name: class, expression: "string(object.spec.?runtimeClassName.orValue('<none>'))"}
  validations:
  - expression: >-
      variables.labels.map(label, label.split('=')).all(label,
        object.spec.?nodeSelector[?label[0]].orValue('<none>') == label[1])
    messageExpression: "'the nodeSelector must have [' + variables.labels.join(', ') + '], by spec.placement of the Tenant'"
  - expression: "'*' in variables.classes || variables.class in variables.classes"
    messageExpression: >-
      'the runtime class ' + variables.class + ' is not in spec.restrict.runtimeClasses of the Tenant ['
      + variables.classes.join(', ') + ']'

- name: kubeveil-registries
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/ephemeralcontainers], operations: [CREATE, UPDATE]}
  variables:
  - {name: registries, expression: $ONLY_REGISTRIES}
  # For the pod, and for the stored one if there is any: the images in each list that has some.
  - name: images
    expression: >-
      dyn([dyn(object), dyn(oldObject)].map(pod, pod == null ? dyn([]) : dyn(
        dyn((pod.spec.containers + pod.spec.?initContainers.orValue([]) + pod.spec.?ephemeralContainers.orValue([]))
          .map(c, c.?image.orValue('')))
        + dyn(pod.spec.?volumes.orValue([]).filter(v, has(v.image)).map(v, v.image.?reference.orValue(''))))))
  # As for a container runtime, the first part of a name is a registry only if it has a dot or a port, or is localhost.
  - name: foreign
    expression: >-
      dyn(variables.images[0].filter(image, !(image in variables.images[1]) && !
        [image.matches('^([^/]*[.:A-Z][^/]*|localhost)/') ? string(image)
          : 'docker.io/' + (image.contains('/') ? '' : 'library/') + string(image)]
        .all(full, !full.contains('/../') && variables.registries.exists(registry, full.startsWith(registry + '/')))))
  validations:
  # The view for pods may add a container with the gateway's own image, whose repository is registered.
  - expression: >-
      '*' in variables.registries || size(variables.foreign) == 0 || (size(variables.foreign) == 1
        && $REGISTER.name(string(variables.foreign[0]).find('^([^@]*/)?[^:@]*')).check('pull').allowed())
    messageExpression: >-
      'each image must come from spec.restrict.registries of the Tenant [' + variables.registries.join(', ') + '], unlike '
      + variables.foreign.map(image, string(image)).join(', ')

# A claim with no class gets no new volume. When the host gives it the default class later, that is an update.
- name: kubeveil-storage-classes
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE, UPDATE]}
  variables:
  - {name: allowed, expression: $ONLY_STORAGE_CLASSES}
  - name: classes
    expression: >-
      dyn([dyn(object), dyn(oldObject)].map(claim, claim == null ? dyn([]) : dyn([string(claim.spec.?storageClassName.orValue('')),
        string(claim.metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].orValue(''))])))
  - name: foreign
    expression: dyn(variables.classes[0].filter(class, class != '' && !(class in variables.allowed) && !(class in variables.classes[1])))
  validations:
  - expression: "'*' in variables.allowed || size(variables.foreign) == 0"
    messageExpression: >-
      'the storage class ' + string(variables.foreign[0]) + ' is not in spec.restrict.storageClasses of the Tenant ['
      + variables.allowed.join(', ') + ']'

# Some controllers serve each Ingress that has no class. A write of the status can change the annotation.
- name: kubeveil-ingress-classes
  rules:
  - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses, ingresses/status], operations: [CREATE, UPDATE]}
  variables:
  - {name: allowed, expression: $ONLY_INGRESS_CLASSES}
  - name: classes
    expression: >-
      dyn([dyn(object), dyn(oldObject)].map(ingress, ingress == null ? dyn([]) : dyn(
        [[string(ingress.spec.?ingressClassName.orValue('')),
          string(ingress.metadata.?annotations[?'kubernetes.io/ingress.class'].orValue(''))]
          .filter(class, class != '')].map(named, size(named) == 0 ? dyn(['<none>']) : dyn(named))[0])))
  - name: foreign
    expression: >-
      dyn(variables.classes[0].filter(class, !(class in variables.allowed) && !(class in variables.classes[1])
        && !class.startsWith('zz.' + namespaceObject.metadata.labels['kubeveil.dev/tenant'] + '--')))
  validations:
  - expression: "'*' in variables.allowed || size(variables.foreign) == 0"
    messageExpression: >-
      'the ingress class ' + string(variables.foreign[0]) + ' is not in spec.restrict.ingressClasses of the Tenant ['
      + variables.allowed.join(', ') + ']'

- name: kubeveil-copies
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, UPDATE, DELETE]}
  when: >-
    [dyn(object), dyn(oldObject)].exists(one, one != null && (one.metadata.?labels[?'kubeveil.dev/guard'].orValue('') == 'copy'
      || one.metadata.?labels[?'kubeveil.dev/copyable'].hasValue()))
  validations:
  - expression: "!$BY_TENANT"
    message: the gateway keeps the copies that spec.copies of the Tenant asks for, and a tenant can only read them

