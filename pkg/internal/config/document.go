package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// File is the content of a configuration file, or of one key of a ConfigMap.
type File struct {
	// Name is how errors refer to the file.
	Name string
	// Directory is what relative paths start from. If it is empty, they are refused.
	Directory string
	Content   []byte
}

// document is one YAML document of a File.
type document struct {
	Configuration
	file *File
	node *yaml.Node
	errs field.ErrorList
	// source returns the lines of the whole file.
	source func() []string

	// undecoded holds the paths that could not be read. Their zero values are not reported again.
	undecoded map[string]bool
	mistyped  map[*yaml.Node]bool
	lines     map[string]int
}

func readDocuments(file *File) ([]*document, error) {
	if len(bytes.Trim(file.Content, " \t\r\n\ufeff")) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", file.Name)
	}
	const aliasAllowance = 1 << 20
	d := decoder{nodesLeft: 2*len(file.Content) + aliasAllowance, fields: map[reflect.Type]map[string]int{}}
	source := sync.OnceValue(func() []string { return sourceLines(file) })
	var documents []*document
	for stream := yaml.NewDecoder(bytes.NewReader(asYAML(file.Content))); ; {
		var root yaml.Node
		if err := stream.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, syntaxError(file, err)
		}
		doc := &document{file: file, node: root.Content[0], source: source}
		doc.undecoded, doc.mistyped = map[string]bool{}, map[*yaml.Node]bool{}
		if doc.node.Tag == "!!null" {
			continue
		}
		if doc.node.Kind != yaml.MappingNode {
			const problem = "a document must be a map with apiVersion and kind"
			stray, found := doc.strayIn(doc.node)
			if found {
				return documents, fmt.Errorf("%s:%d: %s: %s", file.Name, stray.line, problem, stray)
			}
			return documents, fmt.Errorf("%s:%d: %s", file.Name, doc.node.Line, problem)
		}
		d.errs, d.mistyped = nil, doc.mistyped
		d.decode(doc.node, reflect.ValueOf(&doc.Configuration).Elem(), nil)
		if d.nodesLeft < 0 {
			return documents, fmt.Errorf("%s: %w", doc.locate(d.errs[len(d.errs)-1].Field), d.errs[len(d.errs)-1])
		}
		doc.errs = d.errs
		for _, err := range d.errs {
			doc.undecoded[dotted(err.Field)] = err.Type == field.ErrorTypeTypeInvalid
		}
		documents = append(documents, doc)
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// asYAML respells the strings of a JSON file, since the YAML parser knows neither \/ nor surrogate pairs.
func asYAML(content []byte) []byte {
	if !json.Valid(bytes.TrimPrefix(content, []byte("\ufeff"))) {
		return content
	}
	return jsonString.ReplaceAllFunc(content, func(quoted []byte) []byte {
		var text string
		_ = json.Unmarshal(quoted, &text) // It is valid.
		return strconv.AppendQuote(nil, text)
	})
}

func syntaxError(file *File, err error) error {
	stray, found := strayBehindSyntaxError(sourceLines(file))
	if found {
		return fmt.Errorf("%s:%d: not valid YAML: %s", file.Name, stray.line, stray)
	}
	text, where := strings.TrimPrefix(err.Error(), "yaml: "), file.Name
	if rest, found := strings.CutPrefix(text, "line "); found {
		var line string
		line, text, _ = strings.Cut(rest, ": ")
		where += ":" + line
	}
	if strings.Contains(text, "expected alphabetic or numeric character") {
		text += ` (a lone * must be quoted: "*")`
	}
	return fmt.Errorf("%s: not valid YAML: %s", where, text)
}

func (d *document) report(errs ...*field.Error) {
	for _, err := range errs {
		if _, found := closest(d.undecoded, err.Field); !found {
			d.errs = append(d.errs, err)
		}
	}
}

// locate returns "file:line" for a path, or for the nearest thing around it that the file has.
func (d *document) locate(path string) string {
	return d.file.Name + ":" + strconv.Itoa(d.lineOf(path))
}

func (d *document) lineOf(path string) int {
	if d.lines == nil {
		d.lines = map[string]int{}
		d.indexLines(d.node, "")
	}
	if line, found := closest(d.lines, path); found {
		return line
	}
	return d.node.Line
}

func (d *document) indexLines(node *yaml.Node, prefix string) {
	const deepestField = 8
	for i, child := range node.Content {
		name, line := strconv.Itoa(i), child.Line
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			name, line = node.Content[i-1].Value, node.Content[i-1].Line
		}
		d.lines[prefix+name] = line
		if strings.Count(prefix, ".") < deepestField {
			d.indexLines(child, prefix+name+".")
		}
	}
}

var dotted = strings.NewReplacer("[", ".", "]", "").Replace

// closest returns the value, other than the zero one, of the path or of its nearest ancestor.
func closest[V comparable](byPath map[string]V, path string) (value V, found bool) {
	for path = dotted(path); path != ""; path = path[:max(0, strings.LastIndexByte(path, '.'))] {
		if byPath[path] != value {
			return byPath[path], true
		}
	}
	return value, false
}
