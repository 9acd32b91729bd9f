{{- define "trimtab.clusterRules" }}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- if .Values.allow.resize }}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
{{- end }}
{{- if .Values.allow.max_replicas }}
- {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [get, update]}
{{- end }}
{{- if or .Values.allow.resize .Values.allow.max_replicas }}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list]}
{{- end }}
{{- end }}

{{- define "trimtab.ownRules" }}
{{- if .Values.allow.resize }}
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, update]}
{{- end }}
{{- if .Values.allow.max_replicas }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{{- end }}
{{- end }}

{{- $metadata := printf "labels:%s" (include "trimtab.labels" . | nindent 2) }}
{{- include "trimtab.account" (dict "name" .Release.Name "namespace" .Release.Namespace "metadata" $metadata
  "cluster" (include "trimtab.clusterRules" .) "own" (include "trimtab.ownRules" .)) }}
