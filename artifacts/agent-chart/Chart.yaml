apiVersion: v2
name: mirror-agent
description: Connect a cluster behind NAT to the mirror-apiserver of a host.
type: application
version: 0.3.0
kubeVersion: ">=1.29.0-0"
