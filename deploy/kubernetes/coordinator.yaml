apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-coordinator
spec:
  replicas: 2
  # Two builds cannot work together, and a standby is never ready.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: coordinator}
    spec:
      serviceAccountName: weir-coordinator
      enableServiceLinks: false # their variables would start with WEIR_
      terminationGracePeriodSeconds: 30 # SIGTERM takes a checkpoint, within 25
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: coordinator}
      containers:
        - name: job
          image: weir-job
          args:
            - coordinator
            - --lease=weir-leader
            - --bind=:6120
            - --listen=:8081
            - --tls-cert=/etc/weir/tls.crt
            - --tls-key=/etc/weir/tls.key
          envFrom:
            - configMapRef: {name: weir}
            - secretRef: {name: weir}
          ports:
            - {name: cluster, containerPort: 6120}
            - {name: control, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: control, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: control, scheme: HTTPS}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/weir, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: weir-tls}}
        - {name: scratch, emptyDir: {}}
---
# The name of all coordinators, ready or not. Workers try each, and only the leader takes them.
apiVersion: v1
kind: Service
metadata:
  name: weir-coordinators
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: weir, app.kubernetes.io/component: coordinator}
  ports:
    - {name: cluster, port: 6120}
---
# The control API, the page and the metrics of the leader, while its job runs.
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: {app.kubernetes.io/name: weir, app.kubernetes.io/component: coordinator}
  ports:
    - {name: control, port: 8081}
