apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trimtab.labels" . | nindent 4 }}
data:
  trimtab.toml: |
    {{- include "trimtab.config" . | nindent 4 }}
