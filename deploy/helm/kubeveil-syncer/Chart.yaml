apiVersion: v2
name: kubeveil-syncer
description: A virtual Kubernetes cluster whose pods run in the release's namespace
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
