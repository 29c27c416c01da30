package v1alpha1

// The plural names of the resources.
const (
	ResourceInputMirrors   = "inputmirrors"
	ResourceMirrorClusters = "mirrorclusters"
	// SubresourceAttach is where the agent of a MirrorCluster connects. A host lets requests of this name last.
	SubresourceAttach = "attach"
)

// Labels that the server computes for each InputMirror.
const (
	// LabelRevision repeats status.revision, for consumers that cache metadata only.
	LabelRevision = GroupName + "/revision"
	// LabelDefinition is a digest of the configuration entry that produced the mirror.
	LabelDefinition = GroupName + "/definition"
	// LabelCluster names the cluster that the data came from, or that is the only one of the mirror.
	LabelCluster = GroupName + "/cluster"
	// LabelSynced is "true" while the Synced condition is True, and "false" otherwise.
	LabelSynced = GroupName + "/synced"
	// LabelHealthy is like LabelSynced for the Healthy condition, if there is one.
	LabelHealthy = GroupName + "/healthy"
	// LabelDeclaredBy names the MirrorDefinition that produced the mirror, if one did.
	LabelDeclaredBy = GroupName + "/declared-by"
	// LabelDepth is set if the source is itself an InputMirror. It counts the mirrors between this one and the original.
	LabelDepth = GroupName + "/depth"
)

const (
	// AnnotationUnknownLabels lists the keys of the labels that a mirror lacks only because it has no data.
	// They are separated by commas, and "*" stands for any.
	AnnotationUnknownLabels = GroupName + "/unknown-labels"
	// SelectUnknown is a term of a label selector. With it, a mirror passes each term about one of its unknown labels.
	SelectUnknown = "!" + GroupName + "/known-labels-only"
	// WarningIncomplete begins the Warning of a list that may lack objects.
	WarningIncomplete = "the list may be incomplete: "
)

// LabelConfig, with the value "true", marks a ConfigMap that holds configuration.
const LabelConfig = GroupName + "/config"

// LabelRenew, with the value "true", marks a Secret whose kubeconfig has a ServiceAccount token that may renew itself.
const LabelRenew = GroupName + "/renew"

// Condition types.
const (
	// ConditionSynced is True while a healthy watch covers the source object.
	ConditionSynced = "Synced"
	// ConditionReady is True while a consumer can use the mirror, even if its data is stale.
	ConditionReady = "Ready"
	// ConditionHealthy is True while the mirror is synced, and its sources pass the health check.
	ConditionHealthy = "Healthy"
	// ConditionReconciling is there, and True, only while a health check or a target is not yet True. Tools that use
	// kstatus wait for it to go.
	ConditionReconciling = "Reconciling"
	// ConditionConnected is True while a MirrorCluster answers the server's requests.
	ConditionConnected = "Connected"
)

// Reasons of the Synced condition. Ready repeats them while it is not True.
const (
	ReasonSynced               = "Synced"
	ReasonPending              = "Pending"
	ReasonSourceNotFound       = "SourceNotFound"
	ReasonFieldMissing         = "FieldMissing"
	ReasonScopeMismatch        = "ScopeMismatch"
	ReasonKindNotServed        = "KindNotServed"
	ReasonForbidden            = "Forbidden"
	ReasonUnauthorized         = "Unauthorized"
	ReasonClusterUnreachable   = "ClusterUnreachable"
	ReasonClusterMisconfigured = "ClusterMisconfigured"
	ReasonLimitExceeded        = "LimitExceeded"
	ReasonDefinitionInvalid    = "DefinitionInvalid"
	ReasonExpressionFailed     = "ExpressionFailed"
	ReasonSourceNotSynced      = "SourceNotSynced"
)

// Reasons of the Healthy condition. While the mirror is not synced, it repeats that reason.
const (
	ReasonHealthy               = "Healthy"
	ReasonUnhealthy             = "Unhealthy"
	ReasonInProgress            = "InProgress"
	ReasonFailed                = "Failed"
	ReasonTerminating           = "Terminating"
	ReasonGenerationNotObserved = "GenerationNotObserved"
	// ReasonNoHealthRule goes with the status Unknown: the source gives no sign either way.
	ReasonNoHealthRule = "NoHealthRule"
)

// Reasons of a True Ready condition.
const (
	ReasonLive           = "Live"
	ReasonStale          = "Stale"
	ReasonOptionalAbsent = "OptionalAbsent"
)

// Reasons that only a MirrorCluster shows.
const (
	ReasonConnected = "Connected"
	// ReasonNameClash means that another cluster or entry holds the name that an entry renders for this cluster.
	ReasonNameClash = "NameClash"
)
