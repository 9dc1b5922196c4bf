apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: absa-kafka
spec:
  # For an authority of your own, add {parameter: ca, name: absa-tls, key: ca.pem}.
  secretTargetRef:
    - {parameter: username, name: absa-kafka, key: ABSA_KAFKA_USERNAME}
    - {parameter: password, name: absa-kafka, key: ABSA_KAFKA_PASSWORD}
