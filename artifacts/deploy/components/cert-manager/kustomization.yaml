apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- certificates.yaml
patches:
- target: {kind: APIService, name: v1alpha1.mirror.example.io}
  patch: |
    - op: add
      path: /metadata/annotations
      value: {cert-manager.io/inject-ca-from: mirror-system/mirror-apiserver}
- target: {kind: Deployment, name: mirror-apiserver}
  patch: |
    - {op: test, path: /spec/template/spec/containers/0/args/6, value: --serving-cert-secret=$(POD_NAMESPACE)/mirror-apiserver-tls}
    - {op: replace, path: /spec/template/spec/containers/0/args/6, value: --tls-cert-file=/tls/tls.crt}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-private-key-file=/tls/tls.key}
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: tls, mountPath: /tls, readOnly: true}
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: tls, secret: {secretName: mirror-apiserver-tls}}
# The server no longer writes a Secret or the APIService.
- target: {kind: Role, name: mirror-apiserver}
  patch: |
    - {op: test, path: /rules/5/resourceNames, value: [mirror-apiserver-tls]}
    - {op: remove, path: /rules/5}
    - {op: remove, path: /rules/4}
- target: {kind: ClusterRole, name: mirror-apiserver}
  patch: |
    - {op: test, path: /rules/2/verbs, value: [patch]}
    - {op: remove, path: /rules/2}
