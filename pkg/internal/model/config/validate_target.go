package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
)

var (
	// TargetContents lists every v1alpha1.TargetContent.
	TargetContents = []v1alpha1.TargetContent{v1alpha1.TargetFromData, v1alpha1.TargetFromFields}
	// DeletionPolicies lists every v1alpha1.DeletionPolicy.
	DeletionPolicies = []v1alpha1.DeletionPolicy{v1alpha1.DeletionDelete, v1alpha1.DeletionRetain}

	// credentialTypes are those that make the host itself issue or accept a token.
	credentialTypes = []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken}
)

// completeTarget spells out the defaults, except for the type, whose default may be the source's.
func completeTarget(t *v1alpha1.Target) {
	t.From, t.DeletionPolicy = cmp.Or(t.From, v1alpha1.TargetFromData), cmp.Or(t.DeletionPolicy, v1alpha1.DeletionDelete)
}

// IsCredentialType reports whether no target may have this type.
func IsCredentialType(name string) bool {
	return slices.Contains(credentialTypes, corev1.SecretType(name))
}

// TargetType returns the type of a new target. It is empty for a ConfigMap, and where the source's type applies.
func (m *Mirror) TargetType() string {
	if m.Target.Kind != v1alpha1.TargetSecret || m.Target.Type == "" && m.copiesWholeSecret() {
		return ""
	}
	return cmp.Or(m.Target.Type, string(corev1.SecretTypeOpaque))
}

func (m *Mirror) copiesWholeSecret() bool {
	p := cmp.Or(m.Projection, &v1alpha1.Projection{})
	hasAllKeys := func(pointer string) bool { return slices.Contains([]string{"/data", "/data/*", "/*"}, pointer) }
	hasKeys := func(pointer string) bool {
		return strings.HasPrefix(pointer+"/", "/data/") || strings.HasPrefix(pointer+"/", "/*/")
	}
	return m.ReadsSecrets() && m.Target.From == v1alpha1.TargetFromData &&
		(len(p.Include) == 0 || slices.ContainsFunc(p.Include, hasAllKeys)) && !slices.ContainsFunc(p.Exclude, hasKeys)
}

func checkChoice[T ~string](path *field.Path, value T, choices []T) field.ErrorList {
	if slices.Contains(choices, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, choices)}
}

func checkTarget(m *Mirror, path *field.Path) field.ErrorList {
	t := m.Target
	if t == nil {
		return nil
	}
	completeTarget(t)
	errs := slices.Concat(
		checkChoice(path.Child("kind"), t.Kind, v1alpha1.TargetKinds),
		checkChoice(path.Child("from"), t.From, TargetContents),
		checkChoice(path.Child("deletionPolicy"), t.DeletionPolicy, DeletionPolicies),
		checkOptional(path.Child("type"), t.Type, func(name string) []string {
			return slices.Concat(problemIf(t.Kind != v1alpha1.TargetSecret, "is only for a Secret"),
				problemIf(IsCredentialType(name), "would be a credential of the host"))
		}),
		checkRequired(path.Child("from"), string(t.From), func(string) []string { return contentProblems(m) }),
		checkLabels(t.Labels, path.Child("labels")),
		checkAll(slices.Sorted(maps.Keys(t.Labels)), func(_ int, key string) field.ErrorList {
			isTracking := IsTrackingLabel(key)
			return checkOptional(path.Child("labels").Key(key), key, func(string) []string {
				return append(reservedKeyProblems(key), problemIf(isTracking, "would make Argo CD or Flux take it for theirs")...)
			})
		}),
		checkTargetAnnotations(t.Annotations, path.Child("annotations")),
	)
	if m.DataOnly {
		errs = append(errs, field.Forbidden(path, "cannot be given with dataOnly, which has no conditions"))
	}
	return errs
}

func checkTargetAnnotations(annotations map[string]string, path *field.Path) field.ErrorList {
	const maxBytes = 8 << 10 // The writer holds them for each target.
	keys, size := slices.Sorted(maps.Keys(annotations)), 0
	for _, key := range keys {
		size += len(key) + len(annotations[key])
	}
	if size > maxBytes {
		return field.ErrorList{field.TooLong(path, "", maxBytes)}
	}
	return append(checkAnnotations(annotations, path), checkAll(keys, func(_ int, key string) field.ErrorList {
		return checkOptional(path.Key(key), key, func(string) []string {
			return append(reservedKeyProblems(key),
				problemIf(isTrackingAnnotation(key), "is how another tool tracks its objects")...)
		})
	})...)
}

func contentProblems(m *Mirror) []string {
	if m.Target.From == v1alpha1.TargetFromFields {
		return problemIf(len(m.Fields) == 0, "needs some fields")
	}
	s := &m.SourceResource
	hasKeys := s.APIVersion == "v1" && slices.Contains(v1alpha1.TargetKinds, v1alpha1.TargetKind(s.Kind)) &&
		!slices.ContainsFunc(m.Clusters, func(ref ClusterRef) bool { return ref.APIVersion != "" })
	isNarrowed := m.Projection != nil && len(m.Projection.Include) > 0
	return slices.Concat(
		problemIf(!hasKeys || m.Merge != "", "needs one ConfigMap or Secret as the source; use Fields"),
		problemIf(m.ReadsSecrets() && m.Target.Kind == v1alpha1.TargetConfigMap && !isNarrowed,
			"would show a whole Secret in a ConfigMap; name the keys in projection.include"))
}

// checkTargetName needs the mirror's pattern, since only its variables have one value for each mirror.
func checkTargetName(m *Mirror, mirror naming.Pattern, path *field.Path) field.ErrorList {
	if m.Target == nil {
		return nil
	}
	return checkOptional(path, m.Target.Name, func(text string) []string {
		name, err := naming.ParseName(text)
		if err != nil {
			return []string{err.Error()}
		}
		own := naming.Pattern{Name: name}
		variables := []naming.Variable{naming.Cluster, naming.ClusterNamespace, naming.SourceNamespace, naming.SourceName}
		isUnbound := func(v naming.Variable) bool { return own.Uses(v) && !mirror.Uses(v) }
		return problemIf(slices.ContainsFunc(variables, isUnbound),
			"may use only the variables of the mirror's name and namespace")
	})
}
