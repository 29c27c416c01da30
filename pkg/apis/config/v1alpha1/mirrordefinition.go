package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Users store these objects, so every later release must read them: add fields, and change the meaning of none.

// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=mirrordef
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Delete=false"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.sourceResource.kind`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.sourceResource.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Synced",type=string,JSONPath=`.status.conditions[?(@.type=="Synced")].status`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name may have at most 63 characters"

// MirrorDefinition declares InputMirrors in its own namespace, within what the platform has granted to that.
type MirrorDefinition struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to mirror, and from where.
	Spec Entry `json:"spec"`
	// Whether the server has accepted it. The default makes tools wait for the first verdict.
	// +optional
	// +kubebuilder:default={}
	Status MirrorDefinitionStatus `json:"status,omitzero"`
}

// MirrorDefinitionStatus is the server's verdict.
type MirrorDefinitionStatus struct {
	// The generation that the conditions are about.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Ready says whether the definition is in use. With dataOnly, Synced says whether all its mirrors are live.
	// Reconciling is there until its named mirrors have been ready, healthy and written, once for each generation.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Reasons of a MirrorDefinition's Ready condition.
const (
	ReasonAccepted      = "Accepted"
	ReasonInvalid       = "Invalid"
	ReasonNotGranted    = "NotGranted"
	ReasonNameClash     = "NameClash"
	ReasonQuotaExceeded = "QuotaExceeded"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// MirrorDefinitionList is a list of MirrorDefinitions.
type MirrorDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []MirrorDefinition `json:"items"`
}
