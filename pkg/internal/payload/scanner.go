package payload

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

var (
	// objectCopies are the annotations in which tools repeat the object, with all that a projection would hide.
	objectCopies = []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"kapp.k14s.io/original", "kapp.k14s.io/original-diff", "kapp.k14s.io/original-diff-full",
		"objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied",
	}
	// neverHeld changes without the object changing, or repeats its content.
	neverHeld = append(annotationPaths(objectCopies), "/metadata/managedFields", "/metadata/resourceVersion")
	// identityPaths differ between equal objects on two clusters.
	identityPaths = []string{
		"/metadata/creationTimestamp", "/metadata/generation", "/metadata/ownerReferences", "/metadata/uid",
	}

	identityMembers         = newPathSet(identityPaths...).children["metadata"]
	strippedPaths           = newPathSet(slices.Concat(neverHeld, identityPaths)...)
	strippedWithAnnotations = newPathSet(slices.Concat(neverHeld, identityPaths, []string{annotationsPath})...)
)

const annotationsPath = "/metadata/annotations"

func annotationPaths(keys []string) (pointers []string) {
	for _, key := range keys {
		pointers = append(pointers, string(jsontext.Pointer(annotationsPath).AppendToken(key)))
	}
	return pointers
}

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
	// Selector is what the labels of a wanted object match. Nil matches all.
	Selector labels.Selector
	// Wanted says which objects get a Source. If it is nil, none does.
	Wanted func(types.NamespacedName) bool
}

// Object is one object of a list or watch.
type Object struct {
	types.NamespacedName
	UID             types.UID
	ResourceVersion string
	// Matches is set if the labels match the Scanner's Selector.
	Matches bool
	// Bytes is the length of the text that was read.
	Bytes int
	// Source is nil if the object is not wanted, and has no Document if it is too large.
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
	object.UID = types.UID(text("uid"))
	object.Matches = s.Selector == nil || s.Selector.Empty() || s.Selector.Matches(labelsIn{t, t.member(metadata, "labels")})
	switch {
	case object.Name == "" || !object.Matches || s.Wanted == nil || !s.Wanted(object.NamespacedName):
	case int64(object.Bytes) > s.MaxBytes:
		object.Source = &Source{UID: object.UID, ResourceVersion: object.ResourceVersion}
	default:
		object.Source = t.source(root, metadata, &object)
	}
	return object, nil
}

func (t *tree) source(root, metadata node, object *Object) *Source {
	source := &Source{UID: object.UID, ResourceVersion: object.ResourceVersion}
	if generation := t.textOf(t.member(metadata, "generation")); len(generation) > 0 {
		source.Generation, _ = strconv.ParseInt(string(generation), 10, 64)
	}
	t.out = t.out[:0]
	t.write(metadata, identityMembers, nil)
	source.identity = string(t.out)
	if at := strings.LastIndex(source.identity, string(source.UID)); at >= 0 {
		source.UID = types.UID(source.identity[at:][:len(source.UID)]) // so that it is held once
	}

	stripped := strippedPaths
	if t.hasOnlyCopies(t.member(metadata, "annotations")) {
		stripped = strippedWithAnnotations // An object that kubectl applied must equal one that it did not.
	}
	t.out, t.traced = t.out[:0], metadata
	t.write(root, nil, stripped)
	source.Document, source.metadata = New(t.out), t.tracedOut
	return source
}

func (t *tree) hasOnlyCopies(annotations node) bool {
	all := t.childrenOf(annotations)
	isOther := func(n node) bool { return !slices.Contains(objectCopies, string(t.nameOf(n))) }
	return len(all) > 0 && !slices.ContainsFunc(all, isOther)
}

// labelsIn reads labels from an indexed object.
type labelsIn struct {
	tree   *tree
	labels node
}

func (l labelsIn) Lookup(key string) (string, bool) {
	value := l.tree.member(l.labels, key)
	return l.tree.stringOf(value), l.tree.kindOf(value) == '"'
}

func (l labelsIn) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

func (l labelsIn) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
