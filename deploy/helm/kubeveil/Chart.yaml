apiVersion: v2
name: kubeveil
description: Gives each team what looks like a Kubernetes cluster of its own, on one shared cluster
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
