apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet, namespace: flux-system}
spec:
  url: https://git.example.com/fleet.git
  ref: {branch: main}
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: mirror-rights, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  path: examples/fleet/remotes
  interval: 10m
  prune: true
