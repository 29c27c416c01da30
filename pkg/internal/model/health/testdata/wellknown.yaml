# One item for each entry of the table: the kinds that it covers, and the verdict on each status.
# A condition is written as Type=Status or Type=Status/Reason. Every object is at generation 2.
- kinds: [argoproj.io/Application]
  cases:
  - {want: Healthy, status: {health: {status: Healthy}, sync: {status: Synced}, conditions: [OrphanedResourceWarning=]}}
  - {want: "Failed: Degraded", status: {health: {status: Degraded}, sync: {status: Synced}}}
  - {want: "InProgress: OutOfSync", status: {health: {status: Healthy}, sync: {status: OutOfSync}}}
  - {want: "Unhealthy: SyncError", status: {health: {status: Healthy}, sync: {status: Synced}, conditions: [SyncError=]}}
  - {want: Unhealthy, status: {health: {status: Healthy}, sync: {status: Synced}, operationState: {phase: Failed}}}
  - {want: InProgress}
  - want: GenerationNotObserved
    spec: {source: {targetRevision: v2}}
    status: {health: {status: Healthy}, sync: {status: Synced, comparedTo: {source: {targetRevision: v1}}}}
  - want: Healthy
    spec: {sources: [{targetRevision: v2}]}
    status: {health: {status: Healthy}, sync: {status: Synced, comparedTo: {source: {}, sources: [{targetRevision: v2}]}}}
- kinds: [monitoring.coreos.com/ServiceMonitor]
  cases: [{want: InProgress, status: {bindings: [{conditions: [Accepted=False]}]}}]
- kinds: [argoproj.io/Rollout]
  cases:
  - {want: Healthy, status: {observedGeneration: "2", phase: Healthy, readyReplicas: 1, updatedReplicas: 1}}
  - {want: Failed, status: {phase: Degraded, abort: true, conditions: [Available=True]}}
  - {want: "InProgress: 1 of 3 updated", spec: {replicas: 3}, status: {readyReplicas: 3, updatedReplicas: 1}}
  - {want: "Unhealthy: Paused", status: {phase: Paused, conditions: [Available=True]}}
  - {want: GenerationNotObserved, status: {observedGeneration: "1", phase: Healthy}}
- kinds:
  - kustomize.toolkit.fluxcd.io/Kustomization
  - source.toolkit.fluxcd.io/HelmRepository
  - cluster.x-k8s.io/Machine
  - s3.aws.crossplane.io/Bucket
  - s3.aws.upbound.io/Bucket
  - apiextensions.crossplane.io/Usage
  - cert-manager.io/Certificate
  - external-secrets.io/ExternalSecret
  - keda.sh/ScaledJob
  - keda.sh/ScaledObject
  - serving.knative.dev/Service
  cases:
  - {want: Healthy, status: {conditions: [Ready=True, Active=False], atProvider: {state: stopped}}}
  - {want: "InProgress: Creating", status: {conditions: [Ready=False/Creating]}}
  - {want: "InProgress: there is no condition Ready yet", status: {conditions: [Synced=True]}}
  - {want: "Unhealthy: ReconcileError", status: {conditions: [Ready=True, Synced=False/ReconcileError]}}
  - {want: "Failed: RetriesExceeded", status: {conditions: [Ready=False, Stalled=True/RetriesExceeded]}}
- kinds: [source.toolkit.fluxcd.io/HelmRepository]
  cases: [{want: Healthy, spec: {type: oci}}]
- kinds: [keda.sh/ScaledObject]
  cases: [{want: Unhealthy, status: {conditions: [Ready=True, Fallback=True]}}]
- kinds:
  - notification.toolkit.fluxcd.io/Alert
  - notification.toolkit.fluxcd.io/Provider
  - gateway.networking.k8s.io/ReferenceGrant
  - cluster.x-k8s.io/ClusterClass
  - aws.crossplane.io/ProviderConfig
  - aws.crossplane.io/ClusterProviderConfig
  - aws.crossplane.io/ProviderConfigUsage
  - aws.crossplane.io/StoreConfig
  - aws.upbound.io/ProviderConfig
  - aws.upbound.io/ProviderConfigUsage
  - aws.upbound.io/StoreConfig
  - aws.m.upbound.io/ClusterProviderConfig
  - pkg.crossplane.io/DeploymentRuntimeConfig
  - apiextensions.crossplane.io/Composition
  - monitoring.coreos.com/ServiceMonitor
  - keda.sh/TriggerAuthentication
  cases:
  - {want: Healthy}
  - {want: InProgress, status: {conditions: [Ready=False]}}
