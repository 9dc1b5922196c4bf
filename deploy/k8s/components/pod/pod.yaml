apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # Services named absa-* would add variables named ABSA_*. absa ignores those, and has no use for the rest.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: absa
          image: absa:local
          env:
            - name: ABSA_CONFIG
              value: /etc/absa/absa.toml
          envFrom:
            - configMapRef: {name: absa-env}
            - secretRef: {name: absa}
            - secretRef: {name: absa-kafka, optional: true}
          # The whole folder: a file mounted by subPath would never see an edit.
          volumeMounts:
            - {name: settings, mountPath: /etc/absa, readOnly: true}
            - {name: tls, mountPath: /etc/absa-tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: settings
          configMap: {name: absa-settings}
        - name: tls
          secret: {secretName: absa-tls, optional: true}
        # A replay keeps about 1.5 kB a post here.
        - name: tmp
          emptyDir: {sizeLimit: 20Gi}
