{{- if .Values.metrics.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "leasehold.name" . }}
  labels:
    {{- include "leasehold.labels" . | nindent 4 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "leasehold.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: 15s
      {{- if .Values.tls.secret }}
      scheme: https
      # A certificate does not name the pods' addresses, and /metrics holds no secret.
      tlsConfig: {insecureSkipVerify: true}
      {{- end }}
{{- end }}
{{- if .Values.metrics.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "leasehold.name" . }}
  labels:
    {{- include "leasehold.labels" . | nindent 4 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