- kinds: [gateway.networking.k8s.io/GatewayClass]
  cases:
  - {want: Healthy, status: {conditions: [Accepted=True]}}
  - {want: "InProgress: Pending", status: {conditions: [Accepted=Unknown/Pending]}}
- kinds: [gateway.networking.k8s.io/Gateway, gateway.networking.k8s.io/ListenerSet]
  cases:
  - {want: Healthy, status: {conditions: [Accepted=True, Programmed=True], listeners: [{conditions: [Conflicted=False]}]}}
  - {want: InProgress, status: {conditions: [Accepted=True]}}
  - {want: Unhealthy, status: {conditions: [Accepted=True, Programmed=True], listeners: [{conditions: [Conflicted=True]}]}}
- kinds:
  - gateway.networking.k8s.io/HTTPRoute
  - gateway.networking.k8s.io/GRPCRoute
  - gateway.networking.k8s.io/TLSRoute
  - gateway.networking.k8s.io/TCPRoute
  - gateway.networking.k8s.io/UDPRoute
  cases:
  - {want: Healthy, status: {parents: [{conditions: [Accepted=True, ResolvedRefs=True]}]}}
  - {want: "InProgress: BackendNotFound", status: {parents: [{conditions: [Accepted=True, ResolvedRefs=False/BackendNotFound]}]}}
  - {want: InProgress, status: {parents: [{conditions: [Accepted=True]}, {conditions: [Accepted=False]}]}}
  - {want: "InProgress: 1 of 2 parents have reported", spec: {parentRefs: [{}, {}]}, status: {parents: [{conditions: [Accepted=True]}]}}
  - {want: InProgress, status: {parents: []}}
- kinds: [gateway.networking.k8s.io/BackendTLSPolicy]
  cases:
  - {want: Healthy, status: {ancestors: [{conditions: [Accepted=True]}]}}
  - {want: InProgress, status: {ancestors: [{}]}}
- kinds: [cluster.x-k8s.io/Cluster]
  cases:
  - {want: Healthy, status: {phase: Provisioned, conditions: [Available=True, RollingOut=False, Paused=False]}}
  - {want: Healthy, status: {phase: Provisioned, conditions: [Ready=True]}}
  - {want: InProgress, status: {phase: Provisioned, conditions: [Available=False]}}
  - {want: InProgress, status: {phase: Provisioned, conditions: [Available=True, RollingOut=True]}}
  - {want: InProgress, status: {phase: Provisioned}}
- kinds: [cluster.x-k8s.io/MachineHealthCheck]
  cases:
  - {want: Healthy, status: {currentHealthy: 3, expectedMachines: 3, conditions: [RemediationAllowed=True]}}
  - {want: "InProgress: 1 of 3 healthy", status: {currentHealthy: 1, expectedMachines: 3, conditions: [RemediationAllowed=True]}}
- kinds: [cluster.x-k8s.io/MachineDeployment]
  cases:
  - {want: Healthy, spec: {replicas: 2}, status: {phase: Running, readyReplicas: 2}}
  - {want: "InProgress: 1 of 2 ready", spec: {replicas: 2}, status: {phase: Running, readyReplicas: 1}}
  - {want: InProgress}
- kinds: [addons.cluster.x-k8s.io/ClusterResourceSet]
  cases:
  - {want: Healthy, status: {conditions: [ResourcesApplied=True]}}
  - {want: "Unhealthy: ApplyFailed", status: {conditions: [ResourcesApplied=False/ApplyFailed]}}
- kinds: [pkg.crossplane.io/Provider, pkg.crossplane.io/Configuration, pkg.crossplane.io/Function]
  cases:
  - {want: Healthy, status: {conditions: [Installed=True, Healthy=True]}}
  - {want: InProgress, status: {conditions: [Healthy=True]}}
- kinds: [pkg.crossplane.io/ProviderRevision, pkg.crossplane.io/ConfigurationRevision, pkg.crossplane.io/FunctionRevision]
  cases:
  - {want: Healthy, status: {conditions: [RevisionHealthy=True]}}
  - {want: InProgress, status: {conditions: [RevisionHealthy=True, RuntimeHealthy=False]}}
- kinds: [apiextensions.crossplane.io/CompositeResourceDefinition]
  cases:
  - {want: Healthy, status: {conditions: [Established=True]}}
  - {want: InProgress}
- kinds:
  - monitoring.coreos.com/Prometheus
  - monitoring.coreos.com/PrometheusAgent
  - monitoring.coreos.com/Alertmanager
  - monitoring.coreos.com/ThanosRuler
  cases:
  - {want: Healthy, status: {conditions: [Available=True, Reconciled=True]}}
  - {want: "InProgress: SomePodsNotReady", status: {conditions: [Available=Degraded/SomePodsNotReady, Reconciled=True]}}
