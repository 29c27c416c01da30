package config

import (
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// checkCluster also makes the kubeconfig's path absolute.
func checkCluster(c *Cluster, path *field.Path, directory string) field.ErrorList {
	errs := slices.Concat(
		checkRequired(path.Child("name"), c.Name, validation.IsDNS1123Label),
		checkLabels(c.Labels, path.Child("labels")),
		checkIdentity(c.Identity, path.Child("identity"), false),
	)
	ways := []bool{c.Kubeconfig != "", c.SecretRef != nil, c.Host, c.Agent}
	given := slices.DeleteFunc(ways, func(set bool) bool { return !set })
	switch {
	case len(given) == 0:
		errs = append(errs, field.Required(path, "one of kubeconfig, secretRef, host: true and agent: true"))
	case len(given) > 1:
		errs = append(errs, field.Forbidden(path, "only one of kubeconfig, secretRef, host and agent may be given"))
	}
	if c.Host && c.Context != "" {
		errs = append(errs, field.Forbidden(path.Child("context"), "the host has no context to choose"))
	}
	if c.Agent && c.Context != "" {
		errs = append(errs, field.Forbidden(path.Child("context"), "the agent has its own kubeconfig"))
	}
	if !c.Agent && c.UID != "" {
		errs = append(errs, field.Forbidden(path.Child("uid"), "is only for a cluster with an agent"))
	}
	if (c.Host || c.Agent) && c.Identity != nil {
		errs = append(errs, field.Forbidden(path.Child("identity"), "is only for kubeconfig and secretRef"))
	}
	if ref, path := c.SecretRef, path.Child("secretRef"); ref != nil {
		errs = slices.Concat(errs,
			checkRequired(path.Child("namespace"), ref.Namespace, validation.IsDNS1123Label),
			checkRequired(path.Child("name"), ref.Name, validation.IsDNS1123Subdomain),
			checkOptional(path.Child("key"), ref.Key, validation.IsConfigMapKey),
		)
	}
	if c.Kubeconfig != "" && !filepath.IsAbs(c.Kubeconfig) {
		if directory == "" {
			// The value is left out, since people paste whole kubeconfigs here.
			errs = append(errs, field.Invalid(path.Child("kubeconfig"), field.OmitValueType{},
				"in a ConfigMap this must be an absolute path; or use secretRef"))
		}
		c.Kubeconfig = filepath.Join(directory, c.Kubeconfig)
	}
	if strings.Contains(c.Kubeconfig, "\n") {
		errs = append(errs, field.Invalid(path.Child("kubeconfig"), field.OmitValueType{},
			"must be the path of a kubeconfig, not its content"))
	}
	return errs
}

func checkDiscovery(d *Discovery, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		checkEach(path.Child("namespaces"), d.Namespaces, namespaceOrAll),
		checkSelector(d.Selector, path.Child("selector")),
		checkOptional(path.Child("key"), d.Key, validation.IsConfigMapKey),
		checkIdentity(d.Identity, path.Child("identity"), true),
	)
	if d.Identity != nil && slices.Contains(d.Namespaces, AllNamespaces) {
		errs = append(errs, field.Forbidden(path.Child("namespaces"),
			`must not be "*" with an identity, since whoever can write there can use it`))
	}
	if d.Identity == nil && d.Format == FormatClusterProfile {
		errs = append(errs, field.Required(path.Child("identity"), "a ClusterProfile holds no credential"))
	}
	if !slices.Contains(Formats, d.Format) {
		errs = append(errs, field.NotSupported(path.Child("format"), d.Format, Formats))
	}
	if len(d.Namespaces) == 0 {
		errs = append(errs, field.Required(path.Child("namespaces"), `list some, or "*" for all`))
	}
	selectsAll := d.Selector == nil || len(d.Selector.MatchLabels)+len(d.Selector.MatchExpressions) == 0
	if d.Format == FormatKubeconfig && selectsAll {
		errs = append(errs, field.Required(path.Child("selector"),
			"without one, every Secret in the namespaces would be read"))
	}
	if d.Format != FormatKubeconfig && d.Key != "" {
		errs = append(errs, field.Forbidden(path.Child("key"), "only the Kubeconfig format has a key to choose"))
	}
	return errs
}

func namespaceOrAll(namespace string) []string {
	if namespace == AllNamespaces {
		return nil
	}
	return validation.IsDNS1123Label(namespace)
}

func checkLabels(labels map[string]string, path *field.Path) field.ErrorList {
	return checkPairs(labels, path, metavalidation.ValidateLabels)
}

func checkSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	if selector == nil {
		return nil
	}
	return slices.Concat(
		checkLabels(selector.MatchLabels, path.Child("matchLabels")),
		checkAll(selector.MatchExpressions, func(i int, requirement metav1.LabelSelectorRequirement) field.ErrorList {
			return checkRequirement(requirement, path.Child("matchExpressions").Index(i))
		}),
	)
}

// checkRequirement checks the values itself, to stop at the limit on errors.
func checkRequirement(requirement metav1.LabelSelectorRequirement, path *field.Path) field.ErrorList {
	skipValues := metavalidation.LabelSelectorValidationOptions{AllowInvalidLabelValueInSelector: true}
	return slices.Concat(
		metavalidation.ValidateLabelSelectorRequirement(requirement, skipValues, path),
		checkAll(requirement.Values, func(i int, value string) field.ErrorList {
			return checkOptional(path.Child("values").Index(i), value, validation.IsValidLabelValue)
		}),
	)
}
