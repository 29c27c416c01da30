# The format is that of wellknown.yaml.
- kinds: [example.com/Database]
  cases:
  - {want: NoHealthRule}
  - {want: NoHealthRule, status: {phase: Accepted}}
  - {want: "InProgress: 0 of 3 ready", status: {state: ready, ready: 0, size: 3}}
  - {want: NoHealthRule, status: {endpoint: db.example.com, phase: Tuesday, conditions: [Initialized=True, DiskReady=True]}}
  - {want: NoHealthRule, status: {conditions: 7, primary: {phase: Running}}}
  - {want: Healthy, status: {conditions: [Ready=True, Degraded=False, NoErrors=True, Upgradeable=False, Running=False]}}
  - {want: Healthy, status: {conditions: [Available=True, Progressing=True/NewReplicaSetAvailable]}}
  - {want: Healthy, status: {phase: Running, desiredState: Stopped, history: [{state: Failed}]}}
  - {want: Healthy, status: {ready: true, error: ""}}
  - {want: Healthy, status: {ingress: [{conditions: [Admitted=True]}]}}
  - {want: Healthy, status: {health: green, copy: {metadata: {}, status: {observedGeneration: 9, phase: Failed}}}}
  - {want: Healthy, status: {conditions: [Ready=True, Warning=True, NoWarnings=True, PoolHealthy=Unknown]}}
  - {want: Healthy, status: {conditions: [{type: example.com/ResourceSynced, status: "True"}]}}
  - {want: "InProgress: DiskReady is not True", status: {conditions: [Ready=True, DiskReady=False]}}
  - {want: "InProgress: 1 of 3 ready", status: {phase: Running, readyInstances: 1, instances: 3}}
  - {want: "InProgress: 0 of 3 ready", status: {phase: Running, ready: 0/3}}
  - {want: "InProgress: 1 of 3 available", status: {phase: Running, replicas: 3, unavailableReplicas: 2}}
  - {want: "Unhealthy: ArchivingFailing", status: {conditions: [Ready=True, Archiving=False/ArchivingFailing]}}
  - {want: Failed, status: {conditions: [Completed=True/Failed]}}
  - {want: Failed, status: {ready: true, state: ROLLED_BACK}}
  - {want: InProgress, status: {conditions: [Available=True, Progressing=True]}}
  - {want: "InProgress: Resharding", status: {phase: Resharding, conditions: [Ready=True]}}
  - {want: "InProgress: WaitingForReady", status: {phase: WaitingForReady}}
  - {want: "InProgress: 1 of 3 ready", spec: {replicas: 3}, status: {phase: Running, readyReplicas: 1}}
  - {want: InProgress, status: {conditions: [Synced=True/ReconcileSuccess]}}
  - {want: "Unhealthy: NotReady is True", status: {conditions: [NotReady=True]}}
  - {want: Unhealthy, status: {conditions: [Available=True, Degraded=True]}}
  - {want: Unhealthy, status: {phase: Ready, errorMessage: secret}}
  - {want: "Unhealthy: Error", status: {phase: Ready, shards: {a: {state: Error}}}}
  - {want: "Unhealthy: the phase is not a healthy one", status: {phase: Ready, storage: {health: HEALTH_WARN}}}
  - {want: "Failed: UpdateFailed", status: {DatabaseStatus: UpdateFailed}}
  - {want: "Failed: the phase is a failure", status: {state: "failed: the password is secret"}}
  - {want: GenerationNotObserved, status: {phase: Ready, shards: [{a: {b: {observedGeneration: 1}}}]}}
  - {want: GenerationNotObserved, status: {observedGeneration: 2, conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}
  - want: Healthy
    status:
      observedGeneration: 5f7c9d
      conditions: [{type: Ready, status: "True", observedGeneration: 2}, {type: Released, status: "True", observedGeneration: 1}]
- kinds: [example.com/ImportJob, example.com/PipelineRun]
  cases:
  - {want: "InProgress: Running", status: {phase: Running}}
  - {want: Healthy, status: {phase: Completed, steps: [{phase: Failed}, {phase: Succeeded}]}}
  - {want: NoHealthRule, status: {conditions: [Accepted=True, Running=True]}}
  - {want: Failed, status: {conditions: [Succeeded=False]}}
