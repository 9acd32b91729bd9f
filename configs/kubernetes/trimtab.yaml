---
# Source: trimtab/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab
  namespace: trimtab
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
---
# Source: trimtab/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: trimtab
  namespace: trimtab
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
data:
  trimtab.toml: |
    state_dir = "/var/lib/trimtab"
    
    [kubernetes]
    bandwidth = false
    max_priority = 0
    max_replicas = 0
    memory = false
    mode = "enforce"
    resize = false
    settle_seconds = 3600
    weights = false

---
# Source: trimtab/templates/account.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
# Source: trimtab/templates/account.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab}
subjects:
  - {kind: ServiceAccount, name: trimtab, namespace: trimtab}

---
# Source: trimtab/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: trimtab
  namespace: trimtab
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: trimtab
      app.kubernetes.io/instance: trimtab
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trimtab
        app.kubernetes.io/instance: trimtab
      annotations:
        checksum/config: 5009288f34d4e7cf3d50025501235c1e1789f71690772eebde3486126279c3a2
        kubectl.kubernetes.io/default-container: agent
    spec:
      serviceAccountName: trimtab
      # To see containers' processes and sockets, and to reach the host's cgroup namespace.
      hostPID: true
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      imagePullSecrets: []
      initContainers:
        # As a sidecar it starts before the agent, and stops after it.
        - name: guardian
          restartPolicy: Always
          image: "localhost/trimtab:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [kubernetes, guardian, /var/lib/trimtab]
          env:
            - {name: TRIMTAB_CGROUP_NAMESPACE, value: /proc/1/ns/cgroup}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_NICE, SYS_PTRACE]
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: state, mountPath: /var/lib/trimtab}
      containers:
        - name: agent
          image: "localhost/trimtab:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [run]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: TRIMTAB_CGROUP_NAMESPACE, value: /proc/1/ns/cgroup}
            - {name: TRIMTAB_GUARDIAN_APART, value: "1"}
          resources: {"requests":{"cpu":"50m","memory":"128Mi"}}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [DAC_OVERRIDE, NET_ADMIN, SYS_ADMIN, SYS_NICE, SYS_PTRACE]
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: state, mountPath: /var/lib/trimtab}
            - {name: config, mountPath: /etc/trimtab, readOnly: true}
      volumes:
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: state, hostPath: {path: "/var/lib/trimtab", type: DirectoryOrCreate}}
        - {name: config, configMap: {name: trimtab}}
