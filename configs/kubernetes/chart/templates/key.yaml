{{- if .Values.allow.max_replicas }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trimtab.labels" . | nindent 4 }}
data:
  key: {{ with .Values.gossip.key }}{{ b64enc . }}{{ else }}{{ dig "data" "key" (randBytes 32 | b64enc) $kept }}{{ end }}
{{- end }}
