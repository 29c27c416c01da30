package config

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/expression"
)

const maxFields = 64

// MergePolicies lists every v1alpha1.MergePolicy.
var MergePolicies = []v1alpha1.MergePolicy{v1alpha1.MergeAllClusters, v1alpha1.MergeAvailableClusters}

// FieldUse returns what the entry's fields see.
func (m *Mirror) FieldUse() expression.Use {
	if m.Merge != "" {
		return expression.MergedField
	}
	return expression.Field
}

func checkComputed(m *Mirror, path *field.Path) field.ErrorList {
	errs := slices.Concat(checkMerge(m, path), checkFields(m, path.Child("fields")),
		checkMetrics(m, path.Child("metrics")))
	if filter := m.SourceResource.Filter; filter != "" {
		errs = append(errs, checkExpression(path.Child("sourceResource", "filter"), filter, expression.Test)...)
	}
	if check := m.HealthCheck; check != nil && check.Expression != "" {
		errs = append(errs, checkExpression(path.Child("healthCheck", "expression"), check.Expression, expression.Test)...)
	}
	if m.HealthCheck != nil && m.DataOnly {
		errs = append(errs, field.Forbidden(path.Child("healthCheck"),
			"cannot be given with dataOnly, which has no conditions"))
	}
	return append(errs, checkEach(path.Child("copyClusterLabels"), m.CopyClusterLabels, func(key string) []string {
		_, isConfigured := m.Labels[key]
		return slices.Concat(content.IsLabelKey(key), reservedKeyProblems(key),
			problemIf(isConfigured || slices.Contains(m.CopyLabels, key), "is also in labels or copyLabels"))
	})...)
}

func checkFields(m *Mirror, path *field.Path) field.ErrorList {
	if len(m.Fields) > maxFields {
		return field.ErrorList{field.TooMany(path, len(m.Fields), maxFields)}
	}
	return checkAll(slices.Sorted(maps.Keys(m.Fields)), func(_ int, name string) field.ErrorList {
		return slices.Concat(checkRequired(path.Key(name), name, validation.IsConfigMapKey),
			checkExpression(path.Key(name), m.Fields[name], m.FieldUse()))
	})
}

func checkMetrics(m *Mirror, path *field.Path) field.ErrorList {
	switch {
	case m.Metrics == nil:
		return nil
	case m.DataOnly:
		return field.ErrorList{field.Forbidden(path,
			"cannot be given with dataOnly, which does not say whether it is synced")}
	}
	seen := sets.New[string]()
	return checkEach(path.Child("fields"), m.Metrics.Fields, func(name string) []string {
		defer seen.Insert(name)
		return append(problemIf(m.Fields[name] == "", "is not one of the entry's fields"),
			problemIf(seen.Has(name), "is listed twice")...)
	})
}

func checkExpression(path *field.Path, text string, use expression.Use) field.ErrorList {
	if _, err := expression.Compile(text, use); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "the expression does not compile: "+err.Error())}
	}
	return nil
}

func checkMerge(m *Mirror, path *field.Path) (errs field.ErrorList) {
	if m.Merge == "" {
		return nil
	}
	errs = checkChoice(path.Child("merge"), m.Merge, MergePolicies)
	forbid := func(name string, isSet bool, why string) {
		if isSet {
			errs = append(errs, field.Forbidden(path.Child(name), "cannot be given with merge, "+why))
		}
	}
	forbid("fallbackPolicy", m.FallbackPolicy != "", "which reads every cluster")
	forbid("copyLabels", len(m.CopyLabels) > 0, "which has many sources")
	forbid("copyAnnotations", len(m.CopyAnnotations) > 0, "which has many sources")
	return errs
}
