apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "trimtab.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "trimtab.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "trimtab.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "trimtab.config" . | sha256sum }}
        kubectl.kubernetes.io/default-container: agent
    spec:
      serviceAccountName: {{ .Release.Name }}
      # To see containers' processes and sockets, and to reach the host's cgroup namespace.
      hostPID: true
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      initContainers:
        # As a sidecar it starts before the agent, and stops after it.
        - name: guardian
          restartPolicy: Always
          {{- include "trimtab.image" . | nindent 10 }}
          args: [kubernetes, guardian, /var/lib/trimtab]
          env:
            - {name: TRIMTAB_CGROUP_NAMESPACE, value: /proc/1/ns/cgroup}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          {{- $shaping := ternary (list "NET_ADMIN") list .Values.allow.bandwidth }}
          {{- include "trimtab.privileges" (concat (list "SYS_ADMIN" "SYS_NICE" "SYS_PTRACE") $shaping) | nindent 10 }}
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: state, mountPath: /var/lib/trimtab}
      containers:
        - name: agent
          {{- include "trimtab.image" . | nindent 10 }}
          args: [run]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: TRIMTAB_CGROUP_NAMESPACE, value: /proc/1/ns/cgroup}
            - {name: TRIMTAB_GUARDIAN_APART, value: "1"}
            {{- if .Values.allow.max_replicas }}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          {{- include "trimtab.privileges" (list "DAC_OVERRIDE" "NET_ADMIN" "SYS_ADMIN" "SYS_NICE" "SYS_PTRACE") | nindent 10 }}
          {{- with .Values.metrics.port }}
          ports:
            - {name: metrics, containerPort: {{ int . }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          {{- end }}
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: state, mountPath: /var/lib/trimtab}
            - {name: config, mountPath: /etc/trimtab, readOnly: true}
            {{- if .Values.allow.max_replicas }}
            - {name: key, mountPath: /etc/trimtab-gossip, readOnly: true}
            {{- end }}
      volumes:
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: state, hostPath: {path: {{ .Values.stateDir | quote }}, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: {{ .Release.Name }}}}
        {{- if .Values.allow.max_replicas }}
        - {name: key, secret: {secretName: {{ .Release.Name }}, defaultMode: 256}}
        {{- end }}
