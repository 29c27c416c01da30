# This is apart from ../deploy, so that deleting that deletes no tenant's definition.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- mirrordefinitions.yaml
