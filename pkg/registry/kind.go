package registry

import (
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

	// tableOf lays out the table of one page, and watchTable that of a watch that begins with the object.
	tableOf    func(page []item) table
	watchTable func(first *store.Object) table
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
