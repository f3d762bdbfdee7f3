{{- define "leasehold.name" -}}
{{- ternary .Release.Name (printf "%s-leasehold" .Release.Name) (contains "leasehold" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "leasehold.selector" -}}
app.kubernetes.io/name: leasehold
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "leasehold.labels" -}}
{{ include "leasehold.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Each Secret that is in use: its folder under /etc/leasehold, and the flag for each of its keys. */}}
{{- define "leasehold.secrets" -}}
{{- $all := dict
  "redis-url" (list .Values.redis.urlSecret (dict "url" "REDIS_URL_FILE"))
  "redis-password" (list .Values.redis.passwordSecret (dict "password" "REDIS_PASSWORD_FILE"))
  "redis-ca" (list .Values.redis.caSecret (dict "ca.crt" "REDIS_CA"))
  "redis-client" (list .Values.redis.clientCertSecret (dict "tls.crt" "REDIS_CERT" "tls.key" "REDIS_KEY"))
  "admin-key" (list .Values.auth.adminKeySecret (dict "key" "ADMIN_KEY_FILE"))
  "keys" (list .Values.auth.keysSecret (dict "keys.toml" "KEYS_FILE"))
  "notify" (list .Values.notify.urlSecret (dict "urls" "NOTIFY_URL_FILE"))
  "notify-signing" (list .Values.notify.signingSecret (dict "secret" "NOTIFY_SECRET_FILE"))
  "tls" (list .Values.tls.secret (dict "tls.crt" "TLS_CERT" "tls.key" "TLS_KEY")) -}}
{{- $used := dict -}}
{{- range $folder, $secret := $all -}}
{{- if first $secret -}}
{{- $_ := set $used $folder (dict "name" (first $secret) "files" (last $secret)) -}}
{{- end -}}
{{- end -}}
{{- toJson $used -}}
{{- end -}}
