# The worker and the dashboard, for a Kafka and a Redis that you already run. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: absa
resources:
  - namespace.yaml
  - worker.yaml
  - dashboard.yaml
  - network.yaml
components:
  - ../components/pod
configMapGenerator:
  - name: absa-settings
    files:
      - absa.toml
  # Variables, since KEDA reads them too, and so that an overlay can change one and keep the rest.
  - name: absa-env
    literals:
      - ABSA_BROKER=kafka.kafka.svc:9092
      - ABSA_REDIS_URL=redis://redis.redis.svc:6379/0
      - ABSA_GROUP=absa
      - ABSA_LOG_FORMAT=json
generatorOptions:
  # Under a new name, an edited watchlist would restart the pods. Under the same one, it reaches them.
  disableNameSuffixHash: true
