package config

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
)

// checkMirror checks all of an entry but its name and which clusters exist. It also takes the defaults out.
func checkMirror(m *Mirror, path *field.Path) (errs field.ErrorList) {
	if p := m.Projection; p != nil && p.Include != nil && len(p.Include) == 0 {
		errs = append(errs, field.Required(path.Child("projection", "include"),
			"list some paths, or remove include to show everything"))
	}
	m.omitDefaults()
	errs = slices.Concat(errs,
		checkLabels(m.Labels, path.Child("labels")),
		checkAnnotations(m.Annotations, path.Child("annotations")),
		checkKeys(m.Labels, m.CopyLabels, path.Child("labels"), path.Child("copyLabels")),
		checkKeys(m.Annotations, m.CopyAnnotations, path.Child("annotations"), path.Child("copyAnnotations")),
		checkSource(&m.SourceResource, path.Child("sourceResource")),
		checkLookup(m, path),
		checkComputed(m, path),
		checkTarget(m, path.Child("target")),
		checkProjection(m, path.Child("projection")),
	)
	if m.ReadsSecrets() && !m.AllowSecret {
		errs = append(errs, field.Required(path.Child("allowSecret"),
			"must be true to mirror a Secret: whoever can read the mirror can read its values"))
	}
	if m.Optional && m.DataOnly {
		errs = append(errs, field.Forbidden(path.Child("optional"),
			"has no effect with dataOnly, which has no Ready condition"))
	}
	return errs
}

// ReadsSecrets reports whether the source is a Secret on any cluster.
func (m *Mirror) ReadsSecrets() bool {
	inCoreGroup := func(ref ClusterRef) bool { return ref.APIVersion != "" && !strings.Contains(ref.APIVersion, "/") }
	return m.SourceResource.Kind == "Secret" &&
		(!strings.Contains(m.SourceResource.APIVersion, "/") || slices.ContainsFunc(m.Clusters, inCoreGroup))
}

func checkAnnotations(annotations map[string]string, path *field.Path) field.ErrorList {
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		return field.ErrorList{field.TooLong(path, "", apivalidation.TotalAnnotationSizeLimitB)}
	}
	return checkPairs(annotations, path, apivalidation.ValidateAnnotations)
}

func reservedKeyProblems(key string) []string {
	const prefix = v1alpha1.GroupName + "/"
	return problemIf(strings.HasPrefix(key, prefix), "the server owns the keys under "+prefix)
}

func checkKeys(configured map[string]string, copied []string, configuredPath, copiedPath *field.Path) field.ErrorList {
	return slices.Concat(
		checkAll(slices.Sorted(maps.Keys(configured)), func(_ int, key string) field.ErrorList {
			return checkOptional(configuredPath.Key(key), key, reservedKeyProblems)
		}),
		checkEach(copiedPath, copied, func(key string) []string {
			problems := slices.Concat(content.IsLabelKey(key), reservedKeyProblems(key))
			if _, alsoConfigured := configured[key]; alsoConfigured {
				problems = append(problems, "is also set in "+configuredPath.String())
			}
			return problems
		}),
	)
}

func checkSource(s *SourceResource, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		checkRequired(path.Child("apiVersion"), s.APIVersion, apiVersionProblems),
		checkRequired(path.Child("kind"), s.Kind, func(kind string) []string {
			lower := strings.ToLower(kind)
			return problemIf(len(validation.IsDNS1035Label(lower)) > 0 || lower == kind && s.APIVersion == "v1",
				`must be a kind, such as "ConfigMap"`)
		}),
		checkOptional(path.Child("namespace"), s.Namespace, namespaceOrAll),
		checkOptional(path.Child("name"), s.Name, func(name string) []string {
			return slices.Concat(content.IsPathSegmentName(name),
				problemIf(name == "*" || strings.Contains(name, "$("),
					"takes no wildcard or variable; use selector for many objects"))
		}),
		checkSelector(s.Selector, path.Child("selector")),
		checkEach(path.Child("alternateVersions"), s.AlternateVersions, func(version string) []string {
			return problemIf(len(validation.IsDNS1035Label(version)) > 0,
				`must be a version without its group, such as "v1beta1"`)
		}),
	)
	switch {
	case s.Name == "" && s.Selector == nil:
		errs = append(errs, field.Required(path.Child("name"), "give a name or a selector"))
	case s.Name != "" && s.Selector != nil:
		errs = append(errs, field.Forbidden(path.Child("selector"), "cannot be given with a name"))
	}
	return errs
}

