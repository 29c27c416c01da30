package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Input is all that is declared at one time. It is never changed.
type Input struct {
	// Units are in the order in which they were last changed.
	Units []Unit
	// Unconfigured says why no unit has been accepted, in words for any reader. It is empty if one has.
	Unconfigured string
	// Clusters may have a name twice, if two units declare it.
	Clusters      []Cluster
	DiscoveryGaps []DiscoveryGap
	// Credentials has the queries for the host's Secrets that secretRefs and discovery rules make.
	Credentials sets.Set[source.Query]
	// NamespaceLabels has those of the host's namespaces. It is nil if they are not known, or no selector needs them.
	NamespaceLabels map[string]map[string]string
	// ClosedNamespaces are skipped by an entry's namespaceSelector: the server's own, and those that are being deleted.
	ClosedNamespaces sets.Set[string]
	// PlatformVersion rises whenever a field above changes. It is never 0, unless the Input was made by hand.
	PlatformVersion int

	// Tenants are sorted by namespace. TenantsUnknown is set if the host has not said which there are.
	Tenants        []*Tenant
	TenantsUnknown bool
}

func (in *Input) samePlatform(other *Input) bool {
	return in.PlatformVersion != 0 && in.PlatformVersion == other.PlatformVersion
}

// Unit is one file or ConfigMap.
type Unit struct {
	Name string
	// Object is the ConfigMap, for Events. It is empty for a file.
	Object corev1.ObjectReference
	// Accepted is the last good version, or nil if this process has seen none.
	Accepted *definition.Unit
	// Rejected is set if the current version is not the accepted one.
	Rejected bool
	// Unknown is set if the unit may have had a good version before this process began.
	Unknown bool
}

// mayBeUnknown reports whether what an earlier leader had from this unit may still be wanted, and is not here.
// An empty name stands for any unit.
func (in *Input) mayBeUnknown(unit string) bool {
	return len(in.Units) == 0 || in.Unconfigured != "" ||
		slices.ContainsFunc(in.Units, func(u Unit) bool { return u.Unknown && (unit == "" || u.Name == unit) })
}

// Cluster is a configured or discovered cluster.
type Cluster struct {
	Name   string
	Values naming.Values
	Labels map[string]string
	// DeclaredBy is empty for a cluster that an entry lists and nothing declares.
	DeclaredBy string
	// Unit is the name of the unit that declares a configured cluster.
	Unit string
	// Secret is the ClusterProfile, for a cluster that one declares.
	Secret *v1alpha1.SecretReference
	// Access is nil for a stand-in, whose Fault says why it cannot be tried.
	Access Access
	Fault  source.Fault
	// UID is what the cluster's agent must report, unless it is empty.
	UID string
	// RenewsToken is set if the Secret asks for that with v1alpha1.LabelRenew.
	RenewsToken bool

	// inherited is the cluster as the last leader showed it, until this one has seen it declared.
	inherited *v1alpha1.MirrorClusterSpec
}

// Access is what a plan knows of a cluster's address and credentials. See cluster.Of.
type Access interface {
	Server() string
	HasAgent() bool
}

// Spec returns the spec of the cluster's MirrorCluster.
func (c *Cluster) Spec() v1alpha1.MirrorClusterSpec {
	if c.inherited != nil {
		return *c.inherited
	}
	spec := v1alpha1.MirrorClusterSpec{DeclaredBy: c.DeclaredBy}
	if c.Access != nil {
		spec.Server, spec.Agent = c.Access.Server(), c.Access.HasAgent()
	}
	if c.isProfile() {
		spec.ProfileRef = c.Secret
	} else {
		spec.SecretRef = c.Secret
	}
	return spec
}

func (c *Cluster) isProfile() bool { return c.DeclaredBy == v1alpha1.DeclaredByClusterProfile }

func (c *Cluster) isConfigured() bool { return c.DeclaredBy == v1alpha1.DeclaredByConfiguration }

// ByPrecedence orders the configured clusters by name, and after them the discovered ones by age.
func ByPrecedence(a, b Cluster) int {
	switch {
	case a.isConfigured() && b.isConfigured():
		return strings.Compare(a.Name, b.Name)
	case a.isConfigured():
		return -1
	case b.isConfigured():
		return 1
	}
	order := cmp.Or(a.Secret.CreationTimestamp.Compare(b.Secret.CreationTimestamp.Time),
		strings.Compare(a.Secret.Namespace, b.Secret.Namespace), strings.Compare(a.Secret.Name, b.Secret.Name))
	if order == 0 && a.isProfile() != b.isProfile() {
		return strings.Compare(a.DeclaredBy, b.DeclaredBy)
	}
	return order
}

// DiscoveryGap is a list that discovery needs, and has never got or may no longer get.
type DiscoveryGap struct {
	// Namespace may be source.AllNamespaces.
	Namespace string
	// Kind is what could not be listed.
	Kind  string
	Fault source.Fault
}

// Hides reports whether a cluster whose Secret is in this namespace could be missing or mislabelled.
func (g DiscoveryGap) Hides(namespace string) bool {
	return g.Namespace == source.AllNamespaces || g.Namespace == namespace
}

// GapHiding returns the gap that could hide a cluster whose Secret is in this namespace, or nil.
func (in *Input) GapHiding(namespace string) *DiscoveryGap {
	at := slices.IndexFunc(in.DiscoveryGaps, func(g DiscoveryGap) bool { return g.Hides(namespace) })
	if at < 0 || namespace == "" {
		return nil
	}
	return &in.DiscoveryGaps[at]
}
