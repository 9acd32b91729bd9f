apiVersion: v2
name: trimtab
description: Holds pods' latency targets on the least CPU
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
