{{- $port := include "mirror.port" . | int }}
{{- $env := dict }}
{{- range .Values.env }}{{ $_ := set $env .name true }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mirror-apiserver
  namespace: {{ .Values.namespace.name | quote }}
  labels:
    app.kubernetes.io/name: mirror-apiserver
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # An old replica stops first, since the new one may need its node's port.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- else }}
  # A new replica has its copy of the mirrors before an old one stops.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: mirror-apiserver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mirror-apiserver
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $evict := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "tmp" }}
      annotations: {{ mergeOverwrite $evict (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: mirror-apiserver
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.dnsPolicy | default (and .Values.hostNetwork "ClusterFirstWithHostNet") }}
      dnsPolicy: {{ . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      # The user is the image's, or the one that OpenShift assigns.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- if lt $port 1024 }}
        sysctls:
        - {name: net.ipv4.ip_unprivileged_port_start, value: "{{ $port }}"}
        {{- end }}
      # Only preferred, so that a cluster of one node runs both replicas.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: mirror-apiserver
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- else }}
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
      {{- end }}
      {{- with .Values.initContainers }}
      initContainers: {{ toJson . }}
      {{- end }}
      containers:
      - name: mirror-apiserver
        image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
        args:
        - --config-namespace=$(POD_NAMESPACE)
        - --leader-elect
        - --leader-elect-resource-namespace=$(POD_NAMESPACE)
        - --advertise-address=$(POD_IP)
        - --secure-port={{ $port }}
        - --shutdown-delay-duration=5s
        {{- if .Values.certManager.enabled }}
        - --tls-cert-file=/tls/tls.crt
        - --tls-private-key-file=/tls/tls.key
        {{- else }}
        - --serving-cert-secret=$(POD_NAMESPACE)/mirror-apiserver-tls
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        {{- if not $env.GOMEMLIMIT }}
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: "1"}
        {{- end }}
        {{- if not $env.HOME }}
        # Exec plugins keep caches there.
        - {name: HOME, value: /tmp}
        {{- end }}
        {{- range .Values.env }}
        - {{ toJson . }}
        {{- end }}
        ports:
        - {name: https, containerPort: {{ $port }} }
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
        resources: {{ toJson .Values.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if .Values.certManager.enabled }}
        - {name: tls, mountPath: /tls, readOnly: true}
        {{- end }}
        {{- range .Values.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - {name: tmp, emptyDir: {sizeLimit: 128Mi}}
      {{- if .Values.certManager.enabled }}
      - {name: tls, secret: {secretName: mirror-apiserver-tls}}
      {{- end }}
      {{- range .Values.volumes }}
      - {{ toJson . }}
      {{- end }}
