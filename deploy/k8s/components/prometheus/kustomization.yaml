# Scraping and alert rules for the Prometheus Operator, and a dashboard for Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scraping.yaml
  - rules.yaml
configMapGenerator:
  - name: absa-grafana
    files:
      - absa.json=grafana.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
