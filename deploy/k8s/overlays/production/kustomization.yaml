# An example to copy: your registry, services and watchlist, with scaling and monitoring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: absa
resources:
  - ../../base
components:
  - ../../components/keda
  - ../../components/keda-sasl
  - ../../components/prometheus
images:
  - {name: absa, newName: registry.example.com/absa, newTag: "1"}
  - {name: absa-cuda, newName: registry.example.com/absa-cuda, newTag: "1"}  # if you add the gpu component
configMapGenerator:
  - name: absa-settings
    behavior: replace
    files:
      - absa.toml
  - name: absa-env
    behavior: merge
    literals:
      - ABSA_BROKER=kafka-1.example.com:9093,kafka-2.example.com:9093
      - ABSA_REDIS_URL=rediss://absa@redis.example.com:6379/0
generatorOptions:
  disableNameSuffixHash: true
