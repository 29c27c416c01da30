package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const (
	// MirrorNamespace, among a grant's source namespaces, stands for that of the definition.
	MirrorNamespace = "$(mirrorNamespace)"
	// Wildcard stands for every group or kind that is not protected.
	Wildcard = "*"

	defaultMaxMirrors = 1000
	defaultMaxBytes   = "32Mi"
)

// Grant lets the MirrorDefinitions of some namespaces read some objects from some clusters.
type Grant struct {
	// A name for messages.
	Name string `json:"name"`
	// The namespaces on the host that get the grant.
	Namespaces []string `json:"namespaces,omitempty"`
	// Selects those namespaces by their labels instead. {} selects all.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// The clusters that they may read.
	Clusters []string `json:"clusters,omitempty"`
	// Selects those clusters by their labels instead. {} selects all.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// What they may read there.
	Resources []GrantedResource `json:"resources"`
	// The kinds that their definitions may write as targets: ConfigMap, Secret or both. The default is none.
	Targets []v1alpha1.TargetKind `json:"targets,omitempty"`
	// The most mirrors for each namespace, which also bounds its watches on each cluster. The default is 1000.
	MaxMirrors *int64 `json:"maxMirrors,omitempty"`
	// The most data for each namespace, in bytes or as in 64Mi. The default is 32Mi.
	MaxBytes string `json:"maxBytes,omitempty" jsonschema:"oneof_type=string;integer"`
}

// GrantedResource is some kinds of one group, in some namespaces.
type GrantedResource struct {
	// The API group, which is "" for the core group, or "*".
	Group string `json:"group,omitempty"`
	// The kinds, or "*". No wildcard covers Secrets, or the groups of mirror.example.io.
	Kinds []string `json:"kinds"`
	// The source namespaces: names, $(mirrorNamespace) or "*". Omitted for cluster-scoped kinds.
	Namespaces []string `json:"namespaces,omitempty"`
}

// CoversKind reports whether the kind is named, or matches a wildcard and is not protected.
func (r *GrantedResource) CoversKind(kind schema.GroupKind) bool {
	isNamed := r.Group == kind.Group && slices.Contains(r.Kinds, kind.Kind)
	isProtected := kind.Group == "" && strings.EqualFold(kind.Kind, "Secret") ||
		strings.HasSuffix("."+kind.Group, "."+v1alpha1.GroupName)
	isMatched := (r.Group == kind.Group || r.Group == Wildcard) &&
		(slices.Contains(r.Kinds, kind.Kind) || slices.Contains(r.Kinds, Wildcard))
	return isNamed || isMatched && !isProtected
}

// CoversNamespace reports whether a definition in the namespace tenant may read in a source namespace.
func (r *GrantedResource) CoversNamespace(namespace, tenant string) bool {
	if namespace == "" {
		return len(r.Namespaces) == 0
	}
	return slices.Contains(r.Namespaces, namespace) || slices.Contains(r.Namespaces, AllNamespaces) ||
		namespace == tenant && slices.Contains(r.Namespaces, MirrorNamespace)
}

// Limits returns the quota of a grant that Parse has checked.
func (g *Grant) Limits() (mirrors, bytes int64) {
	quantity := resource.MustParse(cmp.Or(g.MaxBytes, defaultMaxBytes))
	return *cmp.Or(g.MaxMirrors, new(int64(defaultMaxMirrors))), quantity.Value()
}

func (v *validator) checkGrant(g *Grant, at place) {
	path := at.path()
	at.doc.report(slices.Concat(
		checkRequired(path.Child("name"), g.Name, validation.IsDNS1123Subdomain),
		checkEach(path.Child("namespaces"), g.Namespaces, func(name string) []string {
			return problemIf(len(validation.IsDNS1123Label(name)) > 0, "must be a name; for all, use namespaceSelector: {}")
		}),
		checkSelector(g.NamespaceSelector, path.Child("namespaceSelector")),
		checkOneOf(path, "namespaces", len(g.Namespaces) > 0, "namespaceSelector", g.NamespaceSelector != nil),
		checkEach(path.Child("clusters"), g.Clusters, func(name string) []string {
			_, problem := v.valuesOf(name, false)
			return problemIf(problem != "", problem)
		}),
		checkSelector(g.ClusterSelector, path.Child("clusterSelector")),
		checkOneOf(path, "clusters", len(g.Clusters) > 0, "clusterSelector", g.ClusterSelector != nil),
		checkAll(g.Resources, func(i int, r GrantedResource) field.ErrorList {
			return checkGrantedResource(&r, path.Child("resources").Index(i))
		}),
		checkAll(g.Targets, func(i int, kind v1alpha1.TargetKind) field.ErrorList {
			return checkChoice(path.Child("targets").Index(i), kind, v1alpha1.TargetKinds)
		}),
		checkOptional(path.Child("maxBytes"), g.MaxBytes, func(text string) []string {
			return problemIf(!sizePattern.MatchString(text), "must be a number of bytes, such as 1000000 or 64Mi")
		}),
	)...)
	if len(g.Resources) == 0 {
		at.doc.report(field.Required(path.Child("resources"), "list what may be read"))
	}
	if g.MaxMirrors != nil && *g.MaxMirrors < 0 {
		at.doc.report(field.Invalid(path.Child("maxMirrors"), *g.MaxMirrors, "must not be negative"))
	}
	if first, taken := v.grants[g.Name]; taken && g.Name != "" {
		at.duplicateOf(first, g.Name)
	}
	v.grants[g.Name] = at
}

var sizePattern = regexp.MustCompile(`^(\d{1,15}|\d{1,9}(\.\d{1,3})?(k|[MG]|[KMG]i))$`)

// checkOneOf is for a list and the selector that may stand in for it.
func checkOneOf(path *field.Path, list string, hasList bool, selector string, hasSelector bool) field.ErrorList {
	switch {
	case !hasList && !hasSelector:
		return field.ErrorList{field.Required(path.Child(list), "give "+list+" or a "+selector)}
	case hasList && hasSelector:
		return field.ErrorList{field.Forbidden(path.Child(selector), "cannot be given with "+list)}
	default:
		return nil
	}
}

func checkGrantedResource(r *GrantedResource, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		checkOptional(path.Child("group"), r.Group, func(group string) []string {
			isCore := group == "core" || group == "v1"
			return problemIf(isCore || group != Wildcard && len(validation.IsDNS1123Subdomain(group)) > 0,
				`must be a group without its version, such as "apps", or "" for the core group`)
		}),
		checkEach(path.Child("kinds"), r.Kinds, func(kind string) []string {
			lower := strings.ToLower(kind)
			return problemIf(kind != Wildcard && (len(validation.IsDNS1035Label(lower)) > 0 || lower == kind),
				`must be a kind, such as "ConfigMap"`)
		}),
		checkEach(path.Child("namespaces"), r.Namespaces, func(name string) []string {
			return problemIf(name != MirrorNamespace && len(namespaceOrAll(name)) > 0,
				`must be a namespace, "*" or `+MirrorNamespace)
		}),
	)
	if len(r.Kinds) == 0 {
		errs = append(errs, field.Required(path.Child("kinds"), ""))
	}
	return errs
}
