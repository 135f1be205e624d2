# The Lease is made here, since the right to create one cannot be limited to a name. No ConfigMap
# or Secret may have its name: kustomize would add their suffix to resourceNames.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: weir-leader
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-coordinator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir-coordinator
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [weir-leader]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weir-coordinator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: weir-coordinator
subjects:
  - kind: ServiceAccount
    name: weir-coordinator
