package registry

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/internal/store"
)

// apiObject is a typed API object.
type apiObject interface {
	runtime.Object
	metav1.Object
}

// Kind is all that differs between the resources that a REST can serve.
type Kind struct {
	// Resource is the plural name.
	Resource string

	gvk        schema.GroupVersionKind
	singular   string
	shortNames []string
	namespaced bool
	newObject  func() apiObject
	newList    func() runtime.Object
	// selectableFields are those beside metadata.name and metadata.namespace.
	selectableFields []string
	// selectablePrefixes are followed by a path of the reader's choice.
	selectablePrefixes []string

	columns []metav1.TableColumnDefinition
	cells   func(*store.Object) []string
}

// AddFieldSelectors makes scheme accept the kind's field selectors.
func (k *Kind) AddFieldSelectors(scheme *runtime.Scheme) error {
	return scheme.AddFieldLabelConversionFunc(k.gvk, k.CheckField)
}

// CheckField returns a term of a field selector as it is, if the kind supports it.
func (k *Kind) CheckField(field, value string) (string, string, error) {
	supported := append([]string{"metadata.name", "metadata.namespace"}, k.selectableFields...)
	hasPath := func(prefix string) bool { return len(field) > len(prefix) && strings.HasPrefix(field, prefix) }
	if !slices.Contains(supported, field) && !slices.ContainsFunc(k.selectablePrefixes, hasPath) {
		return "", "", fmt.Errorf("field label not supported: %s (use one of %v)", field,
			slices.Concat(supported, k.selectablePrefixes))
	}
	if strings.Contains(field, "[") || strings.Contains(field, ".*") {
		return "", "", fmt.Errorf("field label not supported: %s (leave the index out; any element matches)", field)
	}
	return field, value, nil
}

func (k *Kind) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.gvk.Group, Resource: k.Resource}
}

func (k *Kind) typeMeta(kindSuffix string) *metav1.TypeMeta {
	return &metav1.TypeMeta{APIVersion: k.gvk.GroupVersion().String(), Kind: k.gvk.Kind + kindSuffix}
}

// appendOpening opens a JSON object and writes its type. See pkg/internal/store/layout.go for what follows.
func (k *Kind) appendOpening(dst []byte, kindSuffix string) []byte {
	parts := [...]string{`{"kind":"`, k.gvk.Kind, kindSuffix, `","apiVersion":"`, k.gvk.Group, "/", k.gvk.Version, `",`}
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}
