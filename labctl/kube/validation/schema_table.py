"""The fields of the kinds that charts commonly hold, with their types. `schema.py` checks objects against this table.

A field is written `name:type`, and several names may share a type. A name that ends in `!` is required, a type in
brackets is a list, and `A|B` is a choice of texts, of which one may be empty. A capitalised type is in this table, and
the others are in `schema_values.py`. Fields of the type `any` are checked elsewhere, or not at all.
"""

_PROTOCOL = "protocol:|TCP|UDP|SCTP"
_FILES = "items:[KeyToPath] optional:bool"
_HANDLER = "exec:Exec httpGet:HttpGet tcpSocket:TcpSocket"
_SECURITY = (
    "runAsUser,runAsGroup:id runAsNonRoot:bool seLinuxOptions:SELinux windowsOptions:any"
    " seccompProfile,appArmorProfile:Profile"
)
_REPLICATED = "selector:any template:Template replicas,minReadySeconds:count"
_RARE_VOLUMES = (
    "awsElasticBlockStore,azureDisk,azureFile,cephfs,cinder,fc,flexVolume,flocker,gcePersistentDisk,gitRepo,glusterfs,"
    "image,iscsi,photonPersistentDisk,portworxVolume,quobyte,rbd,scaleIO,storageos,vsphereVolume"
)

# The fields of each kind, besides apiVersion, kind, metadata and status.
KINDS = {
    "v1 Pod": "spec:PodSpec",
    "v1 ReplicationController": "spec:ReplicaSetSpec",
    "v1 PersistentVolumeClaim": "spec!:ClaimSpec",
    "v1 Service": "spec!:ServiceSpec",
    "v1 ServiceAccount": "automountServiceAccountToken:bool imagePullSecrets:[Reference] secrets:any",
    "v1 ConfigMap": "data:files binaryData:encoded immutable:bool",
    "v1 Secret": "data:encoded stringData:files immutable:bool type:text",
    "apps/v1 ReplicaSet": "spec:ReplicaSetSpec",
    "apps/v1 Deployment": "spec:DeploymentSpec",
    "apps/v1 StatefulSet": "spec:StatefulSetSpec",
    "apps/v1 DaemonSet": "spec:DaemonSetSpec",
    "batch/v1 Job": "spec:JobSpec",
    "batch/v1 CronJob": "spec:CronJobSpec",
    "autoscaling/v2 HorizontalPodAutoscaler": "spec:AutoscalerSpec",
    "networking.k8s.io/v1 Ingress": "spec!:IngressSpec",
    "networking.k8s.io/v1 NetworkPolicy": "spec:NetworkPolicySpec",
    "rbac.authorization.k8s.io/v1 Role": "rules:[PolicyRule]",
    "rbac.authorization.k8s.io/v1 ClusterRole": "rules:[PolicyRule] aggregationRule:any",
    "rbac.authorization.k8s.io/v1 RoleBinding": "roleRef!:RoleRef subjects:[Subject]",
    "rbac.authorization.k8s.io/v1 ClusterRoleBinding": "roleRef!:RoleRef subjects:[Subject]",
}

