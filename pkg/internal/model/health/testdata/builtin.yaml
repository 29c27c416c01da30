# The format is that of wellknown.yaml.
- kinds: [ConfigMap, Secret, ResourceQuota, rbac.authorization.k8s.io/Role, Service, batch/CronJob]
  cases:
  - {want: Healthy}
  - {want: Terminating, metadata: {deletionTimestamp: "2027-01-01T00:00:00Z"}}
- kinds: [apps/Deployment, apps/StatefulSet, apps/ReplicaSet, ReplicationController]
  spec: {replicas: 3}
  cases:
  - {want: Healthy, status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 3, availableReplicas: 3}}
  - {want: Healthy, spec: {replicas: 0}, status: {observedGeneration: 2}}
  - {want: "InProgress: 1 of 3 ready", status: {observedGeneration: 2, readyReplicas: 1, updatedReplicas: 3}}
  - {want: "InProgress: 2 of 3 available", status: {observedGeneration: 2, readyReplicas: 3, updatedReplicas: 3, availableReplicas: 2}}
  - {want: "InProgress: 1 too many", status: {observedGeneration: 2, replicas: 4, readyReplicas: 3, updatedReplicas: 3, availableReplicas: 3}}
  - {want: GenerationNotObserved, status: {readyReplicas: 3, updatedReplicas: 3, availableReplicas: 3}}
- kinds: [apps/Deployment]
  cases:
  - {want: "InProgress: 0 of 1 updated", status: {observedGeneration: 2, readyReplicas: 1, availableReplicas: 1}}
  - {want: "Failed: ProgressDeadlineExceeded", status: {observedGeneration: 2, conditions: [Progressing=False/ProgressDeadlineExceeded]}}
  - {want: "Unhealthy: FailedCreate", status: {observedGeneration: 2, conditions: [ReplicaFailure=True/FailedCreate]}}
- kinds: [apps/StatefulSet]
  cases:
  - {want: Healthy, spec: {replicas: 3, updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, readyReplicas: 3}}
  - {want: "InProgress: 0 of 3 ready", spec: {replicas: 3, updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2}}
  - want: Healthy
    spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}
    status: {observedGeneration: 2, readyReplicas: 3, updatedReplicas: 1, currentRevision: a, updateRevision: b}
  - want: "InProgress: 0 of 1 updated"
    spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}
    status: {observedGeneration: 2, readyReplicas: 3}
- kinds: [apps/DaemonSet]
  cases:
  - {want: "InProgress: 0 of 2 updated", status: {observedGeneration: 2, desiredNumberScheduled: 2, numberReady: 2, numberAvailable: 2}}
  - want: Healthy
    spec: {updateStrategy: {type: OnDelete}}
    status: {observedGeneration: 2, desiredNumberScheduled: 2, numberReady: 2, numberAvailable: 2}
  - {want: "InProgress: 0 of 2 ready", spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 2}}
- kinds: [Pod]
  spec: {containers: [{}, {}]}
  cases:
  - {want: Healthy, status: {phase: Running, conditions: [Ready=True]}}
  - {want: Healthy, status: {phase: Succeeded, conditions: [Ready=False/PodCompleted]}}
  - {want: "InProgress: 1 of 2 ready", status: {phase: Running, containerStatuses: [{ready: true}, {ready: false}]}}
  - {want: "Failed: CrashLoopBackOff", status: {phase: Pending, initContainerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}}
  - {want: "InProgress: ImagePullBackOff", status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}}
  - {want: "InProgress: Unschedulable", status: {phase: Pending, conditions: [PodScheduled=False/Unschedulable]}}
  - {want: "Failed: Evicted", status: {phase: Failed, reason: Evicted}}
- kinds: [batch/Job]
  cases:
  - {want: Healthy, status: {conditions: [Complete=True]}}
  - {want: "InProgress: 0 of 1 succeeded", status: {active: 1}}
  - {want: "Failed: BackoffLimitExceeded", status: {conditions: [Failed=True/BackoffLimitExceeded]}}
- kinds: [batch/CronJob]
  cases:
  - {want: Unhealthy, status: {lastScheduleTime: "2027-01-02T00:00:00Z", lastSuccessfulTime: "2027-01-01T00:01:00Z"}}
  - {want: Healthy, status: {lastScheduleTime: "2027-01-02T00:00:00Z", active: [{}]}}
- kinds: [Service, networking.k8s.io/Ingress]
  spec: {type: LoadBalancer}
  cases:
  - {want: Healthy, status: {loadBalancer: {ingress: [{hostname: example.com}]}}}
  - {want: InProgress, status: {loadBalancer: {ingress: [{}]}}}
- kinds: [PersistentVolumeClaim, PersistentVolume]
  cases:
  - {want: Healthy, status: {phase: Bound}}
  - {want: "InProgress: Released", status: {phase: Released}}
  - {want: "Failed: Lost", status: {phase: Lost}}
- kinds: [Namespace]
  cases: [{want: Healthy, status: {phase: Active}}]
- kinds: [Node]
  cases:
  - {want: Healthy, status: {conditions: [Ready=True, DiskPressure=False, NetworkUnavailable=False]}}
  - {want: Unhealthy, status: {conditions: [Ready=True, DiskPressure=True]}}
- kinds: [autoscaling/HorizontalPodAutoscaler]
  cases:
  - {want: Healthy, status: {conditions: [AbleToScale=True, ScalingActive=True, ScalingLimited=True]}}
  - {want: Healthy, status: {conditions: [AbleToScale=True, ScalingActive=False/ScalingDisabled]}}
  - {want: Unhealthy, status: {conditions: [AbleToScale=True, ScalingActive=False/FailedGetResourceMetric]}}
- kinds: [policy/PodDisruptionBudget]
  cases:
  - {want: Healthy, status: {observedGeneration: 2, currentHealthy: 2, desiredHealthy: 2}}
  - {want: "InProgress: 1 of 2 healthy", status: {observedGeneration: 2, currentHealthy: 1, desiredHealthy: 2}}
- kinds: [certificates.k8s.io/CertificateSigningRequest, storage.k8s.io/VolumeAttachment]
  cases:
  - {want: Healthy, status: {certificate: YQ==, attached: true}}
  - {want: InProgress, status: {attached: false}}
- kinds: [apiextensions.k8s.io/CustomResourceDefinition, apiregistration.k8s.io/APIService]
  cases:
  - {want: Healthy, status: {conditions: [Established=True, Available=True]}}
  - {want: InProgress}
- kinds: [mirror.example.io/InputMirror]
  cases:
  - {want: Healthy, status: {conditions: [Healthy=True], data: {status: {observedGeneration: 7}}}}
  - {want: Healthy, status: {conditions: [Synced=False/SourceNotFound, Ready=True/OptionalAbsent]}}
  - {want: Failed, status: {conditions: [Healthy=False/Failed]}}
  - {want: NoHealthRule, status: {conditions: [Healthy=Unknown/NoHealthRule]}}
  - {want: Unhealthy, status: {conditions: [Healthy=False/Invented]}}
