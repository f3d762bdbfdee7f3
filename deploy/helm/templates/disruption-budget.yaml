apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "leasehold.name" . }}
  labels:
    {{- include "leasehold.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "leasehold.selector" . | nindent 6 }}
