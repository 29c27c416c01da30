apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../../artifacts/crd
- ../../../artifacts/deploy
images:
- {name: mirror-apiserver, newName: registry.example.com/mirror-apiserver, newTag: v0.3.0}