TYPES = {
    "Metadata": "name,generateName,namespace,uid,resourceVersion,selfLink:text labels:labels annotations:annotations"
    " finalizers:[text] ownerReferences,managedFields,generation,creationTimestamp,deletionTimestamp,"
    "deletionGracePeriodSeconds:any",
    "Reference": "name:text",
    # Workloads
    "Template": "metadata:Metadata spec:PodSpec",
    "ReplicaSetSpec": _REPLICATED,
    "DeploymentSpec": f"{_REPLICATED} strategy:Strategy paused:bool revisionHistoryLimit,progressDeadlineSeconds:count",
    "StatefulSetSpec": f"{_REPLICATED} serviceName:text revisionHistoryLimit:int updateStrategy:SetStrategy"
    " ordinals:any podManagementPolicy:|OrderedReady|Parallel volumeClaimTemplates:[ClaimTemplate]"
    " persistentVolumeClaimRetentionPolicy:Retention",
    "DaemonSetSpec": "selector:any template:Template updateStrategy:Strategy"
    " minReadySeconds,revisionHistoryLimit:count",
    "Strategy": "type:text rollingUpdate:RollingUpdate",
    "RollingUpdate": "maxSurge,maxUnavailable:any",
    "SetStrategy": "type:text rollingUpdate:SetRollingUpdate",
    "SetRollingUpdate": "partition:count maxUnavailable:any",
    "Retention": "whenDeleted,whenScaled:|Retain|Delete",
    "JobSpec": "template:Template manualSelector,suspend:bool selector,podFailurePolicy,successPolicy:any"
    " parallelism,completions,backoffLimit,backoffLimitPerIndex,maxFailedIndexes,ttlSecondsAfterFinished,"
    "activeDeadlineSeconds:count completionMode,podReplacementPolicy,managedBy:text",
    "JobTemplate": "metadata:Metadata spec!:JobSpec",
    "CronJobSpec": "schedule,timeZone,concurrencyPolicy:text suspend:bool jobTemplate!:JobTemplate"
    " startingDeadlineSeconds,successfulJobsHistoryLimit,failedJobsHistoryLimit:count",
    # Pods
    "PodSpec": "containers!,initContainers:[Container] volumes:[Volume] securityContext:PodSecurity dnsConfig:Dns"
    " imagePullSecrets:[Reference] hostAliases:[HostAlias] readinessGates:[ReadinessGate] os:OS nodeSelector:labels"
    " activeDeadlineSeconds:positive terminationGracePeriodSeconds,priority:int"
    " priorityClassName,runtimeClassName,nodeName:name serviceAccount:text"
    " restartPolicy,dnsPolicy,serviceAccountName,hostname,hostnameOverride,subdomain,schedulerName,"
    "preemptionPolicy:text"
    " automountServiceAccountToken,enableServiceLinks,hostIPC,hostNetwork,hostPID,hostUsers,setHostnameAsFQDN,"
    "shareProcessNamespace:bool affinity,tolerations,topologySpreadConstraints,resources,overhead,resourceClaims,"
    "schedulingGates,schedulingGroup,workloadRef,ephemeralContainers:any",
    "OS": "name!:linux|windows",
    "HostAlias": "ip!:ip hostnames:[fullName]",
    "ReadinessGate": "conditionType!:text",
    "Dns": "nameservers:[ip] searches:[text] options:[DnsOption]",
    "DnsOption": "name!,value:text",
    "PodSecurity": f"{_SECURITY} fsGroup:id supplementalGroups:[id] fsGroupChangePolicy:OnRootMismatch|Always"
    " sysctls:[Sysctl] supplementalGroupsPolicy,seLinuxChangePolicy:text",
    "Sysctl": "name!,value:text",
    "Security": f"{_SECURITY} privileged,allowPrivilegeEscalation,readOnlyRootFilesystem:bool procMount:text"
    " capabilities:Capabilities",
    "Capabilities": "add,drop:[text]",
    "SELinux": "user,role,type,level:text",
    "Profile": "type!:RuntimeDefault|Localhost|Unconfined localhostProfile:text",
    "Container": "name,image,imagePullPolicy,restartPolicy,workingDir,terminationMessagePath:text command,args:[text]"
    " env:[Variable] envFrom:[Variables] ports:[ContainerPort] volumeMounts:[Mount] volumeDevices:[Device]"
    " livenessProbe,readinessProbe,startupProbe:Probe lifecycle:Lifecycle securityContext:Security resources:Resources"
    " stdin,stdinOnce,tty:bool terminationMessagePolicy:|File|FallbackToLogsOnError"
    " resizePolicy,restartPolicyRules:any",
    "Resources": "requests,limits,claims:any",
    "ContainerPort": f"containerPort!:port hostPort:optionalPort name,hostIP:text {_PROTOCOL}",
    "Variable": "name,value:text valueFrom:Source",
    "Source": "fieldRef:FieldRef resourceFieldRef:ResourceRef configMapKeyRef,secretKeyRef:KeyRef fileKeyRef:any",
    "FieldRef": "fieldPath!:podField apiVersion:text",
    "ResourceRef": "resource!:resourceField containerName:text divisor:quantity",
    "KeyRef": "name!:name key!:key optional:bool",
    "Variables": "prefix:text configMapRef,secretRef:OptionalRef",
    "OptionalRef": "name!:namePrefix optional:bool",
    "Mount": "name,mountPath,recursiveReadOnly:text subPath,subPathExpr:relative readOnly:bool"
    " mountPropagation:None|HostToContainer|Bidirectional",
    "Device": "name!,devicePath!:text",
    "Probe": f"{_HANDLER} grpc:Grpc terminationGracePeriodSeconds:positive"
    " initialDelaySeconds,timeoutSeconds,periodSeconds,successThreshold,failureThreshold:count",
    "Lifecycle": "postStart,preStop:Hook stopSignal:text",
    "Hook": f"{_HANDLER} sleep:Sleep",
    "Sleep": "seconds:count",
    "Exec": "command!:[text]",
    "HttpGet": "port!:namedPort path,host:text scheme:|HTTP|HTTPS httpHeaders:[Header]",
    "Header": "name!,value:text",
    "TcpSocket": "port!:namedPort host:text",
    "Grpc": "port!:port service:text",
    # Volumes
    "Volume": "name:text configMap:ConfigMapVolume secret:SecretVolume emptyDir:EmptyDir hostPath:HostPath nfs:Nfs"
    " persistentVolumeClaim:ClaimVolume projected:Projected downwardAPI:Downward csi:Csi"
    f" ephemeral,{_RARE_VOLUMES}:any",
    "KeyToPath": "key!:text path!:relative mode:mode",
    "ConfigMapVolume": f"name!:text defaultMode:mode {_FILES}",
    "SecretVolume": f"secretName!:text defaultMode:mode {_FILES}",
    "EmptyDir": "medium:text sizeLimit:quantity",
    "HostPath": "path!:text type:|DirectoryOrCreate|Directory|FileOrCreate|File|Socket|CharDevice|BlockDevice",
    "Nfs": "server!,path!:text readOnly:bool",
    "Csi": "driver!,fsType:text readOnly:bool volumeAttributes:texts nodePublishSecretRef:Reference",
    "ClaimVolume": "claimName!:text readOnly:bool",
    "Downward": "items:[DownwardFile] defaultMode:mode",
    "DownwardFile": "path!:relative mode:mode fieldRef:FieldRef resourceFieldRef:ResourceRef",
    "Projected": "sources:[Projection] defaultMode:mode",
    "Projection": "configMap,secret:ProjectedFiles serviceAccountToken:Token"
    " downwardAPI,clusterTrustBundle,podCertificate:any",
    "ProjectedFiles": f"name!:text {_FILES}",
    "Token": "path!:relative audience:text expirationSeconds:tokenLifetime",
    "ClaimTemplate": "apiVersion,kind,status:any metadata:Metadata spec:ClaimSpec",
    "ClaimSpec": "accessModes!:[ReadWriteOnce|ReadOnlyMany|ReadWriteMany|ReadWriteOncePod] resources!:ClaimResources"
    " storageClassName:name volumeMode:Filesystem|Block volumeName,volumeAttributesClassName:text"
    " selector,dataSource,dataSourceRef:any",
    "ClaimResources": "requests!,limits,claims:any",
    # Other kinds
    "ServiceSpec": "type:|ClusterIP|NodePort|LoadBalancer|ExternalName ports:[ServicePort] selector:labels"
    " sessionAffinity:|ClientIP|None externalTrafficPolicy:|Cluster|Local internalTrafficPolicy:Cluster|Local"
    " ipFamilyPolicy:SingleStack|PreferDualStack|RequireDualStack ipFamilies:[IPv4|IPv6] externalIPs:[ip]"
    " clusterIP,externalName,loadBalancerClass,loadBalancerIP,trafficDistribution:text healthCheckNodePort:optionalPort"
    " clusterIPs,loadBalancerSourceRanges:[text] allocateLoadBalancerNodePorts,publishNotReadyAddresses:bool"
    " sessionAffinityConfig:any",
    "ServicePort": f"port!:port name:label targetPort:targetPort nodePort:optionalPort appProtocol:text {_PROTOCOL}",
    "AutoscalerSpec": "scaleTargetRef:ScaleTarget behavior:any minReplicas:count maxReplicas!:positive"
    " metrics:[Metric]",
    "ScaleTarget": "kind!,name!,apiVersion:text",
    "Metric": "type!:Resource|ContainerResource|Pods|Object|External resource:ResourceMetric"
    " containerResource,pods,object,external:any",
    "ResourceMetric": "name!:text target!:MetricTarget",
    "MetricTarget": "type!:Utilization|Value|AverageValue averageUtilization:positive value,averageValue:quantity",
    "IngressSpec": "ingressClassName:fullName defaultBackend:Backend rules:[IngressRule] tls:[IngressTls]",
    "IngressTls": "hosts:[tlsHost] secretName:name",
    "IngressRule": "host:host http:IngressPaths",
    "IngressPaths": "paths!:[IngressPath]",
    "IngressPath": "path:text pathType!:Exact|Prefix|ImplementationSpecific backend!:Backend",
    "Backend": "service:ServiceBackend resource:any",
    "ServiceBackend": "name!:label port!:BackendPort",
    "BackendPort": "name:text number:optionalPort",
    "NetworkPolicySpec": "podSelector:any policyTypes:[Ingress|Egress] ingress:[Inbound] egress:[Outbound]",
    "Inbound": "from:[Peer] ports:[PolicyPort]",
    "Outbound": "to:[Peer] ports:[PolicyPort]",
    "Peer": "podSelector,namespaceSelector,ipBlock:any",
    "PolicyPort": f"port:namedPort endPort:port {_PROTOCOL}",
    "PolicyRule": "verbs!,apiGroups,resources,resourceNames,nonResourceURLs:[text]",
    "RoleRef": "kind!:Role|ClusterRole name!:text apiGroup:|rbac.authorization.k8s.io",
    "Subject": "kind!:ServiceAccount|User|Group name!,namespace,apiGroup:text",
}
