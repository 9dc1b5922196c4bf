# A pod of its own: it runs when no worker can, and its copy of the model takes no worker's memory.
apiVersion: batch/v1
kind: Job
metadata:
  name: absa-doctor
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: absa
        app.kubernetes.io/component: doctor
    spec:
      restartPolicy: Never
      containers:
        - name: absa
          args: [doctor]
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {cpu: "1", memory: 1536Mi}
