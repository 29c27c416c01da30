# A placeholder: no image is published. Build and push your own.
image:
  repository: mirror-apiserver
  tag: dev
imagePullSecrets: []

# Where the server runs. The chart makes it unless it exists, and never deletes it. It is restricted to safe Pods, unless it is
# the release's own. Argo CD cannot see whether it exists: set create to false for one that has other Pods.
namespace:
  name: mirror-system
  create: true

# A configuration (clusters, mirrors and so on), without apiVersion and kind. Other labelled ConfigMaps add to it.
config: {}

# The host's API servers connect to this port of the Pods. A private GKE cluster admits only 443 and 10250 by default.
port: 8443
# For API servers that cannot reach the Pod network. Each replica needs a node of its own.
hostNetwork: false
# Empty means ClusterFirst, or ClusterFirstWithHostNet with hostNetwork.
dnsPolicy: ""

serviceAccount:
  annotations: {}

replicas: 2
# The memory limit is required, and sets GOMEMLIMIT.
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 1Gi}
extraArgs: []
# May replace HOME, which is /tmp, and GOMEMLIMIT.
env: []
# The names tmp and tls, and the paths /tmp and /tls, are the chart's.
volumes: []
volumeMounts: []
# Each needs a securityContext that the namespace's Pod policy admits.
initContainers: []
podLabels: {}
podAnnotations: {}
# Replaces the default, which prefers separate zones.
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""

# Let cert-manager issue the serving certificate, in place of the server.
certManager:
  enabled: false

# Let the server read every Secret, Cluster API Cluster and ClusterProfile on the host.
discovery:
  enabled: false

# Let the server write targets in every namespace. With that it can read and write every ConfigMap and Secret.
targets:
  enabled: false

# Mirror the Pods, Nodes, workloads, warnings and Certificates of every cluster into the namespace fleet.
inventory:
  enabled: false

networkPolicy:
  enabled: false
  # Who may connect besides the replicas: name the host's API servers and Prometheus. Empty allows all.
  from: []

# A ServiceMonitor and alerts for the Prometheus Operator.
monitoring:
  enabled: false
  # Labels by which your Prometheus selects them.
  labels: {}
