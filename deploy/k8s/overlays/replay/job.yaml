# Holds the image's model against what was published in the last day, and leaves the live results alone.
# Name a new image in kustomization.yaml to try it before the workers get it. See docs/replay.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: absa-replay
spec:
  # A model that fails the gate would fail it again.
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: absa
        app.kubernetes.io/component: replay
    spec:
      restartPolicy: Never
      containers:
        - name: absa
          # /tmp holds 13 million posts: above 150 a second, shorten the range.
          # No examples: they would put posts' text into the cluster's logs.
          args: [replay, --since, 1d, --against, published, --examples, "0", --fail-under, agreement=80]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "1", memory: 1536Mi}
