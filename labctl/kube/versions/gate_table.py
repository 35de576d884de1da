"""Every feature gate of the proved releases. Written by: python -m tests.targets.apiflags

A row has a gate, then for each change MINOR:STAGE, with any :GATE that it needs.
"""

# ruff: noqa: E501
ROWS = """\
APIListChunking 25:beta 29:locked 33:absent
APIPriorityAndFairness 25:beta 29:locked 31:absent
APIResponseCompression 25:beta
APISelfSubjectReview 29:locked 30:absent
APIServerIdentity 25:alpha 29:beta
APIServerTracing 25:alpha 29:beta 34:locked
APIServingWithRoutine 30:beta 31:alpha
AdmissionWebhookMatchConditions 29:beta 30:locked 33:absent
AdvancedAuditing 25:stable 29:absent
AggregatedDiscoveryEndpoint 29:beta 30:locked 33:absent
AggregatedDiscoveryRemoveBetaType 33:stable 35:locked
AllowDNSOnlyNodeCSR 31:stable-off
AllowInsecureKubeletCertificateSigningRequests 31:stable-off
AllowOverwriteTerminationGracePeriodSeconds 32:stable-off 35:locked-off
AllowParsingUserUIDFromCertAuth 33:beta
AllowServiceExternalIPs 36:stable
AllowServiceLBStatusOnNonLB 29:stable-off 32:locked-off 35:absent
AllowUnsafeMalformedObjectDeletion 32:alpha
AnonymousAuthConfigurableEndpoints 31:alpha 32:beta 34:locked
AnyVolumeDataSource 25:beta 33:locked
AppArmor 25:beta 31:locked 33:absent
AppArmorFields 30:beta 31:locked 33:absent
AtomicFIFO 36:beta
AuthorizeNodeWithSelectors 31:alpha 32:beta 34:locked
AuthorizePodWebsocketUpgradeCreatePermission 35:beta
AuthorizeWithSelectors 31:alpha 32:beta 34:locked
BtreeWatchCache 32:beta 33:locked
CBORServingAndStorage 32:alpha
CPUManager 25:beta 29:locked 33:absent
CPUManagerPolicyAlphaOptions 25:alpha
CPUManagerPolicyBetaOptions 25:beta
CPUManagerPolicyOptions 25:beta 33:locked
CRDObservedGenerationTracking 35:beta-off 36:beta
CRDValidationRatcheting 29:alpha 30:beta 33:locked
CRIListStreaming 36:alpha
CSIInlineVolume 25:locked 29:absent
CSIMigration 25:locked 29:absent
CSIMigrationAWS 25:locked 29:absent
CSIMigrationAzureDisk 25:locked 29:absent
CSIMigrationAzureFile 25:beta 29:locked 30:absent
CSIMigrationGCE 25:locked 29:absent
CSIMigrationOpenStack 25:locked 29:absent
CSIMigrationPortworx 25:beta-off 31:beta 33:locked 36:absent
CSIMigrationRBD 25:alpha 29:stable-off 31:absent
CSIMigrationvSphere 25:beta 29:absent
CSINodeExpandSecret 25:alpha 29:locked 31:absent
CSIServiceAccountTokenSecrets 35:beta 36:locked
CSIStorageCapacity 25:locked 29:absent
CSIVolumeHealth 25:alpha
CSRDuration 25:locked 29:absent
ChangeContainerStatusOnKubeletRestart 35:stable-off
ClearingNominatedNodeNameAfterBinding 34:alpha 35:beta
ClientsAllowCARotation 36:beta
ClientsAllowCBOR 32:alpha
ClientsAllowTLSCacheGC 36:beta
ClientsPreferCBOR 32:alpha
CloudControllerManagerWatchBasedRoutesReconciliation 35:alpha
CloudControllerManagerWebhook 29:alpha
CloudDualStackNodeIPs 29:beta 30:locked 32:absent
ClusterTrustBundle 29:alpha 33:beta-off
ClusterTrustBundleProjection 29:alpha 33:beta-off 35:beta-off:ClusterTrustBundle
ComponentFlagz 32:alpha 36:beta
ComponentSLIs 29:beta 32:locked 35:absent
ComponentStatusz 32:alpha 36:beta
ConcurrentWatchObjectDecode 31:beta-off
ConsistentHTTPGetHandlers 29:stable 30:locked 31:absent
ConsistentListFromCache 29:alpha 31:beta 34:locked
ConstrainedImpersonation 35:alpha 36:beta
ContainerCheckpoint 25:alpha 30:beta
ContainerRestartRules 34:alpha 35:beta
ContainerStopSignals 33:alpha
ContextualLogging 25:alpha 30:beta
ControllerManagerLeaderMigration 25:locked 29:absent
CoordinatedLeaderElection 31:alpha 33:beta-off
CronJobTimeZone 25:beta 29:absent
CronJobsScheduledAnnotation 29:beta 32:locked 35:absent
CrossNamespaceVolumeDataSource 29:alpha
CustomCPUCFSQuotaPeriod 25:alpha 36:stable
CustomResourceFieldSelectors 30:alpha 31:beta 32:locked
CustomResourceValidationExpressions 25:beta 29:locked 31:absent
DRAAdminAccess 32:alpha 34:beta 36:locked
DRAConsumableCapacity 34:alpha 36:beta
DRAControlPlaneController 31:alpha 32:absent
DRADeviceBindingConditions 34:alpha 35:alpha:DRAResourceClaimDeviceStatus 36:beta:DRAResourceClaimDeviceStatus
DRADeviceTaintRules 35:alpha:DRADeviceTaints 36:beta-off:DRADeviceTaints
DRADeviceTaints 33:alpha 36:beta
DRAExtendedResource 34:alpha 36:beta
DRAListTypeAttributes 36:alpha
DRANodeAllocatableResources 36:alpha
DRAPartitionableDevices 33:alpha 36:beta
DRAPrioritizedList 33:alpha 34:beta 36:stable
DRAResourceClaimDeviceStatus 32:alpha 33:beta
DRAResourceClaimGranularStatusAuthorization 36:beta:DRAResourceClaimDeviceStatus
DRAResourcePoolStatus 36:alpha
DRASchedulerFilterTimeout 34:beta
DRAWorkloadResourceClaims 36:alpha:GenericWorkload
DaemonSetUpdateSurge 25:locked 29:absent
DeclarativeValidation 33:beta 36:locked
DeclarativeValidationBeta 36:beta
DeclarativeValidationTakeover 33:beta-off 35:beta-off:DeclarativeValidation 36:stable-off
DefaultHostNetworkHostPortsInPodTemplates 29:stable-off 31:absent
DefaultPodTopologySpread 25:locked 29:absent
DelegateFSGroupToCSIDriver 25:beta 29:absent
DeploymentReplicaSetTerminatingReplicas 33:alpha 35:beta
DetectCacheInconsistency 34:beta
DevicePluginCDIDevices 29:beta 31:locked 34:absent
DevicePlugins 25:beta 29:absent
DisableAcceleratorUsageMetrics 25:locked 29:absent
DisableAllocatorDualWrite 31:alpha 33:beta-off 34:stable 35:locked
DisableCPUQuotaWithExclusiveCPUs 33:beta 36:stable
DisableCloudProviders 25:alpha 29:beta 31:locked 33:absent
DisableKubeletCloudCredentialProviders 25:alpha 29:beta 31:locked 33:absent
DisableNodeKubeProxyVersion 29:alpha 31:stable-off 33:stable 36:locked
DownwardAPIHugePages 25:beta 29:absent
DryRun 25:stable 29:absent
DynamicKubeletConfig 25:stable-off 29:absent
DynamicResourceAllocation 29:alpha 32:beta-off 34:stable 35:locked
EfficientWatchResumption 25:locked 33:absent
ElasticIndexedJob 29:beta 31:locked 34:absent
EndpointSliceTerminatingCondition 25:beta 29:absent
EnvFiles 34:alpha 35:beta
EphemeralContainers 25:locked 29:absent
EventedPLEG 29:alpha
ExecProbeTimeout 25:stable 35:locked
ExpandCSIVolumes 25:stable 29:absent
ExpandInUsePersistentVolumes 25:stable 29:absent
ExpandPersistentVolumes 25:stable 29:absent
ExpandedDNSConfig 25:alpha 29:locked 30:absent
ExperimentalHostUserNamespaceDefaulting 25:beta-off 29:locked-off 30:absent
ExtendWebSocketsToKubelet 36:beta:NodeDeclaredFeatures
ExternalServiceAccountTokenSigner 32:alpha 34:beta 36:locked
GRPCContainerProbe 25:beta 29:absent
GangScheduling 35:alpha:GenericWorkload
GenericWorkload 35:alpha
GitRepoVolumeDriver 33:stable-off 36:locked-off
GracefulNodeShutdown 25:beta
GracefulNodeShutdownBasedOnPodPriority 25:beta 35:beta:GracefulNodeShutdown
HPAConfigurableTolerance 33:alpha 35:beta
HPAContainerMetrics 25:alpha 29:beta 30:locked 32:absent
HPAScaleToZero 25:alpha
HonorPVReclaimPolicy 25:alpha 31:beta 33:locked 36:absent
HostnameOverride 34:alpha 35:beta
IPTablesOwnershipCleanup 25:alpha 29:locked 30:absent
IdentifyPodOS 25:locked 29:absent
ImageMaximumGCAge 29:alpha 30:beta 35:locked
ImageVolume 31:alpha 33:beta-off 35:beta 36:locked
ImageVolumeWithDigest 36:alpha
InOrderInformers 33:beta 36:locked
InOrderInformersBatchProcess 35:beta
InPlacePodLevelResourcesVerticalScaling 35:alpha:NodeDeclaredFeatures:PodLevelResources 36:beta:NodeDeclaredFeatures:PodLevelResources
InPlacePodVerticalScaling 29:alpha 33:beta 35:locked
InPlacePodVerticalScalingAllocatedStatus 32:alpha 33:stable-off 36:absent
InPlacePodVerticalScalingExclusiveCPUs 32:alpha
InPlacePodVerticalScalingExclusiveMemory 34:alpha
InPlacePodVerticalScalingInitContainers 36:beta:NodeDeclaredFeatures
InTreePluginAWSUnregister 25:alpha 31:absent
InTreePluginAzureDiskUnregister 25:alpha 31:absent
InTreePluginAzureFileUnregister 25:alpha 31:absent
InTreePluginGCEUnregister 25:alpha 31:absent
InTreePluginOpenStackUnregister 25:alpha 31:absent
InTreePluginPortworxUnregister 25:alpha 36:absent
InTreePluginRBDUnregister 25:alpha 29:stable-off 31:absent
InTreePluginvSphereUnregister 25:alpha 31:absent
IndexedJob 25:locked 29:absent
InformerResourceVersion 30:alpha 35:stable
JobBackoffLimitPerIndex 29:beta 33:locked
JobManagedBy 30:alpha 32:beta 35:locked
JobMutableNodeSchedulingDirectives 25:beta 29:absent
JobPodFailurePolicy 25:alpha 29:beta 31:locked 33:absent
JobPodReplacementPolicy 29:beta 34:locked
JobReadyPods 25:beta 29:locked 31:absent
JobSuccessPolicy 30:alpha 31:beta 33:locked
JobTrackingWithFinalizers 25:beta 29:absent
KMSv1 29:stable-off
KMSv2 25:alpha 29:locked 32:absent
KMSv2KDF 29:locked 32:absent
KubeProxyDrainingTerminatingNodes 29:alpha 30:beta 31:locked 33:absent
KubeletCgroupDriverFromCRI 29:alpha 31:beta 34:locked
KubeletCrashLoopBackOffMax 32:alpha 35:beta
KubeletCredentialProviders 25:beta 29:absent
KubeletEnsureSecretPulledImages 33:alpha 35:beta
KubeletFineGrainedAuthz 32:alpha 33:beta 36:locked
KubeletInUserNamespace 25:alpha
KubeletPSI 33:alpha 34:beta 36:locked
KubeletPodResources 25:beta 29:locked 30:absent
KubeletPodResourcesDynamicResources 29:alpha 34:beta 36:locked
KubeletPodResourcesGet 29:alpha 34:beta 36:locked
KubeletPodResourcesGetAllocatable 25:beta 29:locked 30:absent
KubeletPodResourcesListUseActivePods 34:stable
KubeletRegistrationGetOnExistsOnly 32:stable-off
KubeletSeparateDiskGC 29:alpha 31:beta
KubeletServiceAccountTokenForCredentialProviders 33:alpha 34:beta
KubeletTracing 25:alpha 29:beta 34:locked
LegacyServiceAccountTokenCleanUp 29:beta 30:locked 32:absent
LegacyServiceAccountTokenNoAutoGeneration 25:beta 29:absent
LegacyServiceAccountTokenTracking 29:locked 30:absent
LegacySidecarContainers 33:stable-off 34:absent
ListFromCacheSnapshot 33:alpha 34:beta
LoadBalancerIPMode 29:alpha 30:beta 32:locked 35:absent
LocalStorageCapacityIsolation 25:locked 29:absent
LocalStorageCapacityIsolationFSQuotaMonitoring 25:alpha 31:beta-off
LogarithmicScaleDown 25:beta 31:locked
LoggingAlphaOptions 25:alpha
LoggingBetaOptions 25:beta
ManifestBasedAdmissionControlConfig 36:alpha
MatchLabelKeysInPodAffinity 29:alpha 31:beta 33:locked
MatchLabelKeysInPodTopologySpread 25:alpha 29:beta
MatchLabelKeysInPodTopologySpreadSelectorMerge 34:beta 35:beta:MatchLabelKeysInPodTopologySpread
MaxUnavailableStatefulSet 25:alpha 35:beta-off
MemoryManager 25:beta 32:locked 36:absent
MemoryQoS 25:alpha
MinDomainsInPodTopologySpread 25:beta-off 29:beta 30:locked 32:absent
MinimizeIPTablesRestore 29:locked 30:absent
MixedProtocolLBService 25:beta 29:absent
MultiCIDRRangeAllocator 25:alpha 29:absent
MultiCIDRServiceAllocator 29:alpha 31:beta-off 33:stable 34:locked
MutableCSINodeAllocatableCount 33:alpha 34:beta-off 35:beta 36:locked
MutablePVNodeAffinity 35:alpha
MutablePodResourcesForSuspendedJobs 35:alpha 36:beta
MutableSchedulingDirectivesForSuspendedJobs 35:alpha 36:beta
MutatingAdmissionPolicy 30:alpha 34:beta-off 36:stable
NFTablesProxyMode 29:alpha 31:beta 33:locked
NativeHistograms 36:alpha
NetworkPolicyEndPort 25:locked 29:absent
NetworkPolicyStatus 25:alpha 29:absent
NewVolumeManagerReconstruction 29:beta 30:locked 32:absent
NodeDeclaredFeatures 35:alpha 36:beta
NodeInclusionPolicyInPodTopologySpread 25:alpha 29:beta 33:locked
NodeLogQuery 29:alpha 30:beta-off 35:beta 36:locked
NodeOutOfServiceVolumeDetach 25:alpha 29:locked 32:absent
NodeSwap 25:alpha 29:beta-off 30:beta 34:locked
NominatedNodeNameForExpectation 34:alpha 35:beta
NonPreemptingPriority 25:locked 29:absent
OpenAPIEnums 25:beta
OpenAPIV3 25:beta 29:absent
OpportunisticBatching 35:beta
OrderedNamespaceDeletion 32:beta-off 33:beta 34:locked
PDBUnhealthyPodEvictionPolicy 29:beta 31:locked 33:absent
PLEGOnDemandRelist 36:beta
PersistentVolumeClaimUnusedSinceTime 36:alpha
PersistentVolumeLastPhaseTransitionTime 29:beta 31:locked 33:absent
PodAffinityNamespaceSelector 25:locked 29:absent
PodAndContainerStatsFromCRI 25:alpha
PodCertificateRequest 34:alpha 35:beta-off
PodDeletionCost 25:beta
PodDisruptionConditions 25:alpha 29:beta 31:locked 34:absent
PodHasNetworkCondition 25:alpha 29:absent
PodHostIPs 29:beta 30:locked 32:absent
PodIndexLabel 29:beta 32:locked 35:absent
PodLevelResourceManagers 36:alpha:PodLevelResources
PodLevelResources 32:alpha 34:beta
PodLifecycleSleepAction 29:alpha 30:beta 34:locked
PodLifecycleSleepActionAllowZero 32:alpha 33:beta 34:locked
PodLogsQuerySplitStreams 32:alpha
PodObservedGenerationTracking 33:alpha 34:beta 35:locked
PodOverhead 25:locked 29:absent
PodReadyToStartContainersCondition 29:beta
PodSchedulingReadiness 29:beta 30:locked
PodSecurity 25:locked 29:absent
PodTopologyLabelsAdmission 33:alpha 35:beta
PodsAPI 36:alpha
PortForwardWebsockets 30:alpha 31:beta
PreferNominatedNode 25:locked 29:absent
PreferSameTrafficDistribution 33:alpha 34:beta 35:locked
PreventStaticPodAPIReferences 34:beta
ProbeHostPodSecurityStandards 34:locked 35:absent
ProbeTerminationGracePeriod 25:beta 29:absent
ProcMountType 25:alpha 31:beta-off 33:beta 35:beta:UserNamespacesSupport 36:locked
ProxyTerminatingEndpoints 25:alpha 29:locked 30:absent
QOSReserved 25:alpha
ReadWriteOncePod 25:alpha 29:locked 31:absent
RecoverVolumeExpansionFailure 25:alpha 32:beta 34:locked
RecursiveReadOnlyMounts 30:alpha 31:beta 33:locked
ReduceDefaultCrashLoopBackOffDecay 33:alpha
RelaxedDNSSearchValidation 32:alpha 33:beta 34:locked
RelaxedEnvironmentVariableValidation 30:alpha 32:beta 34:locked
RelaxedServiceNameValidation 34:alpha 36:beta
ReloadKubeletClientCAFile 36:beta
ReloadKubeletServerCertificateFile 31:beta
RemainingItemCount 25:beta 29:locked 33:absent
RemoteRequestHeaderUID 32:alpha 33:beta
RemoveSelfLink 25:locked 30:absent
ResilientWatchCacheInitialization 31:beta 34:locked
ResourceHealthStatus 31:alpha 36:beta
ResourceHealthStatusMessage 36:beta:ResourceHealthStatus
RestartAllContainersOnContainerExits 35:alpha:ContainerRestartRules:NodeDeclaredFeatures 36:beta:ContainerRestartRules:NodeDeclaredFeatures
RetroactiveDefaultStorageClass 25:alpha 29:absent
RetryGenerateName 30:alpha 31:beta 32:locked
RotateKubeletServerCertificate 25:beta
RuntimeClassInImageCriApi 29:alpha
SELinuxChangePolicy 32:alpha 33:beta 36:locked
SELinuxMount 30:alpha 33:beta-off
SELinuxMountReadWriteOncePod 25:alpha 29:beta 36:locked
SchedulerAsyncAPICalls 34:beta-off
SchedulerAsyncPreemption 32:alpha 33:beta
SchedulerPopFromBackoffQ 33:beta
SchedulerQueueingHints 29:beta-off 32:beta 34:locked
SeccompDefault 25:beta 29:absent
SecurityContextDeny 29:alpha 30:absent
SeparateCacheWatchRPC 29:beta 33:stable-off 36:locked-off
SeparateTaintEvictionController 29:beta 34:locked
ServerSideApply 25:stable 29:locked 32:absent
ServerSideFieldValidation 25:beta 29:locked 32:absent
ServiceAccountNodeAudienceRestriction 32:beta-off 33:beta
ServiceAccountTokenJTI 29:alpha 30:beta 32:locked
ServiceAccountTokenNodeBinding 29:alpha 31:beta 33:locked
ServiceAccountTokenNodeBindingValidation 29:alpha 30:beta 32:locked
ServiceAccountTokenPodNodeInfo 29:alpha 30:beta 32:locked
ServiceCIDRStatusFieldWiping 36:stable
ServiceIPStaticSubrange 25:beta 29:absent
ServiceInternalTrafficPolicy 25:beta 29:absent
ServiceLBNodePortControl 25:locked 29:absent
ServiceLoadBalancerClass 25:locked 29:absent
ServiceNodePortStaticSubrange 29:locked 31:absent
ServiceTrafficDistribution 30:alpha 31:beta 33:locked 36:absent
ShardedListAndWatch 36:alpha
SidecarContainers 29:beta 33:locked
SizeBasedListCostEstimate 34:beta
SizeMemoryBackedVolumes 25:beta 32:locked 35:absent
SkipReadOnlyValidationGCE 29:stable 31:absent
StableLoadBalancerNodeSet 29:beta 30:locked 32:absent
StaleControllerConsistencyDaemonSet 36:beta:AtomicFIFO
StaleControllerConsistencyJob 36:beta:AtomicFIFO
StaleControllerConsistencyReplicaSet 36:beta:AtomicFIFO
StaleControllerConsistencyStatefulSet 36:beta:AtomicFIFO
StatefulSetAutoDeletePVC 25:alpha 29:beta 32:locked 35:absent
StatefulSetMinReadySeconds 25:locked 29:absent
StatefulSetSemanticRevisionComparison 34:beta
StatefulSetStartOrdinal 29:beta 31:locked 34:absent
StorageCapacityScoring 33:alpha
StorageNamespaceIndex 30:beta 33:stable
StorageVersionAPI 25:alpha 35:alpha:APIServerIdentity
StorageVersionHash 25:beta
StorageVersionMigrator 30:alpha 35:beta-off
StreamingCollectionEncodingToJSON 33:beta 34:locked
StreamingCollectionEncodingToProtobuf 33:beta 34:locked
StrictCostEnforcementForVAP 30:beta-off 32:locked 35:absent
StrictCostEnforcementForWebhooks 30:beta-off 32:locked 35:absent
StrictIPCIDRValidation 33:alpha 36:beta
StructuredAuthenticationConfiguration 29:alpha 30:beta 34:locked
StructuredAuthenticationConfigurationEgressSelector 34:beta
StructuredAuthenticationConfigurationJWKSMetrics 35:beta
StructuredAuthorizationConfiguration 29:alpha 30:beta 32:locked 36:absent
SupplementalGroupsPolicy 31:alpha 33:beta 35:locked
SuspendJob 25:locked 29:absent
SystemdWatchdog 32:beta 35:locked
TaintTolerationComparisonOperators 35:alpha
TokenRequestServiceAccountUIDValidation 34:beta
TopologyAwareHints 25:beta 33:locked 36:absent
TopologyAwareWorkloadScheduling 36:alpha:GenericWorkload
TopologyManager 25:beta 29:absent
TopologyManagerPolicyAlphaOptions 29:alpha
TopologyManagerPolicyBetaOptions 29:beta
TopologyManagerPolicyOptions 29:beta 32:stable 36:locked
TranslateStreamCloseWebsocketRequests 29:alpha 30:beta
UnauthenticatedHTTP2DOSMitigation 29:beta
UnknownVersionInteroperabilityProxy 29:alpha 35:alpha:APIServerIdentity 36:beta:APIServerIdentity
UnlockWhileProcessingFIFO 36:beta
UserNamespacesHostNetworkSupport 35:alpha:UserNamespacesSupport 36:alpha:NodeDeclaredFeatures
UserNamespacesPodSecurityStandards 29:alpha 35:absent
UserNamespacesStatelessPodsSupport 25:alpha 29:absent
UserNamespacesSupport 29:alpha 30:beta-off 33:beta 36:locked
ValidatingAdmissionPolicy 29:beta-off 30:locked 32:absent
VolumeAttributesClass 29:alpha 31:beta-off 34:stable 36:locked
VolumeCapacityPriority 25:alpha 33:absent
VolumeLimitScaling 35:alpha
WatchBookmark 25:locked 33:absent
WatchCacheInitializationPostStartHook 31:beta-off 36:beta
WatchFromStorageWithoutResourceVersion 29:beta-off 33:locked-off 36:absent
WatchList 29:alpha 32:beta 33:beta-off 34:beta
WatchListClient 30:beta-off 35:beta
WinDSR 25:alpha 33:beta 34:locked
WinOverlay 25:beta 34:locked
WindowsCPUAndMemoryAffinity 32:alpha
WindowsGracefulNodeShutdown 32:alpha 34:beta 35:beta:GracefulNodeShutdown
WindowsHostNetwork 29:alpha 33:stable-off
WindowsHostProcessContainers 25:beta 29:absent
WorkloadAwarePreemption 36:alpha:GangScheduling
WorkloadWithJob 36:alpha:GenericWorkload
ZeroLimitedNominalConcurrencyShares 29:beta-off 30:locked 32:absent
"""
