# absa with a Kafka and a Redis of its own, small enough for a laptop's cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: absa
resources:
  - ../../base
components:
  - ../../components/services
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: absa-worker
      spec:
        replicas: 1
        template:
          spec:
            containers:
              - name: absa
                resources:
                  requests: {cpu: 250m}
