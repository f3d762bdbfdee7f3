replicas: 3

image:
  # Build the Dockerfile, and push it where your cluster can pull it.
  repository: leasehold
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

redis:
  # Required, unless urlSecret is set. Leave the password out of it.
  url: ""
  # Names of Secrets that exist already.
  urlSecret: "" # with the key `url`
  passwordSecret: "" # with `password`; a new value needs no restart
  caSecret: "" # with `ca.crt`
  clientCertSecret: "" # with `tls.crt` and `tls.key`
  minReplicas: 0

# Each server's volume, for its state folder.
state:
  # With false, each folder goes with its pod, and a recovery gives up on missing servers after
  # forceRecoveryAfter. If Redis then loses data while all the pods are replaced, that data is lost.
  enabled: true
  forceRecoveryAfter: 2m
  size: 2Gi
  # Default: the cluster's own.
  storageClass: ""

# Set exactly one.
auth:
  adminKeySecret: "" # with the key `key`
  keysSecret: "" # with `keys.toml`; a change needs no restart
  none: false

tls:
  secret: "" # with `tls.crt` and `tls.key`; a renewal needs no restart

notify:
  urlSecret: "" # with the key `urls`: on each line, a webhook's URL or PREFIX=URL
  signingSecret: "" # with `secret`

# Any other flag of `leasehold serve`, as in `max-ttl: 5m` or `notify-format: text`.
flags: {}

service:
  type: ClusterIP
  port: 7420

resources:
  requests: {cpu: 100m, memory: 128Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# Both need the Prometheus Operator.
metrics:
  serviceMonitor: false
  rules: false
  # Labels that your Prometheus selects on.
  labels: {}
