namespace: elasticsearch-operator-system
namePrefix: elasticsearch-operator-
resources:
- ../crd
- ../rbac
- ../manager
- metrics_service.yaml
patches:
- path: manager_metrics_patch.yaml
  target:
    kind: Deployment
