apiVersion: v2
name: airlock
description: Sandboxes for AI agents, with API keys and network rules outside them
type: application
version: 0.2.0
kubeVersion: ">=1.25.0-0"
