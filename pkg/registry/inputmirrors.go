package registry

import (
	"k8s.io/apimachinery/pkg/runtime"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/store"
)

// InputMirrors describes the inputmirrors resource.
var InputMirrors = &Kind{
	Resource:           v1alpha1.ResourceInputMirrors,
	gvk:                v1alpha1.SchemeGroupVersion.WithKind("InputMirror"),
	singular:           "inputmirror",
	shortNames:         []string{"im"},
	namespaced:         true,
	newObject:          func() apiObject { return &v1alpha1.InputMirror{} },
	newList:            func() runtime.Object { return &v1alpha1.InputMirrorList{} },
	selectableFields:   []string{"spec.sourceResource.kind", "spec.sourceResource.namespace", "spec.sourceResource.name"},
	selectablePrefixes: []string{store.FieldsPrefix, store.DataPrefix},
	tableOf:            mirrorTable,
	watchTable:         mirrorWatchTable,
}
