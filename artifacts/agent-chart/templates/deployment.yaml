# The Secret mirror-agent has the cluster's `name` on the host, and a `kubeconfig` for the host.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mirror-agent
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: mirror-agent
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: mirror-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mirror-agent
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: mirror-agent
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: agent
        image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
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
        {{- range .Values.env }}
        - {{ toJson . }}
        {{- end }}
        # An update stops the old Pod only once the new one has a tunnel.
        readinessProbe:
          httpGet: {port: 8080, path: /readyz}
          periodSeconds: 2
        {{- with .Values.resources }}
        resources: {{ toJson . }}
        {{- end }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: host, mountPath: /host, readOnly: true}
      volumes:
      - {name: host, secret: {secretName: mirror-agent}}
