apiVersion: apps/v1
kind: Deployment
metadata:
  name: causeway-learner
spec:
  replicas: 1
  selector:
    matchLabels: {app: causeway, role: learner}
  template:
    metadata:
      labels: {app: causeway, role: learner}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        # No probe: `worker` serves no port, and restarts its own learner if that hangs.
        - name: learner
          image: causeway
          args: [worker, --config, /etc/causeway/causeway.toml]
          envFrom:
            - secretRef: {name: causeway}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /data}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: config, mountPath: /etc/causeway, readOnly: true}
      volumes:
        - {name: config, configMap: {name: causeway}}
        - {name: scratch, emptyDir: {}}
