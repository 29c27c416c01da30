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
metadata: {name: mirror-server, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  path: examples/fleet/server
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: mirror-config, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  path: examples/fleet/config
  interval: 10m
  prune: true
  dependsOn: [{name: mirror-server}]
