package payload

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"
)

var (
	// neverHeld changes without the object changing, or repeats its content, Secret values included.
	neverHeld = []string{
		"/metadata/managedFields",
		"/metadata/resourceVersion",
		"/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
	}
	// identityPaths differ between equal objects on two clusters.
	identityPaths = []string{
		"/metadata/creationTimestamp", "/metadata/generation", "/metadata/ownerReferences", "/metadata/uid",
	}

	identityMembers         = newPathSet(identityPaths...).children["metadata"]
	strippedPaths           = newPathSet(slices.Concat(neverHeld, identityPaths)...)
	strippedWithAnnotations = newPathSet(slices.Concat(neverHeld, identityPaths, []string{"/metadata/annotations"})...)
)

// NeverHeld reports whether pointer names something that no mirror can show.
func NeverHeld(pointer string) bool {
	return slices.ContainsFunc(neverHeld, func(parent string) bool { return within(pointer, parent) })
}

// Scanner reads the objects of one kind.
type Scanner struct {
	// APIVersion and Kind are given to each object, since the items of a list lack them.
	APIVersion, Kind string
	// MaxBytes is the size of the largest object that gets a Document.
	MaxBytes int64
	Wanted   func(types.NamespacedName) bool
}

// Object is one object of a list or watch.
type Object struct {
	types.NamespacedName
	ResourceVersion string
	// Bytes is the length of the text that was read.
	Bytes int
	// Source is nil if the object is not wanted, and empty if it is too large.
	Source *Source
}

// Scan reads the next object, in one pass over its text.
func (s *Scanner) Scan(from *jsontext.Decoder) (Object, error) {
	if opening, err := from.ReadToken(); err != nil {
		return Object{}, err
	} else if opening.Kind() != '{' {
		return Object{}, errors.New("not a JSON object")
	}
	start, t := from.InputOffset()-1, borrowTree()
	defer trees.Put(t)
	t.indexUntil = start + s.MaxBytes
	if err := t.readChildren(from, true); err != nil {
		return Object{}, err
	}
	t.addMember("apiVersion", s.APIVersion)
	t.addMember("kind", s.Kind)
	root := t.container('{', 0)

	metadata := t.member(root, "metadata")
	text := func(name string) string { return t.stringOf(t.member(metadata, name)) }
	object := Object{ResourceVersion: text("resourceVersion"), Bytes: int(from.InputOffset() - start)}
	object.Namespace, object.Name = text("namespace"), text("name")
	switch {
	case object.Name == "" || !s.Wanted(object.NamespacedName):
	case int64(object.Bytes) > s.MaxBytes:
		object.Source = &Source{}
	default:
		object.Source = t.source(root, metadata, object.ResourceVersion)
	}
	return object, nil
}

func (t *tree) source(root, metadata node, resourceVersion string) *Source {
	source := &Source{UID: types.UID(t.stringOf(t.member(metadata, "uid"))), ResourceVersion: resourceVersion}
	if generation := t.textOf(t.member(metadata, "generation")); len(generation) > 0 {
		source.Generation, _ = strconv.ParseInt(string(generation), 10, 64)
	}
	t.out = t.out[:0]
	t.write(metadata, identityMembers, nil)
	source.identity = string(t.out)
	if at := strings.LastIndex(source.identity, string(source.UID)); at >= 0 {
		source.UID = types.UID(source.identity[at:][:len(source.UID)]) // so that it is held once
	}

	// An object that kubectl applied must equal one that it did not, so the emptied map goes too.
	stripped := strippedPaths
	if annotations := t.member(metadata, "annotations"); len(t.childrenOf(annotations)) == 1 &&
		t.kindOf(t.member(annotations, "kubectl.kubernetes.io/last-applied-configuration")) != 0 {
		stripped = strippedWithAnnotations
	}
	t.out, t.traced = t.out[:0], metadata
	t.write(root, nil, stripped)
	source.Document, source.metadata = New(t.out), t.tracedOut
	return source
}
