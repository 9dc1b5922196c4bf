# One Kafka node and one Redis, each with a volume. Neither has a replica: this is for trying absa.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - kafka.yaml
  - redis.yaml
configMapGenerator:
  - name: absa-kafka
    files:
      - server.properties
  - name: absa-env
    behavior: merge
    options:
      disableNameSuffixHash: true
    literals:
      # With the namespace, since KEDA looks it up from its own.
      - ABSA_BROKER=absa-kafka.absa.svc:9092
      - ABSA_REDIS_URL=redis://absa-redis:6379/0
