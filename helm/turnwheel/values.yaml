# No secret goes in these values. Each `...Secret` names a key of a Secret that you made. Where it says
# "generated" and its name is empty, the chart makes a random value once and keeps it across upgrades.

# Built from deploy/Dockerfile, with your tools added. No image is published.
image:
  repository: turnwheel
  # The chart's appVersion if empty.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The module that defines your Runtime and, for Flower, `app = runtime.celery`.
module: example_tools
runtime: runtime

fullnameOverride: ""

# The prefix of every Redis key. Backend services must use the same one.
prefix: turnwheel

# Variables for workers, the gateway and Flower. A value is text, a number, or a `valueFrom` source:
#   TURNWHEEL_MAX_BACKLOG: 50000
#   DATABASE_URL: {secretKeyRef: {name: shop, key: url}}
env: {}

# Additions to the model catalog, in the form of a TURNWHEEL_CATALOG file.
catalog: {}

webhook:
  url: ""
  # Required with a URL.
  signingSecret: {name: "", key: webhook-secret}

# One Deployment for each entry. An entry may override anything under `worker`.
# To drop the default pool, set it to null.
pools:
  default: {}

worker:
  replicas: 2
  # `model`, `tools`, or a tool's own queue. Empty means all of them.
  queues: []
  toolSlots: 64
  modelSlots: 512
  # How long a stopping worker lets its tools run. Keep it at or above your longest tool timeout.
  # The pod's grace period is 30 seconds more.
  drainSeconds: 300
  # How long importing your module and connecting to Redis and its MCP servers may take.
  startupSeconds: 180
  # Mounts the workspace volume, and relaxes the pod's confinement so that the shell's sandbox can start.
  workspace: false
  # Needs KEDA and `monitoring.serviceMonitor`. It replaces `replicas`.
  autoscaling:
    enabled: false
    prometheusUrl: ""
    # The name of a KEDA TriggerAuthentication that holds a bearer token for Prometheus.
    authentication: ""
    minReplicas: 2
    maxReplicas: 10
    # Queued plus running tasks, as a share of the pool's slots.
    targetUtilization: 0.7
  maxUnavailable: 1
  env: {}
  # Provider keys go here, and so reach no other pod: [{secretRef: {name: provider-keys}}]
  envFrom: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Used by pools with `workspace: true`.
workspace:
  # The queue of your Workspace. Needed only if such a pool shares another tool queue with a pool without.
  queue: ""
  existingClaim: ""
  storageClass: ""
  # ReadWriteOnce serves only if all of those pools' pods share a node.
  accessMode: ReadWriteMany
  size: 20Gi
  # Use Localhost profiles that allow user namespaces and mounts, if your nodes have them.
  seccompProfile: {type: Unconfined}
  appArmorProfile: {type: Unconfined}

gateway:
  enabled: true
  replicas: 2
  # Generated.
  tokensSecret: {name: "", key: api-tokens}
  approverTokensSecret: {name: "", key: approver-tokens}
  service:
    type: ClusterIP
    annotations: {}
  # Add the ingress controller to `networkPolicy.gatewayFrom` as well.
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecretName: ""
    annotations: {}
  maxUnavailable: 1
  env: {}
  envFrom: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

flower:
  enabled: true
  user: admin
  # Generated. Flower takes a comma as the end of a password.
  passwordSecret: {name: "", key: flower-password}
  # Flower keeps its history in memory.
  maxTasks: 10000
  purgeOfflineWorkersSeconds: 300
  env: {}
  envFrom: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

redis:
  # Generated for the bundled Redis. It needs no percent-encoding.
  passwordSecret: {name: "", key: redis-password}
  # Set one of these to use your own Redis instead of the bundled one.
  external:
    # Without its password: rediss://redis.example.com:6380/0, or rediss+cluster://a:6380,b:6380
    url: ""
    # A whole URL, with its password percent-encoded.
    urlSecret: {name: "", key: redis-url}
    # For a cluster: over how many partitions tenants are spread. It is fixed when the store is made.
    partitions: null
  # The rest is for the bundled Redis.
  image: redis:7.2-bookworm
  # The container's request and limit, in Mi or Gi. Half of it is `maxmemory`.
  memory: 2Gi
  cpu: 500m
  # Kubernetes refuses to change these on an upgrade.
  storage:
    size: 10Gi
    storageClass: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# PostgreSQL, where ended turns and idle sessions go. Once a fleet has used one, its workers need that one.
archive:
  enabled: true
  # Generated for the bundled PostgreSQL, which reads it only when its volume is new. It needs no percent-encoding.
  passwordSecret: {name: "", key: archive-password}
  # Set one of these to use your own PostgreSQL instead of the bundled one.
  external:
    # Without its password: postgresql://turnwheel@db.example.com/turnwheel?sslmode=verify-full
    url: ""
    # A whole URL, with its password percent-encoded.
    urlSecret: {name: "", key: archive-url}
  # The rest is for the bundled PostgreSQL. Another major version cannot read its volume.
  image: postgres:17-bookworm
  # The container's request and limit, in Mi or Gi. A quarter of it is `shared_buffers`.
  memory: 1Gi
  cpu: 250m
  # Each worker keeps 2, and opens up to 12.
  maxConnections: 200
  # Kubernetes refuses to change these on an upgrade.
  storage:
    size: 50Gi
    storageClass: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

serviceAccount:
  # An account of your own. The chart makes one if this is empty. No pod mounts its token.
  existing: ""
  annotations: {}

# The user of the turnwheel image. Set these to null where the platform assigns users.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

# Who may connect, as NetworkPolicy peers. An empty list admits nobody.
networkPolicy:
  enabled: true
  gatewayFrom: [{podSelector: {}}]
  # Backend services that use Client. The release's own pods are always admitted.
  redisFrom: [{podSelector: {}}]
  # Analysts' tools and backup jobs. The release's workers are always admitted.
  archiveFrom: []
  metricsFrom: [{namespaceSelector: {}}]
  # `kubectl port-forward` needs no entry.
  flowerFrom: []

# These need the Prometheus Operator. `labels` are those that your Prometheus selects by.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  rules:
    enabled: false
    labels: {}
