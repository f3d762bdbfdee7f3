apiVersion: v1
kind: Service
metadata:
  name: {{ include "leasehold.name" . }}
  labels:
    {{- include "leasehold.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "leasehold.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
