apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mirror-apiserver
  namespace: mirror-system
  labels:
    app.kubernetes.io/name: mirror-apiserver
spec:
  groups:
  - name: mirror-apiserver
    # The label cluster is the scraper's own name for the host, if it has one. The server calls its clusters remote.
    rules:
    - alert: MirrorNoLeader
      expr: 'absent(mirror_leader{job="mirror-apiserver"} == 1)'
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: No replica is known to serve mirrors. While the APIService is down, no namespace can be deleted.
    - alert: MirrorNoStandby
      expr: 'absent(mirror_standby_current{job="mirror-apiserver"} == 1)'
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: No follower has a current copy, so a failover would start cold.
    - alert: MirrorConfigurationRejected
      expr: 'min by (cluster) (mirror_config_last_reload_successful{job="mirror-apiserver"}) == 0'
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: The latest configuration was rejected. The Events of its ConfigMaps say why.
    - alert: MirrorClusterDisconnected
      expr: 'max by (cluster, remote) (mirror_cluster_connected{job="mirror-apiserver"}) == 0'
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A remote does not answer or refuses its credential. See kubectl get mirrorclusters.
    # Fires in the last 15% of a credential's life, and at most 14 days ahead. The kubelet renews a token when 20%
    # is left. A token that does not say when it was issued counts as long-lived, unless it changed in the last day.
    - alert: MirrorCredentialExpiring
      expr: |-
        min by (cluster, remote) (
          mirror_cluster_credential_expiry_timestamp_seconds{job="mirror-apiserver"} - time() < 14 * 86400
          unless
          mirror_cluster_credential_expiry_timestamp_seconds{job="mirror-apiserver"} - time()
            > 0.15 * mirror_cluster_credential_lifetime_seconds{job="mirror-apiserver"}
          unless on (cluster, remote) (
            changes(mirror_cluster_credential_expiry_timestamp_seconds{job="mirror-apiserver"}[1d]) > 0
            unless on (cluster, remote) mirror_cluster_credential_lifetime_seconds{job="mirror-apiserver"}
          )
        )
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: A cluster's token or client certificate expires soon, or has expired. Replace it.
    - alert: MirrorRosterFailing
      expr: 'sum by (cluster) (increase(mirror_roster_errors_total{job="mirror-apiserver"}[10m])) > 0'
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: The roster cannot be read or written, so a cold start could report mirrors as deleted. See the log.
    - alert: MirrorsNotSynced
      expr: 'max by (cluster, reason) (mirror_mirrors{job="mirror-apiserver",reason!~"Synced|SourceNotFound"}) > 0'
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Some mirrors are stale or have no data. See kubectl get inputmirrors -A.
    - alert: MirrorTargetsNotWritten
      expr: 'max by (cluster, reason) (mirror_targets{job="mirror-apiserver",reason!~"Written|SourceNotFound"}) > 0'
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Some ConfigMaps or Secrets are missing or out of date. See kubectl get inputmirrors -A -o wide.
    - alert: MirrorsUnhealthy
      expr: 'max by (cluster, reason) (mirror_health{job="mirror-apiserver",reason=~"Failed|Unhealthy"}) > 0'
      for: 15m
      labels: {severity: info}
      annotations:
        summary: Some sources fail their health checks. See kubectl get inputmirrors -A -l mirror.example.io/healthy=false.
    - alert: MirrorSeriesDropped
      expr: 'max by (cluster) (mirror_series_dropped{job="mirror-apiserver"}) > 0'
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: The entries with metrics have more series than the limit, so alerts on those may stay silent. Narrow them.
    - alert: MirrorEntriesUnmatched
      expr: 'max by (cluster) (mirror_unmatched_entries{job="mirror-apiserver"}) > 0'
      for: 30m
      labels: {severity: info}
      annotations:
        summary: A configuration entry matches no cluster.
