image:
  # `cargo xtask dist` builds it under this name. Import it on each node, or push it to a registry
  # of yours and name that here.
  repository: localhost/trimtab
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The config's [kubernetes] table: what an annotation may ask. docs/kubernetes.md has each key.
allow:
  mode: enforce
  max_priority: 0
  weights: false
  memory: false
  bandwidth: false
  # This one lets the agents resize pods, and adds a job that restores requests on uninstall.
  resize: false
  settle_seconds: 3600
  # Above 0, this lets the agents gossip and scale workloads.
  max_replicas: 0

gossip:
  port: 7946
  # From `trimtab keygen`. If empty, the first install makes one. Set it if you use `helm template`.
  key: ""

metrics:
  # Metrics and health checks are served on this port of each agent's pod. 0 serves nothing.
  port: 0

# More of the config, as TOML.
extraConfig: ""

# On each node: the journal of original limits, the history and the control socket.
stateDir: /var/lib/trimtab

# The agent has no CPU limit, since one that is throttled answers late.
resources:
  requests: {cpu: 50m, memory: 128Mi}
priorityClassName: system-node-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
