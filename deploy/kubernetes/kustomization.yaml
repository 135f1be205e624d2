# A base for one job in a namespace of its own. docs/cluster.md says what an overlay must add.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - election.yaml
  - coordinator.yaml
  - worker.yaml
# Both roles read this, and each ignores the variables that are not its flags.
configMapGenerator:
  - name: weir
    literals:
      - WEIR_CLUSTER_CERT=/etc/weir/tls.crt
      - WEIR_CLUSTER_KEY=/etc/weir/tls.key
      - WEIR_CLUSTER_CA=/etc/weir/ca.crt
      - WEIR_CLUSTER_NAME=weir
