# As many workers as the lag calls for. It needs KEDA 2.16 or later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaled-object.yaml
patches:
  # Or each apply would undo the scaling.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: absa-worker
      spec:
        replicas: null
