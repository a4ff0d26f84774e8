resources: [configmaps]
webhook: false
