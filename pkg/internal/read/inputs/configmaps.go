package inputs

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

const configSelector = v1alpha1.LabelConfig + "=true"

// configMapSource reads the configuration from the labelled ConfigMaps of one namespace.
type configMapSource struct {
	namespace string
	maxBytes  int64
	texts     memo[payload.Payload, *unitText]
}

// read reports false until the host has answered.
func (s *configMapSource) read(host *hostCache) (result listing, answered bool) {
	s.texts.sweep()
	objects, state := host.list(source.Query{
		Kind: source.NewKind("v1", "ConfigMap"), Namespace: s.namespace, LabelSelector: configSelector,
	})
	switch {
	case isRefused(state):
		return listing{err: fmt.Errorf("the ConfigMaps in namespace %s cannot be read: %w", s.namespace, state.Fault)}, true
	case !state.EverListed():
		return listing{}, false
	case len(objects) == 0:
		return listing{err: noUnitsError(
			fmt.Sprintf("namespace %s has no ConfigMap labelled %s", s.namespace, configSelector))}, true
	}
	for _, object := range objects {
		result.texts = append(result.texts, s.texts.get(object.View.Data, func() *unitText { return s.textOf(object) }))
	}
	return result, true
}

func (s *configMapSource) textOf(object source.Observation) *unitText {
	configMap := decode[string](object.View.Data)
	name := "ConfigMap " + configMap.Namespace + "/" + configMap.Name
	// Timestamps have only seconds, and versions are numbers wherever etcd is behind them.
	modified, _ := strconv.ParseInt(object.Source.ResourceVersion, 10, 64)
	text, size := object.View.Data, 0
	for _, file := range filesOf(name, configMap) {
		size += len(file.Content)
	}
	return &unitText{
		name: name, object: referenceTo(&configMap.ObjectMeta), modified: modified, size: int64(size),
		compile: func() (*definition.Unit, error) {
			return definition.Compile(filesOf(name, decode[string](text)), s.maxBytes)
		},
	}
}

func referenceTo(configMap *metav1.ObjectMeta) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: "v1", Kind: "ConfigMap", Namespace: configMap.Namespace, Name: configMap.Name, UID: configMap.UID,
	}
}

func filesOf(name string, configMap *hostObject[string]) (files []config.File) {
	contents := map[string][]byte{}
	maps.Copy(contents, configMap.BinaryData) // where kubectl puts a file that is UTF-16
	for key, text := range configMap.Data {
		contents[key] = payload.Bytes(text)
	}
	if len(contents) == 0 {
		contents["(none)"] = nil
	}
	for _, key := range slices.Sorted(maps.Keys(contents)) {
		files = append(files, config.File{Name: name + ", key " + key, Content: contents[key]})
	}
	return files
}
