apiVersion: apps/v1
kind: Deployment
metadata:
  name: absa-dashboard
spec:
  # Only one process may open the archive's folder. For more replicas, set ABSA_ARCHIVE_URL and drop the volume.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: absa
      app.kubernetes.io/component: dashboard
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 20
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch  # or each start would open the folder to the group
      volumes:
        - name: archive
          persistentVolumeClaim: {claimName: absa-archive}
      containers:
        - name: absa
          # It refuses to start without ABSA_SERVE_TOKEN, from the Secret absa.
          args: [serve]
          env:
            - name: ABSA_SERVE_HOST
              value: 0.0.0.0
            - name: ABSA_SERVE_PORT
              value: "8000"
            - name: ABSA_SERVE_METRICS_PORT
              value: "9100"
            - name: ABSA_ARCHIVE_PATH
              value: /var/lib/absa/archive
            # For "Try it". A GPU is the workers'.
            - name: ABSA_DEVICE
              value: cpu
          volumeMounts:
            - {name: archive, mountPath: /var/lib/absa}
          ports:
            - name: http
              containerPort: 8000
            - name: metrics
              containerPort: 9100
          startupProbe:
            httpGet: {path: /startupz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Measured: see docs/benchmark.md#memory.
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {cpu: "2", memory: 3Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: absa-archive
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}  # see docs/archive.md
---
apiVersion: v1
kind: Service
metadata:
  name: absa-dashboard
spec:
  selector:
    app.kubernetes.io/name: absa
    app.kubernetes.io/component: dashboard
  ports:
    - name: http
      port: 8000
      targetPort: http
