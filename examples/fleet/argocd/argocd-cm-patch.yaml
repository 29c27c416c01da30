# Add this item to the resource.exclusions that you have.
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd}
data:
  resource.exclusions: |
    - apiGroups: [mirror.example.io]
      kinds: ["*"]
      clusters: ["*"]
