package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const nullTag, mergeTag = "!!null", "!!merge"

// decoder fills Go values from the YAML nodes of one file. The stock decoders stop at the first wrong type, lose the
// field's path, or turn text such as `no` and `1.10` into something else.
type decoder struct {
	// report takes each error, and returns whether to go on.
	report func(*field.Error) bool
	// stopped is set once the rest of the file is not worth reading.
	stopped bool

	// size is about the bytes of what has been decoded, with aliases written out.
	size int64
	// sizeLimit is in proportion to the text. bytesLeft is what earlier files have left of --max-config-bytes.
	sizeLimit, bytesLeft int64
	// tooLarge is the reason for stopping, if that was one of the limits.
	tooLarge *field.Error

	fields map[reflect.Type]map[string]int
}

func newDecoder(file *File, bytesLeft int64) *decoder {
	return &decoder{
		sizeLimit: maxExpansion*int64(len(file.Content)) + expansionAllowance,
		bytesLeft: bytesLeft,
		fields:    map[reflect.Type]map[string]int{},
	}
}

func (d *decoder) decode(node *yaml.Node, into reflect.Value, path *field.Path) {
	node = d.visit(node, path)
	if node == nil {
		return
	}
	if node.Tag == nullTag {
		if into.Type() == reflect.TypeFor[*v1alpha1.HealthCheck]() {
			d.wrongType(path, "is empty; write {} for the rules of kstatus") // It would check nothing.
		}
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
		// The library would compare all keys of a map with each other before it refused the map.
		if node.Kind != yaml.ScalarNode || node.Decode(into.Addr().Interface()) != nil {
			d.wrongType(path, "must be true or false, without quotes")
		}
	case reflect.Int64:
		if node.Tag != "!!int" || node.Decode(into.Addr().Interface()) != nil {
			d.wrongType(path, "must be a whole number, without quotes")
		}
	case reflect.Slice:
		d.decodeSlice(node, into, path)
	case reflect.Map:
		d.decodeMap(node, into, path)
	default:
		d.decodeStruct(node, into, path)
	}
}

func (d *decoder) decodeSlice(node *yaml.Node, into reflect.Value, path *field.Path) {
	if !d.expect(node, yaml.SequenceNode, path) {
		return
	}
	length := len(node.Content)
	// An empty entry takes two bytes to write and hundreds to hold.
	leastSize := d.size + int64(length)*int64(into.Type().Elem().Size())/maxMemoryPerByte
	if leastSize > min(d.sizeLimit, d.bytesLeft) {
		d.stop(path, fmt.Sprintf("has %d entries, for which %s", length, d.limitPassed(leastSize)))
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), length, length))
	for i := 0; i < length && !d.stopped; i++ {
		d.decode(node.Content[i], into.Index(i), path.Index(i))
	}
	d.size = max(d.size, leastSize)
}

func (d *decoder) decodeMap(node *yaml.Node, into reflect.Value, path *field.Path) {
	into.Set(reflect.MakeMap(into.Type()))
	for _, pair := range d.pairs(node, path) {
		value := reflect.New(into.Type().Elem()).Elem()
		d.decode(pair.value, value, path.Key(pair.key))
		into.SetMapIndex(reflect.ValueOf(pair.key), value)
	}
}

func (d *decoder) decodeStruct(node *yaml.Node, into reflect.Value, path *field.Path) {
	fields := d.fieldsOf(into.Type())
	for _, pair := range d.pairs(node, path) {
		index, known := fields[pair.key]
		switch {
		case d.stopped:
			return
		case known:
			d.decode(pair.value, into.Field(index), path.Child(pair.key))
		default:
			d.fail(field.Forbidden(path.Child(pair.key), "unknown field; "+cureFor(pair.key, fields)))
		}
	}
	if projection, ok := reflect.TypeAssert[*v1alpha1.Projection](into.Addr()); ok {
		for _, pointer := range slices.Concat(projection.Include, projection.Exclude, projection.Require) {
			d.charge(pointerStepBytes*strings.Count(pointer, "/"), path)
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
func (d *decoder) pairs(node *yaml.Node, path *field.Path) []pair {
	m := merger{decoder: d, path: path, lastSeenIn: map[string]int{}}
	m.add(node, 0)
	return m.pairs
}

// merger collects the entries of a mapping and of those merged into it. The first value of a key wins.
type merger struct {
	*decoder
	path  *field.Path
	pairs []pair
	// lastSeenIn holds, for each key, the number of the last mapping that had it.
	lastSeenIn map[string]int
	mappings   int
}

func (m *merger) add(node *yaml.Node, depth int) {
	const maxDepth = 32
	if depth > maxDepth {
		m.stop(m.path, fmt.Sprintf("`<<` is nested more than %d deep", maxDepth))
	}
	node = m.visit(node, m.path)
	if node == nil || !m.expect(node, yaml.MappingNode, m.path) {
		return
	}
	m.mappings++
	m.pairs = slices.Grow(m.pairs, len(node.Content)/2)
	var merged []*yaml.Node
	for i := 0; i < len(node.Content) && !m.stopped; i += 2 {
		key, value := m.visit(node.Content[i], m.path), node.Content[i+1]
		switch {
		case key == nil || !m.expect(key, yaml.ScalarNode, m.path):
		case key.Tag == mergeTag && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == mergeTag:
			merged = append(merged, value)
		default:
			m.addPair(key.Value, value)
		}
	}
	for i := 0; i < len(merged) && !m.stopped; i++ {
		m.add(merged[i], depth+1)
	}
}

func (m *merger) addPair(key string, value *yaml.Node) {
	switch m.lastSeenIn[key] {
	case 0:
		m.pairs = append(m.pairs, pair{key, value})
	case m.mappings:
		m.fail(field.Forbidden(m.path.Child(key), "is given twice"))
	}
	m.lastSeenIn[key] = m.mappings
}

// visit resolves an alias, and counts the node's size. It returns nil once the decoder has stopped.
func (d *decoder) visit(node *yaml.Node, path *field.Path) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	d.charge(len(node.Value)+1, path)
	if d.stopped {
		return nil
	}
	return node
}

func (d *decoder) charge(bytes int, path *field.Path) {
	if d.stopped {
		return
	}
	d.size += int64(bytes)
	if d.size > min(d.sizeLimit, d.bytesLeft) {
		d.stop(path, "pointers and aliases expand the file too far: "+d.limitPassed(d.size))
	}
}

func (d *decoder) limitPassed(size int64) string {
	if size > d.sizeLimit {
		return fmt.Sprintf("it would take more than %d times the file's size; use fewer or smaller ones", maxExpansion)
	}
	return "the configuration would be larger than --max-config-bytes"
}

func (d *decoder) stop(path *field.Path, problem string) {
	if !d.stopped {
		d.stopped = true
		d.tooLarge = field.Forbidden(path, problem)
	}
}

func (d *decoder) fail(err *field.Error) {
	if !d.report(err) {
		d.stopped = true
	}
}

var kindNames = map[yaml.Kind]string{yaml.ScalarNode: "text", yaml.SequenceNode: "a list", yaml.MappingNode: "a map"}

func (d *decoder) expect(node *yaml.Node, kind yaml.Kind, path *field.Path) bool {
	if node.Kind != kind {
		d.wrongType(path, "must be "+kindNames[kind]+", not "+kindNames[node.Kind])
	}
	return node.Kind == kind
}

// wrongType leaves the value out of the message, since it may be a credential.
func (d *decoder) wrongType(path *field.Path, problem string) {
	d.fail(field.TypeInvalid(path, field.OmitValueType{}, problem))
}
