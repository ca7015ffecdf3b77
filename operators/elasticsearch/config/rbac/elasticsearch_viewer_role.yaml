# This rule is not used by the project elasticsearch-operator itself.
# It is provided to allow the cluster admin to help manage permissions for users.
#
# Grants read-only access to sphong.com.my.domain resources.
# This role is intended for users who need visibility into these resources
# without permissions to modify them. It is ideal for monitoring purposes and limited-access viewing.

apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: elasticsearch-operator
    app.kubernetes.io/managed-by: kustomize
  name: elasticsearch-viewer-role
rules:
- apiGroups:
  - sphong.com.my.domain
  resources:
  - elasticsearches
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - sphong.com.my.domain
  resources:
  - elasticsearches/status
  verbs:
  - get
