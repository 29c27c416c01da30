apiVersion: v2
name: mirror-apiserver
description: Read one Kubernetes cluster's objects from another, live, with nothing stored.
type: application
version: 0.2.0
kubeVersion: ">=1.29.0-0"
