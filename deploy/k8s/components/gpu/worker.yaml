apiVersion: apps/v1
kind: Deployment
metadata:
  name: absa-worker
spec:
  # A new pod cannot start beside the old one unless a GPU is spare.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  replicas: 1
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: absa
          image: absa-cuda:local
          env:
            # Not "auto": with no GPU, the worker is to stop and say so.
            - name: ABSA_DEVICE
              value: cuda
          # Not measured: room for CUDA's libraries.
          resources:
            requests: {memory: 3Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}
