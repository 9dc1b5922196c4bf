apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: absa-kafka
spec:
  serviceName: absa-kafka
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: absa-kafka
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kafka
          # Not 4.3.0 to 4.4.0, which can double records: see docs/guarantees.md.
          image: docker.io/apache/kafka:4.2.2
          # The image's own start-up script writes to the root.
          command: [sh, -ec]
          args:
            - |
              /opt/kafka/bin/kafka-storage.sh format --ignore-formatted \
                --cluster-id YWJzYS1xdWljay1zdGFydA --config /etc/absa-kafka/server.properties
              exec /opt/kafka/bin/kafka-server-start.sh /etc/absa-kafka/server.properties
          env:
            - name: KAFKA_HEAP_OPTS
              value: -Xms256m -Xmx768m
            - name: LOG_DIR
              value: /tmp/logs
          ports:
            - name: kafka
              containerPort: 9092
          startupProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            tcpSocket: {port: kafka}
          readinessProbe:
            tcpSocket: {port: kafka}
          resources:
            requests: {cpu: 200m, memory: 1Gi}
            limits: {cpu: "2", memory: 1536Mi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/kafka/data}
            - {name: settings, mountPath: /etc/absa-kafka, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: settings
          configMap: {name: absa-kafka}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: absa-kafka
spec:
  # Kafka also reaches itself by this name, and a node may not route a pod to itself through a cluster IP.
  clusterIP: None
  selector:
    app.kubernetes.io/name: absa-kafka
  ports:
    - name: kafka
      port: 9092
---
# It has no password, so this is all that guards it. Label the namespaces of your producers and of KEDA.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: absa-kafka
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: absa-kafka
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              absa/kafka: allowed
      ports:
        - port: kafka
