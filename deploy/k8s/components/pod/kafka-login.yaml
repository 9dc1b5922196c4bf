# Apart from the other secrets, so that the dashboard does not hold it.
- op: add
  path: /spec/template/spec/containers/0/envFrom/-
  value:
    secretRef: {name: absa-kafka, optional: true}
