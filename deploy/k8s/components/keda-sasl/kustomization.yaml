# Lets KEDA in as the workers' user, by SCRAM-SHA-512 over TLS. List it after components/keda.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - authentication.yaml
patches:
  - target:
      kind: ScaledObject
    patch: |
      - op: add
        path: /spec/triggers/0/authenticationRef
        value: {name: absa-kafka}
      # Or plaintext, or scram_sha256.
      - op: add
        path: /spec/triggers/0/metadata/sasl
        value: scram_sha512
      - op: add
        path: /spec/triggers/0/metadata/tls
        value: enable
