# For `promtool test rules`. The scraper gives every series its own label cluster, and has two hosts.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- interval: 1m
  input_series:
  - {series: 'mirror_cluster_connected{job="mirror-apiserver", cluster="eu", remote="east"}', values: 0x20}
  - {series: 'mirror_cluster_connected{job="mirror-apiserver", cluster="eu", remote="west"}', values: 1x20}
  - {series: 'mirror_cluster_connected{job="mirror-apiserver", cluster="us", remote="east"}', values: 1x20}
  - {series: 'mirror_targets{job="mirror-apiserver", cluster="eu", reason="Written"}', values: 9x20}
  - {series: 'mirror_targets{job="mirror-apiserver", cluster="eu", reason="Forbidden"}', values: 1x20}
  - {series: 'mirror_health{job="mirror-apiserver", cluster="eu", reason="Healthy"}', values: 80x20}
  - {series: 'mirror_health{job="mirror-apiserver", cluster="eu", reason="Failed"}', values: 12x20}
  - {series: 'mirror_series_dropped{job="mirror-apiserver", cluster="eu"}', values: 0x20}
  - {series: 'mirror_series_dropped{job="mirror-apiserver", cluster="us"}', values: 7x20}
  - {series: 'mirror_leader{job="mirror-apiserver", cluster="eu"}', values: 1x20}
  - {series: 'mirror_standby_current{job="mirror-apiserver", cluster="eu"}', values: 1x20}
  promql_expr_test:
  - expr: count by (alertname, cluster, remote, reason) (ALERTS{alertstate="firing"})
    eval_time: 18m
    exp_samples:
    - {labels: '{alertname="MirrorClusterDisconnected", cluster="eu", remote="east"}', value: 1}
    - {labels: '{alertname="MirrorTargetsNotWritten", cluster="eu", reason="Forbidden"}', value: 1}
    - {labels: '{alertname="MirrorsUnhealthy", cluster="eu", reason="Failed"}', value: 1}
    - {labels: '{alertname="MirrorSeriesDropped", cluster="us"}', value: 1}
