# The release's namespace needs the Secret mirror-agent, with the cluster's `name` on the host and a `kubeconfig` for the host.

# The server's image. A placeholder: no image is published. Build and push your own.
image:
  repository: mirror-apiserver
  tag: dev
imagePullSecrets: []

# What the agent may read in every namespace, as the rules of a ClusterRole. The verbs are get, list and watch.
rules: []

replicas: 1
resources:
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 512Mi}
# For example HTTPS_PROXY, with this cluster's API server in NO_PROXY.
env: []
podLabels: {}
podAnnotations: {}
affinity: {}
nodeSelector: {}
tolerations: []
