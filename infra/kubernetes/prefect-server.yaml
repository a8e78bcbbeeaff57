apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: prefect-database # SQLite: use a storage class of block devices, not NFS
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-server
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: prefect-server}
  template:
    metadata:
      labels: {app: prefect-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would look like Prefect's own settings
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: server
          image: milpipe
          command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
          env:
            - {name: PREFECT_HOME, value: /data}
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: milpipe-prefect, key: login}
          readinessProbe:
            httpGet: {path: /api/health, port: 4200}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: database, mountPath: /data}
      volumes:
        - name: database
          persistentVolumeClaim: {claimName: prefect-database}
---
apiVersion: v1
kind: Service
metadata:
  name: prefect-server
spec:
  type: ClusterIP
  selector: {app: prefect-server}
  ports:
    - {name: http, port: 4200}
