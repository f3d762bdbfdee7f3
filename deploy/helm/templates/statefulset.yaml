{{- if ne (len (compact (list .Values.redis.url .Values.redis.urlSecret))) 1 }}
{{- fail "Set redis.url or redis.urlSecret, and not both." }}
{{- end }}
{{- if ne (len (compact (list .Values.auth.adminKeySecret .Values.auth.keysSecret .Values.auth.none))) 1 }}
{{- fail "Set exactly one of auth.adminKeySecret, auth.keysSecret and auth.none." }}
{{- end }}
{{- if index .Values.flags "notify-url" }}
{{- fail "A webhook's URL is a secret. Put it in a Secret, and name that in notify.urlSecret." }}
{{- end }}
{{- $name := include "leasehold.name" . }}
{{- $secrets := include "leasehold.secrets" . | fromJson }}
{{- $scheme := ternary "HTTPS" "HTTP" (hasKey $secrets "tls") }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $flags := dict "listen" "[::]:7420" "state-dir" "/var/lib/leasehold" "stop-delay" "5s" "log-format" "json" "min-replicas" .Values.redis.minReplicas "redis-url" .Values.redis.url }}
{{- if not .Values.state.enabled }}
{{- $_ := set $flags "force-recovery-after" .Values.state.forceRecoveryAfter }}
{{- end }}
{{- if .Values.auth.none }}
{{- $_ := set $flags "no-auth" true }}
{{- $_ = set $flags "allow-host" (printf "%s,%s.svc,%s.svc.cluster.local" $service $service $service) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "leasehold.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}
  # After an outage each server awaits the others, so they start together. Updates go one by one.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "leasehold.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "leasehold.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "leasehold.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: leasehold
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            {{- range $flag, $value := mergeOverwrite $flags .Values.flags }}
            {{- if not (or (kindIs "invalid" $value) (eq (toString $value) "")) }}
            - name: LEASEHOLD_{{ $flag | upper | replace "-" "_" }}
              {{- /* Helm reads numbers as floats, and would write a million as 1e+06. */}}
              value: {{ ternary (int64 $value | toString) (toString $value) (kindIs "float64" $value) | quote }}
            {{- end }}
            {{- end }}
            {{- range $folder, $secret := $secrets }}
            {{- range $file, $flag := $secret.files }}
            - name: LEASEHOLD_{{ $flag }}
              value: /etc/leasehold/{{ $folder }}/{{ $file }}
            {{- end }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7420}
          # After a crash or an upgrade, a large copy is read whole before the server listens.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
          # It does not ask Redis, because a restart in an outage would forget the short leases.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/leasehold}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/leasehold/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret: {secretName: {{ $secret.name | quote }}, defaultMode: 288}
        {{- end }}
  {{- if not .Values.state.enabled }}
        - {name: state, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.state.size | quote }}}
  {{- end }}
