apiVersion: apps/v1
kind: StatefulSet  # So that a replica finds its journal again.
metadata:
  name: causeway
spec:
  replicas: 2
  serviceName: causeway
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: causeway, role: gateway}
  template:
    metadata:
      labels: {app: causeway, role: gateway}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 660  # Streams get ten minutes to finish.
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: causeway, role: gateway}
      containers:
        - name: gateway
          image: causeway-proxy
          args: [serve, --no-learner, --config, /etc/causeway/causeway.toml]
          envFrom:
            - secretRef: {name: causeway}
          ports:
            - {name: http, containerPort: 4000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:  # Until the service has stopped sending new connections.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: journal, mountPath: /data}
            - {name: config, mountPath: /etc/causeway, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: causeway}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: causeway
spec:
  selector: {app: causeway, role: gateway}
  ports:
    - {name: http, port: 4000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: causeway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: causeway, role: gateway}
