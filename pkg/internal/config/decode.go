package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// decoder fills Go values from YAML nodes. The stock decoders stop at the first wrong type, lose the
// field's path, or turn text such as `no` and `1.10` into something else.
type decoder struct {
	errs field.ErrorList
	// mistyped holds the nodes that are not of their field's type.
	mistyped map[*yaml.Node]bool
	// nodesLeft stops aliases from expanding a small file into a huge configuration.
	nodesLeft int
	fields    map[reflect.Type]map[string]int
}

func (d *decoder) decode(node *yaml.Node, into reflect.Value, path *field.Path) {
	if node = d.visit(node, path); node == nil {
		return
	}
	if node.Tag == "!!null" {
		if into.Kind() == reflect.Slice {
			into.Set(reflect.MakeSlice(into.Type(), 0, 0)) // A list with nothing left in it is still given.
		}
		return
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	if into.Type() == reflect.TypeFor[ClusterRef]() && node.Kind == yaml.ScalarNode {
		into = into.FieldByName("Name")
	}
	switch into.Kind() {
	case reflect.String:
		if d.expect(node, yaml.ScalarNode, path) {
			into.SetString(node.Value)
		}
	case reflect.Bool:
		if node.Decode(into.Addr().Interface()) != nil {
			d.mistyped[node] = true
			d.errs = append(d.errs, field.TypeInvalid(path, field.OmitValueType{}, "must be true or false, without quotes"))
		}
	case reflect.Slice:
		if d.expect(node, yaml.SequenceNode, path) {
			into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
			for i, element := range node.Content {
				d.decode(element, into.Index(i), path.Index(i))
			}
		}
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for _, pair := range d.pairs(node, path, 0) {
			value := reflect.New(into.Type().Elem()).Elem()
			d.decode(pair.value, value, path.Key(pair.key))
			into.SetMapIndex(reflect.ValueOf(pair.key), value)
		}
	default:
		d.decodeStruct(node, into, path)
	}
}

func (d *decoder) decodeStruct(node *yaml.Node, into reflect.Value, path *field.Path) {
	fields := d.fieldsOf(into.Type())
	for _, pair := range d.pairs(node, path, 0) {
		if index, known := fields[pair.key]; known {
			d.decode(pair.value, into.Field(index), path.Child(pair.key))
		} else {
			d.errs = append(d.errs, field.Forbidden(path.Child(pair.key), "unknown field; "+cureFor(pair.key, fields)))
		}
	}
}

func (d *decoder) fieldsOf(structType reflect.Type) map[string]int {
	if d.fields[structType] == nil {
		d.fields[structType] = map[string]int{}
		for i := range structType.NumField() {
			name, _, _ := strings.Cut(structType.Field(i).Tag.Get("json"), ",")
			if name != "-" {
				d.fields[structType][name] = i
			}
		}
	}
	return d.fields[structType]
}

func cureFor(unknown string, fields map[string]int) string {
	if _, hasAPIVersion := fields["apiVersion"]; hasAPIVersion && (unknown == "group" || unknown == "version") {
		return `write the group and version together as apiVersion, such as "apps/v1"`
	}
	names := slices.Sorted(maps.Keys(fields))
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, unknown) }); i >= 0 {
		return fmt.Sprintf("did you mean %q?", names[i])
	}
	return "the fields here are " + strings.Join(names, ", ")
}

type pair struct {
	key   string
	value *yaml.Node
}

// pairs returns the entries of a mapping, followed by those that its `<<` keys merge in.
func (d *decoder) pairs(node *yaml.Node, path *field.Path, mergeDepth int) []pair {
	const maxMergeDepth = 32
	if mergeDepth > maxMergeDepth {
		d.errs = append(d.errs, field.Forbidden(path, fmt.Sprintf("`<<` is nested more than %d deep", maxMergeDepth)))
		d.nodesLeft = -1
	}
	if node = d.visit(node, path); node == nil || !d.expect(node, yaml.MappingNode, path) {
		return nil
	}
	var own, merged []pair
	seen := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := d.visit(node.Content[i], path), node.Content[i+1]
		switch {
		case key == nil || !d.expect(key, yaml.ScalarNode, path):
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			for _, source := range value.Content {
				merged = append(merged, d.pairs(source, path, mergeDepth+1)...)
			}
		case key.Tag == "!!merge":
			merged = append(merged, d.pairs(value, path, mergeDepth+1)...)
		case seen[key.Value]:
			d.errs = append(d.errs, field.Forbidden(path.Child(key.Value), "is given twice"))
		default:
			seen[key.Value], own = true, append(own, pair{key.Value, value})
		}
	}
	for _, p := range merged {
		if !seen[p.key] {
			seen[p.key], own = true, append(own, p)
		}
	}
	return own
}

// visit resolves an alias. It returns nil once the document has grown too large.
func (d *decoder) visit(node *yaml.Node, path *field.Path) *yaml.Node {
	if d.nodesLeft--; d.nodesLeft == -1 {
		d.errs = append(d.errs, field.Forbidden(path, "aliases expand the file too far"))
	}
	if d.nodesLeft < 0 {
		return nil
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (d *decoder) expect(node *yaml.Node, kind yaml.Kind, path *field.Path) bool {
	names := map[yaml.Kind]string{yaml.ScalarNode: "text", yaml.SequenceNode: "a list", yaml.MappingNode: "a map"}
	if node.Kind != kind {
		d.mistyped[node] = true
		d.errs = append(d.errs, field.TypeInvalid(path, field.OmitValueType{}, "must be "+names[kind]+", not "+names[node.Kind]))
	}
	return node.Kind == kind
}
