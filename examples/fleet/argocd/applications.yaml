apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: mirror-server, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/fleet.git
    targetRevision: main
    path: examples/fleet/server
  destination: {server: https://kubernetes.default.svc}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    retry: {limit: 10}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: mirror-config, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/fleet.git
    targetRevision: main
    path: examples/fleet/config
  destination: {server: https://kubernetes.default.svc}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    retry: {limit: 10}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: mirror-rights, namespace: argocd}
spec:
  goTemplate: true
  generators:
  - clusters: {}
  template:
    metadata: {name: "mirror-rights-{{.nameNormalized}}"}
    spec:
      project: default
      source:
        repoURL: https://git.example.com/fleet.git
        targetRevision: main
        path: examples/fleet/remotes
      destination: {server: "{{.server}}"}
      syncPolicy:
        automated: {prune: true, selfHeal: true}
