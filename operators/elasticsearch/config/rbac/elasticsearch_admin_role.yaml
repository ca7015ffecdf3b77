# This rule is not used by the project elasticsearch-operator itself.
# It is provided to allow the cluster admin to help manage permissions for users.
#
# Grants full permissions ('*') over sphong.com.my.domain.
# This role is intended for users authorized to modify roles and bindings within the cluster,
# enabling them to delegate specific permissions to other users or groups as needed.

apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: elasticsearch-operator
    app.kubernetes.io/managed-by: kustomize
  name: elasticsearch-admin-role
rules:
- apiGroups:
  - sphong.com.my.domain
  resources:
  - elasticsearches
  verbs:
  - '*'
- apiGroups:
  - sphong.com.my.domain
  resources:
  - elasticsearches/status
  verbs:
  - get
