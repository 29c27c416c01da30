// Schemagen prints the JSON Schema of the configuration.
// Run it in the root of the module, where it finds the comments.
package main

import (
	"encoding/json"
	"log"
	"maps"
	"os"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
)

func main() {
	reflector := jsonschema.Reflector{
		Anonymous: true, ExpandedStruct: true, Mapper: enumOf, LookupComment: kubernetesComment,
	}
	for _, dir := range []string{"pkg/internal/model/config", "pkg/apis"} {
		if err := reflector.AddGoComments("example.io/inputmirror", dir); err != nil {
			log.Fatal(err)
		}
	}
	for name, comment := range reflector.CommentMap {
		reflector.CommentMap[name], _, _ = strings.Cut(comment, "\n+") // markers for other generators
	}
	const entry = "example.io/inputmirror/pkg/apis/config/v1alpha1.Entry"
	for name, comment := range maps.Clone(reflector.CommentMap) {
		if field, found := strings.CutPrefix(name, entry); found {
			reflector.CommentMap["example.io/inputmirror/pkg/internal/model/config.Mirror"+field] = comment
		}
	}

	schema := reflector.Reflect(config.Configuration{})
	schema.Title = config.Kind
	schema.Properties.Value("apiVersion").Const = config.APIVersion
	schema.Properties.Value("kind").Const = config.Kind
	schema.Definitions["Mirror"].Required = []string{"name", "namespace", "sourceResource"}
	object := schema.Definitions["ClusterRef"]
	name := object.Properties.Value("name")
	schema.Definitions["ClusterRef"] = &jsonschema.Schema{
		Description: object.Description,
		OneOf:       []*jsonschema.Schema{name, object},
	}

	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(schema); err != nil {
		log.Fatal(err)
	}
}

// enumOf returns nil for a type that is no enumeration.
func enumOf(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[config.Format]():
		return enum(config.Formats...)
	case reflect.TypeFor[v1alpha1.MergePolicy]():
		return enum(config.MergePolicies...)
	case reflect.TypeFor[v1alpha1.TargetKind]():
		return enum(v1alpha1.TargetKinds...)
	case reflect.TypeFor[v1alpha1.TargetContent]():
		return enum(config.TargetContents...)
	case reflect.TypeFor[v1alpha1.DeletionPolicy]():
		return enum(config.DeletionPolicies...)
	case reflect.TypeFor[config.Provider]():
		return enum(config.Providers...)
	case reflect.TypeFor[v1alpha1.FallbackPolicy]():
		return enum(v1alpha1.FallbackIfNotFound, v1alpha1.FallbackIfUnavailable)
	case reflect.TypeFor[metav1.LabelSelectorOperator]():
		return enum(metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn,
			metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist)
	}
	return nil
}

func enum[T ~string](values ...T) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, value)
	}
	return schema
}

// kubernetesComment describes Kubernetes' own types, whose source is not in this module.
func kubernetesComment(t reflect.Type, fieldName string) string {
	documented, ok := reflect.Zero(t).Interface().(interface{ SwaggerDoc() map[string]string })
	if !ok {
		return ""
	}
	field, _ := t.FieldByName(fieldName)
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return documented.SwaggerDoc()[key]
}
