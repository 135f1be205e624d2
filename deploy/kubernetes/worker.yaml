# Workers have no rights in Kubernetes. The account is for a cloud identity to be bound to.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-worker
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-worker
spec:
  # There is no number of replicas, so an apply does not undo kubectl scale or an autoscaler.
  strategy:
    type: Recreate # two builds cannot work together
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir, app.kubernetes.io/component: worker}
    spec:
      serviceAccountName: weir-worker
      enableServiceLinks: false # their variables would start with WEIR_
      terminationGracePeriodSeconds: 30 # SIGTERM takes a checkpoint, within 25
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: job
          image: weir-job
          args:
            - worker
            - --coordinator=weir-coordinators:6120
            - --slots=2
            - --bind=:6121
            - --advertise=[$(POD_IP)]:6121
            - --probes=:8082
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            - configMapRef: {name: weir}
            - secretRef: {name: weir}
          ports:
            - {name: records, containerPort: 6121}
            - {name: probes, containerPort: 8082}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
          resources:
            requests: {cpu: "2", memory: 1Gi}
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
