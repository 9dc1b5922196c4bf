# By pod and not by Service: a worker that is not ready is the one to watch.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: absa
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: absa
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      interval: 30s
      relabelings:
        # The rules and panels know the jobs as absa-worker and absa-dashboard.
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: absa-$1
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: absa-metrics
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: absa
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              app.kubernetes.io/name: prometheus
      ports:
        - port: metrics
