# Valid objects with the fields that charts commonly use. tests/kube/test_schema.py spoils each field in turn.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front}, annotations: {example.com/note: text}}
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum/config: abc}}
    spec:
      serviceAccountName: web
      automountServiceAccountToken: false
      priorityClassName: high
      imagePullSecrets: [{name: registry}]
      hostAliases: [{ip: 192.0.2.1, hostnames: [db.example.com]}]
      dnsPolicy: None
      dnsConfig: {nameservers: [192.0.2.2], options: [{name: ndots, value: "2"}]}
      securityContext:
        {runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: Always, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: web
        image: web:1
        args: [--verbose]
        ports: [{name: http, containerPort: 8080, protocol: TCP}]
        env:
        - {name: MODE, value: fast}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: KEY, valueFrom: {secretKeyRef: {name: web, key: key, optional: true}}}
        - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
        envFrom: [{configMapRef: {name: web}}]
        readinessProbe: {httpGet: {path: /, port: http, scheme: HTTP}, periodSeconds: 5}
        livenessProbe: {tcpSocket: {port: 8080}}
        lifecycle: {preStop: {exec: {command: [stop]}}}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: config, mountPath: /etc/web, subPath: web, readOnly: true, mountPropagation: None}]
      volumes:
      - {name: config, configMap: {name: web, defaultMode: 420, items: [{key: a, path: web}]}}
      - {name: keys, secret: {secretName: web}}
      - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
      - {name: logs, hostPath: {path: /var/log, type: Directory}}
      - {name: token, projected: {sources: [{serviceAccountToken: {path: token, expirationSeconds: 3600}}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: "*/90 3 * * 1-5"
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 2
      template: {spec: {restartPolicy: Never, containers: [{name: backup, image: backup}]}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  externalTrafficPolicy: Local
  internalTrafficPolicy: Local
  ipFamilyPolicy: SingleStack
  sessionAffinity: None
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http}, {name: dns, port: 53, targetPort: 5353, protocol: UDP}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {web.conf: text}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
type: kubernetes.io/tls
data: {tls.crt: YQ==}
stringData: {tls.key: b}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  volumeMode: Block
  resources: {requests: {storage: 1Gi}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: nginx
  tls: [{hosts: ["*.example.com"], secretName: web}]
  rules:
  - host: web.example.com
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "web:reader"}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: web, namespace: default}]
