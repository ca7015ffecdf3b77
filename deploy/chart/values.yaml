image: splice-controller:dev
imagePullSecrets: []

# Of each shard. One works, and the others wait to take over.
replicas: 2
# Each name gets a Deployment that serves the instances labelled splice.run/shard=NAME.
shards: []
# Further flags for the controller.
extraArgs: []
# Whether Crossplane's packages are run. Without them the controller may not delete CRDs, or make Deployments and Secrets beside itself.
packages: true

# Memory grows with the instances, so no limit suits every cluster.
resources:
  requests: {cpu: 50m, memory: 128Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""

rbac:
  # Makes the controller a cluster administrator. Otherwise each definition needs the role that `splice rbac` prints.
  unrestricted: false
  # Lets it give Crossplane's providers their rights, and so itself any.
  providers: false

# The built-in AWS provider. Its CRDs come from `splice install --crds-only --provider aws`.
aws:
  enabled: false
  serviceAccountAnnotations: {}

monitoring:
  # A PodMonitor and a PrometheusRule, which need the Prometheus Operator.
  prometheus: false
  # A ConfigMap with the dashboard, labelled for Grafana's sidecar.
  grafana: false
  # Labels for all three, by which they are selected.
  labels: {}
