package apiserver

import (
	"k8s.io/apimachinery/pkg/runtime"
	endpointsopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/apiserver/openapi"
)

func openAPIConfigs(scheme *runtime.Scheme) (*common.Config, *common.OpenAPIV3Config) {
	namer := endpointsopenapi.NewDefinitionNamer(scheme)
	v2 := genericserver.DefaultOpenAPIConfig(definitions, namer)
	v3 := genericserver.DefaultOpenAPIV3Config(definitions, namer)
	v2.Info.Title, v3.Info.Title = serverName, serverName
	return v2, v3
}

// definitions are the generated ones, with status.data and status.fields declared as any object,
// which the generator cannot say.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	all := openapi.GetOpenAPIDefinitions(ref)
	properties := all[v1alpha1.InputMirrorStatus{}.OpenAPIModelName()].Schema.Properties
	for _, name := range []string{"data", "fields"} {
		object := spec.Schema{
			SchemaProps: spec.SchemaProps{Type: []string{"object"}, Description: properties[name].Description},
		}
		object.AddExtension("x-kubernetes-preserve-unknown-fields", true)
		properties[name] = object
	}
	return all
}
