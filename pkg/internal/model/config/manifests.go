package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// LoadWithManifests is Load for commands. It also takes manifests of ConfigMaps, and reads their keys as the server
// would on the host. Other objects are passed over, but only beside such a ConfigMap, since --config refuses them.
// MirrorDefinitions are read too. One without a namespace gets the Path's.
func (p *Path) LoadWithManifests(alone bool) (*Configuration, error) {
	files, err := p.readAll()
	if err != nil {
		return nil, err
	}
	options := Options{MaxBytes: p.MaxBytes, Alone: alone}
	r := manifestReader{maxBytes: p.MaxBytes, bytesLeft: p.MaxBytes, namespace: p.Namespace}
	for i := 0; i < len(files) && len(r.errs) <= maxErrorsPerFile; i++ {
		r.read(&files[i])
	}
	switch {
	case len(r.errs) > 0:
		return nil, errors.Join(r.errs...)
	case r.foundConfigMap || len(r.definitions) > 0:
		parsed, err := Parse(r.files, options)
		if err == nil {
			parsed.Definitions = r.definitions
		}
		return parsed, err
	case len(r.files) == 0:
		return nil, fmt.Errorf("%s: there is no %s, and no ConfigMap labelled %s=true", p.Name, Kind, v1alpha1.LabelConfig)
	default:
		return Parse(files, options)
	}
}

// manifestReader replaces each manifest by the keys of its labelled ConfigMaps.
type manifestReader struct {
	maxBytes, bytesLeft int64
	namespace           string

	definitions    []Definition
	files          []File
	errs           []error
	foundConfigMap bool
}

func (r *manifestReader) read(file *File) {
	// A kustomization needs no apiVersion or kind to be known by.
	if slices.Contains([]string{"kustomization.yaml", "kustomization.yml"}, filepath.Base(file.Name)) {
		return
	}
	if err := checkParsingCost(file, r.maxBytes); err != nil {
		r.errs = append(r.errs, err)
		return
	}
	m := manifest{File: file, decoder: newDecoder(file, r.bytesLeft), namespace: r.namespace}
	m.report = func(err *field.Error) bool { return m.failAt(lineOf(m.root, err.Field), err.Error()) }
	isConfiguration := false
	for root, err := range yamlDocuments(file.Content) {
		if err != nil && isConfiguration {
			break // Parse reports it.
		}
		if err != nil {
			r.errs = append(r.errs, syntaxError(file, err))
			return
		}
		m.root = root
		if !m.readDocument() {
			isConfiguration = true
		}
		if m.stopped {
			break
		}
	}
	r.definitions = append(r.definitions, m.definitions...)
	if isConfiguration && len(m.definitions) == 0 {
		r.files = append(r.files, *file)
		return
	}
	if m.root == nil || isConfiguration { // Parse also judges a file with no document.
		r.files = append(r.files, *file)
		r.files[len(r.files)-1].hasDefinitions = true
	}
	if m.tooLarge != nil {
		m.report(m.tooLarge)
	}
	r.bytesLeft -= m.size
	r.files = append(r.files, m.keys...)
	r.errs = append(r.errs, m.errs...)
	r.foundConfigMap = r.foundConfigMap || len(m.keys) > 0
}

// manifest is a file of Kubernetes objects.
type manifest struct {
	*File
	*decoder
	// root is the document that is being read.
	root        *yaml.Node
	namespace   string
	keys        []File
	definitions []Definition
	errs        []error
}

// failAt returns whether there is room for more errors.
func (m *manifest) failAt(line int, message string) bool {
	if len(m.errs) <= maxErrorsPerFile {
		m.errs = append(m.errs, m.errorAt(line, message))
	}
	return len(m.errs) <= maxErrorsPerFile
}

// members returns the values of a mapping by key, and nothing for any other node.
func (m *manifest) members(node *yaml.Node, at *field.Path) map[string]*yaml.Node {
	members := map[string]*yaml.Node{}
	if node == nil || cmp.Or(node.Alias, node).Kind != yaml.MappingNode {
		return members
	}
	for _, pair := range m.pairs(node, at) {
		members[pair.key] = m.visit(pair.value, at)
	}
	return members
}

func textOf(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	return node.Value
}