func apiVersionProblems(apiVersion string) []string {
	group, version, grouped := strings.Cut(apiVersion, "/")
	if !grouped {
		return problemIf(apiVersion != "v1", `must be "v1" or a group and version, such as "apps/v1"`)
	}
	return slices.Concat(
		problemIf(group == "core", `the core group is written "v1"`),
		problemIf(len(validation.IsDNS1123Subdomain(group))+len(validation.IsDNS1035Label(version)) > 0,
			`must be a group and version, such as "apps/v1"`),
	)
}

func checkLookup(m *Mirror, path *field.Path) field.ErrorList {
	errs := slices.Concat(checkSelector(m.ClusterSelector, path.Child("clusterSelector")),
		checkOneOf(path, "clusters", len(m.Clusters) > 0, "clusterSelector", m.ClusterSelector != nil))
	listed := map[string]bool{}
	errs = append(errs, checkAll(m.Clusters, func(i int, ref ClusterRef) field.ErrorList {
		path := path.Child("clusters").Index(i)
		errs := checkOptional(path.Child("apiVersion"), ref.APIVersion, apiVersionProblems)
		if listed[ref.Name] {
			errs = append(errs, field.Duplicate(path, ref.Name))
		}
		listed[ref.Name] = true
		return errs
	})...)
	if m.FallbackPolicy != "" && m.FallbackPolicy != v1alpha1.FallbackIfUnavailable {
		errs = append(errs, field.NotSupported(path.Child("fallbackPolicy"), m.FallbackPolicy,
			[]v1alpha1.FallbackPolicy{v1alpha1.FallbackIfNotFound, v1alpha1.FallbackIfUnavailable}))
	}
	return errs
}

func checkNames(m *Mirror, path *field.Path) field.ErrorList {
	var pattern naming.Pattern
	parseInto := func(template *naming.Template, parse func(string) (naming.Template, error)) func(string) []string {
		return func(text string) []string {
			var err error
			*template, err = parse(text)
			if err != nil {
				return []string{err.Error()}
			}
			return nil
		}
	}
	errs := checkRequired(path.Child("name"), m.Name, parseInto(&pattern.Name, naming.ParseName))
	switch selector := path.Child("namespaceSelector"); {
	case m.NamespaceSelector == nil:
		parse := parseInto(&pattern.Namespace, naming.ParseNamespace)
		errs = append(errs, checkRequired(path.Child("namespace"), m.Namespace, parse)...)
	case m.Namespace != "":
		errs = append(errs, field.Forbidden(selector, "cannot be given with a namespace, or in a MirrorDefinition"))
	default:
		errs = append(errs, checkSelector(m.NamespaceSelector, selector)...)
	}
	if len(errs) > 0 {
		return errs
	}
	errs = checkTargetName(m, pattern, path.Child("target", "name"))
	source, isSingle := m.SourceResource, m.Merge == ""
	for _, problem := range slices.Concat(
		problemIf(isSingle && source.Selector != nil && !pattern.Uses(naming.SourceName),
			"a selector needs $(name) in the name or namespace"),
		problemIf(isSingle && source.Namespace == AllNamespaces && !pattern.Uses(naming.SourceNamespace),
			`a source in "*" needs $(namespace) in the name or namespace`),
		problemIf(source.Namespace == "" && pattern.Uses(naming.SourceNamespace),
			"$(namespace) has no value, because sourceResource has no namespace"),
		problemIf(isSingle && m.ClusterSelector != nil && !pattern.Uses(naming.Cluster) &&
			!pattern.Uses(naming.ClusterNamespace),
			"a clusterSelector needs $(cluster) or $(clusterNamespace) in the name or namespace"),
	) {
		errs = append(errs, field.Invalid(path.Child("name"), m.Name, problem))
	}
	return errs
}
