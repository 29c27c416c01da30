# The Secret mirror-agent has the cluster's `name` on the host, and a `kubeconfig` for the host.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mirror-agent
  namespace: mirror-system
  labels:
    app.kubernetes.io/name: mirror-agent
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: mirror-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mirror-agent
    spec:
      serviceAccountName: mirror-agent
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: agent
        image: mirror-apiserver:dev
        args:
        - agent
        - --name=$(CLUSTER_NAME)
        - --host-kubeconfig=/host/kubeconfig
        - --host-kubeconfig-secret=$(POD_NAMESPACE)/mirror-agent
        - --health-address=:8080
        env:
        - name: CLUSTER_NAME
          valueFrom:
            secretKeyRef: {name: mirror-agent, key: name}
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        # An update stops the old Pod only once the new one has a tunnel.
        readinessProbe:
          httpGet: {port: 8080, path: /readyz}
          periodSeconds: 2
        resources:
          requests: {cpu: 10m, memory: 48Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: host, mountPath: /host, readOnly: true}
      volumes:
      - {name: host, secret: {secretName: mirror-agent}}
