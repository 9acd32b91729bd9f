{{- define "trimtab.restoreRules" }}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- end }}

{{- /* It runs once the agents have lost their rights, so none can lower a request again. */}}
{{- if .Values.allow.resize }}
{{- $name := printf "%s-restore" .Release.Name }}
{{- $hook := "annotations:\n  helm.sh/hook: post-delete\n  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded" }}
{{- include "trimtab.account" (dict "name" $name "namespace" .Release.Namespace "metadata" $hook
  "cluster" (include "trimtab.restoreRules" .)
  "own" "- {apiGroups: [\"\"], resources: [configmaps], verbs: [list, delete]}") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  # Its log names the pods that were not restored.
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      nodeSelector: {{ toJson .Values.nodeSelector }}
      # One that tolerated every taint could be placed on a node that is down.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        {{- range .Values.tolerations }}
        {{- if .key }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      containers:
        # It requests nothing, so it takes no room from the pods that it restores.
        - name: restore
          {{- include "trimtab.image" . | nindent 10 }}
          args: [kubernetes, restore]
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
{{- end }}