// readDocument returns false if the document is no Kubernetes object, and so is meant as a configuration.
func (m *manifest) readDocument() bool {
	object := m.members(m.root, nil)
	apiVersion, kind := textOf(object["apiVersion"]), textOf(object["kind"])
	switch {
	case kind == DefinitionKind:
		m.readDefinition(object, nil)
	case apiVersion == "" || kind == "" || kind == Kind || path.Dir(apiVersion) == path.Dir(APIVersion):
		return false
	case kind == "ConfigMap":
		m.readConfigMap(object, nil)
	case slices.Contains([]string{"List", "ConfigMapList", DefinitionKind + "List"}, kind) && object["items"] != nil:
		for i, node := range object["items"].Content {
			at := field.NewPath("items").Index(i)
			item := m.members(node, at)
			// The API leaves the kind out of the items of a typed list.
			if kind == "ConfigMapList" || textOf(item["kind"]) == "ConfigMap" {
				m.readConfigMap(item, at)
			} else if textOf(item["kind"]) == DefinitionKind {
				m.readDefinition(item, at)
			}
		}
	}
	return true
}

var declaresKind = regexp.MustCompile(`(?m)^[^#\n]*\bkind["']?\s*:\s*["']?` + Kind + `\b`)

func (m *manifest) readConfigMap(object map[string]*yaml.Node, at *field.Path) {
	metadata := m.members(object["metadata"], at.Child("metadata"))
	name := "ConfigMap " + shorten(path.Join(textOf(metadata["namespace"]), textOf(metadata["name"])))
	line := cmp.Or(metadata["name"], m.root).Line
	label := m.members(metadata["labels"], at.Child("metadata", "labels"))[v1alpha1.LabelConfig]
	labelled := textOf(label) == "true"
	keys := slices.Concat(m.keysOf(object, "data", name, at), m.keysOf(object, "binaryData", name, at))

	switch {
	case m.stopped:
	case labelled && label.Tag != "!!str":
		m.failAt(label.Line, fmt.Sprintf(`%s: the label %s must be "true", in quotes`, name, v1alpha1.LabelConfig))
	case labelled && len(keys) == 0:
		m.failAt(line, name+": there is no key under data or binaryData")
	case labelled:
		m.keys = append(m.keys, keys...)
	case slices.ContainsFunc(keys, func(key File) bool { return declaresKind.Match(key.text()) }):
		m.failAt(line, fmt.Sprintf(`%s holds a %s, but the server reads it only with the label %s: "true"`,
			name, Kind, v1alpha1.LabelConfig))
	}
}

// keysOf returns a File for each key of data or binaryData. They have no Directory, like those on the host.
func (m *manifest) keysOf(object map[string]*yaml.Node, section, name string, at *field.Path) []File {
	if object[section] == nil || object[section].Tag == nullTag {
		return nil
	}
	var keys []File
	for _, pair := range m.pairs(object[section], at.Child(section)) {
		value := m.visit(pair.value, at.Child(section).Key(pair.key))
		if value == nil {
			break
		}
		key := File{Name: name + ", key " + shorten(pair.key), Content: []byte(value.Value)}
		key.origin = &origin{
			manifest:    m.Name,
			line:        value.Line,
			lineForLine: section == "data" && value.Style&yaml.LiteralStyle != 0,
		}
		if value.Kind != yaml.ScalarNode {
			m.failAt(value.Line, key.Name+`: must be text; write "|" after the key`)
		} else if section == "binaryData" {
			var err error
			key.Content, err = base64.StdEncoding.DecodeString(strings.TrimSpace(value.Value))
			if err != nil {
				m.failAt(value.Line, key.Name+": must be base64 under binaryData")
			}
		}
		keys = append(keys, key)
	}
	return keys
}

// origin is where a manifest has the value of a ConfigMap's key.
type origin struct {
	manifest string
	line     int
	// lineForLine is true for a value after "|", each line of which is a line of the manifest.
	lineForLine bool
}

// locate returns "manifest:line" for a line of the value.
func (o *origin) locate(line int) string {
	if !o.lineForLine {
		line = 0
	}
	return fmt.Sprintf("%s:%d", o.manifest, o.line+line)
}
