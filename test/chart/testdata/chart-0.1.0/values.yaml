# A placeholder: no image is published. Build and push your own.
image:
  repository: mirror-apiserver
  tag: dev
imagePullSecrets: []

# Where the server runs. Helm cannot label the release's own namespace, so the chart makes another.
namespace:
  name: mirror-system
  create: true

replicas: 2
# The memory limit is required, and sets GOMEMLIMIT.
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 1Gi}
extraArgs: []
nodeSelector: {}
tolerations: []
priorityClassName: ""

# Let cert-manager issue the serving certificate, in place of the server.
certManager:
  enabled: false

# Let the server read every Secret and Cluster API Cluster on the host.
discovery:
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
