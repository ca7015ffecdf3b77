# What goes into the bundle. `make bundle` writes the base, which is yours to edit.
resources:
- bases/elasticsearch-operator.clusterserviceversion.yaml
- ../default
- ../samples
- ../scorecard
