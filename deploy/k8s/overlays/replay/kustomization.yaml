# Only the Job, so that it goes beside any of the other variants and reads that one's settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: absa
resources:
  - job.yaml
components:
  - ../../components/pod
