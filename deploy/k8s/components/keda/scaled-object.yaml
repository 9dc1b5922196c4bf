apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: absa-worker
spec:
  scaleTargetRef:
    name: absa-worker
  # Never none: workers also count into Redis, raise alerts and remove expired text.
  minReplicaCount: 1
  # KEDA also stops at the number of input partitions.
  maxReplicaCount: 16
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance, and lag is near zero whenever there are just enough workers.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
  triggers:
    # With no topic named, the lag is summed over all of the group's inputs.
    - type: kafka
      metadata:
        bootstrapServersFromEnv: ABSA_BROKER
        consumerGroupFromEnv: ABSA_GROUP
        # Until the group has an offset, KEDA takes every topic that it can see for the group's. These two
        # make a partition with no offset count nothing. A worker commits one for each input at its start.
        offsetResetPolicy: latest
        scaleToZeroOnInvalidOffset: "true"
        # For each worker: a few seconds of its work.
        lagThreshold: "20000"
        # More workers would not move a paused partition.
        excludePersistentLag: "true"
