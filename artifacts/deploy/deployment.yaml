apiVersion: apps/v1
kind: Deployment
metadata:
  name: mirror-apiserver
  namespace: mirror-system
  labels:
    app.kubernetes.io/name: mirror-apiserver
spec:
  replicas: 2
  # A new replica has its copy of the mirrors before an old one stops.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: mirror-apiserver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mirror-apiserver
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
    spec:
      serviceAccountName: mirror-apiserver
      # The user is the image's, or the one that OpenShift assigns.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # Only preferred, so that a cluster of one node runs both replicas.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: mirror-apiserver
      # A spread by zone would disregard every node that has no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 50
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: mirror-apiserver
      containers:
      - name: mirror-apiserver
        image: mirror-apiserver:dev
        args:
        - --config-namespace=$(POD_NAMESPACE)
        - --leader-elect
        - --leader-elect-resource-namespace=$(POD_NAMESPACE)
        - --advertise-address=$(POD_IP)
        - --secure-port=8443
        - --shutdown-delay-duration=5s
        - --serving-cert-secret=$(POD_NAMESPACE)/mirror-apiserver-tls
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: "1"}
        # Exec plugins keep caches there.
        - {name: HOME, value: /tmp}
        ports:
        - {name: https, containerPort: 8443}
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 3
        resources:
          requests: {cpu: 100m, memory: 192Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: tmp, emptyDir: {sizeLimit: 128Mi}}
