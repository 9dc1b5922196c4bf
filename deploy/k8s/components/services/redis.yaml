apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: absa-redis
spec:
  serviceName: absa-redis
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: absa-redis
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: redis
          image: docker.io/library/redis:7.2-alpine
          command: [redis-server]
          # When it is full, counting waits. The limit below leaves room to rewrite the append-only file.
          args: [
            --port, "6379", --dir, /data, --requirepass, $(REDISCLI_AUTH),
            --appendonly, "yes", --save, "", --maxmemory, 1gb, --maxmemory-policy, noeviction,
          ]
          env:
            # Under this name, redis-cli reads it too.
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: absa, key: ABSA_REDIS_PASSWORD}
          ports:
            - name: redis
              containerPort: 6379
          startupProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            tcpSocket: {port: redis}
          # It answers with an error while it loads its data.
          readinessProbe:
            exec:
              command: [redis-cli, -e, -p, "6379", ping]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: absa-redis
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: absa-redis
  ports:
    - name: redis
      port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: absa-redis
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: absa-redis
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: absa
      ports:
        - port: redis
