{{- define "trimtab.labels" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "trimtab.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "trimtab.config" -}}
state_dir = "/var/lib/trimtab"

[kubernetes]
{{- range $key, $value := .Values.allow }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- if .Values.allow.max_replicas }}
gossip = { port = {{ int .Values.gossip.port }}, key_file = "/etc/trimtab-gossip/key" }
{{- end }}
{{- with .Values.metrics.port }}

[metrics]
listen = "[::]:{{ int . }}"
{{- end }}
{{- with .Values.extraConfig }}

{{ . }}
{{- end }}
{{- end }}

{{/* Takes the capabilities. AppArmor's default profile forbids writing cgroups. */}}
{{- define "trimtab.privileges" -}}
securityContext:
  runAsUser: 0
  readOnlyRootFilesystem: true
  appArmorProfile: {type: Unconfined}
  seLinuxOptions: {type: spc_t}
  seccompProfile: {type: RuntimeDefault}
  capabilities:
    drop: [ALL]
    add: [{{ join ", " . }}]
{{- end }}

{{/* Takes the name, the namespace, metadata to add, the cluster's rules and the namespace's. */}}
{{- define "trimtab.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: {{ .namespace }}
  {{- .metadata | nindent 2 }}
{{- range $kind, $rules := dict "ClusterRole" .cluster "Role" .own }}
{{- if $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $.name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.namespace }}
  {{- end }}
  {{- $.metadata | nindent 2 }}
rules:
  {{- trim $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $.name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.namespace }}
  {{- end }}
  {{- $.metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.name }}, namespace: {{ $.namespace }}}
{{- end }}
{{- end }}
{{- end }}
