package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is the content of a configuration file, or of one key of a ConfigMap.
type File struct {
	// Name is how errors refer to the file. Without one they have no line either.
	Name string
	// Directory is what relative paths start from. If it is empty, they are refused.
	Directory string
	Content   []byte

	// origin is set for a key of a ConfigMap that was read from a manifest.
	origin *origin
	// hasDefinitions makes Parse pass over the MirrorDefinitions, which have been read.
	hasDefinitions bool
}

// locate returns "file:line", or the name alone for line 0.
func (f *File) locate(line int) string {
	where := f.Name
	if line > 0 {
		where += ":" + strconv.Itoa(line)
	}
	if f.origin != nil {
		return f.origin.locate(line) + ": " + where
	}
	return where
}

func (f *File) errorAt(line int, message string) error {
	if f.Name == "" {
		return errors.New(shorten(printable(shorten(message))))
	}
	return errors.New(printable(f.locate(line)) + ": " + shorten(printable(shorten(message))))
}

// text returns the content as an editor shows it: decoded, and with no byte order mark.
func (f *File) text() []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), f.Content) // Bad bytes are replaced.
	return text
}

// yamlDocuments yields the root of each document that is not empty, and then the syntax error if there is one.
func yamlDocuments(content []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		stream := yaml.NewDecoder(bytes.NewReader(asYAML(content)))
		for {
			var document yaml.Node
			err := stream.Decode(&document)
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, err)
				}
				return
			}
			root := document.Content[0]
			if root.Tag != nullTag && !yield(root, nil) {
				return
			}
		}
	}
}

// configurationDocuments is yamlDocuments, without those that Parse passes over.
func (f *File) configurationDocuments() iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		for root, err := range yamlDocuments(f.Content) {
			if err == nil && f.hasDefinitions && root.Kind == yaml.MappingNode {
				if _, kind, _ := childOnPath(root, "kind."); textOf(kind) == DefinitionKind {
					continue
				}
			}
			if !yield(root, err) {
				return
			}
		}
	}
}

// asYAML respells the strings of a JSON file, since the YAML parser knows neither \/ nor surrogate pairs.
func asYAML(content []byte) []byte {
	mayDiffer := bytes.ContainsFunc(content, func(r rune) bool { return r == '\\' || r > '~' })
	if !mayDiffer || !json.Valid(bytes.TrimPrefix(content, []byte("\ufeff"))) {
		return content
	}
	respelled := make([]byte, 0, len(content))
	for {
		start := bytes.IndexByte(content, '"')
		if start < 0 {
			return append(respelled, content...)
		}
		end := start + 1
		for ; content[end] != '"'; end++ {
			if content[end] == '\\' {
				end++
			}
		}
		var text string
		_ = json.Unmarshal(content[start:end+1], &text) // It is valid.
		respelled = append(respelled, content[:start]...)
		respelled = strconv.AppendQuote(respelled, text)
		content = content[end+1:]
	}
}

var errorLine = regexp.MustCompile(`^line (\d+): `)

func syntaxError(file *File, err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 0
	if match := errorLine.FindStringSubmatch(text); match != nil {
		line, _ = strconv.Atoi(match[1])
		text = text[len(match[0]):]
	}
	if strings.Contains(text, "expected alphabetic or numeric character") {
		text += ` (a lone * must be quoted: "*")`
	}
	return errors.Join(file.errorAt(line, "not valid YAML: "+text), file.spaceHints(tabOrSpecialSpace))
}

// dotted turns a[0].b into a.0.b.
var dotted = strings.NewReplacer("[", ".", "]", "").Replace

// lineOf returns the line of a field, or of the nearest thing around it that the document has.
func lineOf(root *yaml.Node, path string) int {
	line := root.Line
	for node, rest := root, dotted(path)+"."; ; {
		label, value, name := childOnPath(node, rest)
		if label == nil {
			return line
		}
		line = label.Line
		node = value
		rest = rest[len(name)+1:]
	}
}

// childOnPath returns the child that a dotted path starts with. Its label is its key, or itself in a list.
func childOnPath(node *yaml.Node, path string) (label, value *yaml.Node, name string) {
	if node.Kind == yaml.SequenceNode {
		name, _, _ = strings.Cut(path, ".")
		index, err := strconv.ParseUint(name, 10, 0)
		if err != nil || index >= uint64(len(node.Content)) {
			return nil, nil, ""
		}
		return node.Content[index], node.Content[index], name
	}
	// A key may hold dots, so the longest wins. Of two equal ones, the second is the error.
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i].Value
		if len(key) >= len(name) && len(key) < len(path) && path[len(key)] == '.' && path[:len(key)] == key {
			label, value, name = node.Content[i], node.Content[i+1], key
		}
	}
	return label, value, name
}
