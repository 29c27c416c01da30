package inputs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/config"
	"example.io/inputmirror/pkg/internal/payload"
	"example.io/inputmirror/pkg/internal/remote"
)

const configSelector = v1alpha1.LabelConfig + "=true"

// ConfigMap identifies one that holds configuration.
type ConfigMap struct {
	types.NamespacedName
	UID types.UID
}

// FilePrefix begins each error that is about one of the ConfigMap's keys.
func (c ConfigMap) FilePrefix() string { return "ConfigMap " + c.String() + ", key " }

// configMapSource reads the configuration from the labelled ConfigMaps of one namespace.
type configMapSource struct {
	namespace string
	maxBytes  int64

	loaded  map[types.NamespacedName]*payload.Source
	listed  bool
	fault   cluster.Fault
	hadSome bool
}

func (s *configMapSource) load(host *hostCache) (result loadResult, changed bool) {
	objects, state := host.list(remote.Query{Kind: remote.NewKind("v1", "ConfigMap"), Namespace: s.namespace, LabelSelector: configSelector})
	if fault := state.Fault; !state.EverListed() || isShutOut(state) {
		changed, s.fault, s.listed = fault != s.fault && fault != cluster.NoAnswerYet, fault, false
		return loadResult{err: fmt.Errorf("the ConfigMaps in namespace %s cannot be read: %w", s.namespace, fault)}, changed
	}
	if s.listed && maps.EqualFunc(objects, s.loaded, func(a, b *payload.Source) bool { return a.Document == b.Document }) {
		return loadResult{}, false
	}
	s.loaded, s.listed, s.fault = objects, true, cluster.Fault{}
	if len(objects) == 0 && s.hadSome {
		return loadResult{err: fmt.Errorf("namespace %s has no ConfigMap labelled %s any more; to serve nothing, apply one with no mirrors",
			s.namespace, configSelector)}, true
	}
	if result = s.parse(); result.err == nil && len(objects) > 0 {
		s.hadSome = true
	}
	return result, true
}

func (s *configMapSource) parse() (result loadResult) {
	var files []config.File
	left := s.maxBytes
	byName := func(a, b types.NamespacedName) int { return strings.Compare(a.Name, b.Name) }
	for _, name := range slices.SortedFunc(maps.Keys(s.loaded), byName) {
		configMap, object := ConfigMap{name, s.loaded[name].UID}, decode[string](s.loaded[name])
		result.configMaps = append(result.configMaps, configMap)
		contents := map[string][]byte{}
		maps.Copy(contents, object.BinaryData) // where kubectl puts a file that is UTF-16
		for key, text := range object.Data {
			contents[key] = payload.View(text)
		}
		if len(contents) == 0 {
			contents["(none)"] = nil
		}
		for _, key := range slices.Sorted(maps.Keys(contents)) {
			file := config.File{Name: configMap.FilePrefix() + key, Content: contents[key]}
			if left -= int64(len(file.Content)); left < 0 {
				result.err = config.TooLargeError{Name: file.Name, MaxBytes: s.maxBytes}
				return result
			}
			files = append(files, file)
		}
	}
	result.configuration, result.err = config.Parse(files, config.Options{MaxBytes: s.maxBytes})
	return result
}
