# Required: the image that scripts/build-container-image made, where your nodes can pull it.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: a Secret with the keys `database` (PostgreSQL's URL), `master.key` (32 random bytes), `AWS_ACCESS_KEY_ID` and
# `AWS_SECRET_ACCESS_KEY`.
secretName: airlock

bucket:
  # Required: s3://NAME or s3://NAME/PREFIX.
  url: ""
  # For a store other than Amazon's.
  endpoint: ""
  region: us-east-1

# Required: the ranges of the cluster's pods, Services and nodes. No sandbox can reach them, whatever its rules say.
clusterRanges: []

# How many nodes take sandboxes. Each has one holder pod. This is not used when autoscaling is enabled.
hosts: 2

# The nodes that run the daemon. They need cgroup v2, and should have KVM.
nodeSelector:
  kubernetes.io/arch: amd64
  kubernetes.io/os: linux
tolerations: []

# A folder of each node, for running guests, a cache and a copy of the image. On XFS or Btrfs a fork copies no disk.
nodeFolder: /var/lib/airlock

# Any other setting of the daemon, by its name in packaging/config.toml, such as `max_running: 32`.
settings: {}

# Files for those settings, by name and content. Each appears in /etc/airlock/files.
files: {}

# More variables for the daemon, such as HTTPS_PROXY, in a container's usual form.
env: []

# The daemon uses the node's network, so these ports are the node's.
ports:
  api: 7700
  metrics: 7701
  peers: 7702

# A Secret of type kubernetes.io/tls. Without one the API is plain HTTP, between the Ingress and the nodes too.
tlsSecretName: ""

daemon:
  # Sandboxes do not count here: see holder.resources.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  priorityClassName: system-node-critical
  podAnnotations: {}

# A holder pod reserves a node's room for sandboxes, and moves them away before the pod ends.
# Any change in this section replaces the holders, which drains each host in turn.
holder:
  # Any image with a POSIX shell, `sleep` and `rm`.
  image: busybox:1.36
  # Set these to what the sandboxes of one node may use.
  resources:
    requests: {cpu: "1", memory: 2Gi}
  drainTimeoutSeconds: 1800

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  # The API's name, such as airlock.example.com.
  host: ""
  # Previews get names under this domain, such as preview.example.com. It should serve nothing else.
  previewDomain: ""
  # A certificate for the API's name and for *.previewDomain.
  tlsSecretName: ""

# A PodMonitor, for the Prometheus operator.
podMonitor:
  enabled: false

# Scales the holders by the metric airlock_cluster_hosts_wanted. An adapter must serve it as an external metric, as the
# maximum over all hosts.
autoscaling:
  enabled: false
  minHosts: 2
  maxHosts: 10
  scaleDownDelaySeconds: 600
