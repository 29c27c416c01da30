package payload

import (
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/internal/base/text"
)

const annotationsPath = "/metadata/annotations"

var (
	// objectCopies are the annotations in which tools repeat the object, with all that a projection would hide.
	objectCopies = []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"kapp.k14s.io/original", "kapp.k14s.io/original-diff", "kapp.k14s.io/original-diff-full",
		"objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied",
	}
	// neverHeld changes without the object changing, or repeats its content.
	neverHeld = append(annotationPaths(objectCopies), "/metadata/managedFields", "/metadata/resourceVersion")

	neverHeldPaths          = newPathSet(neverHeld...)
	neverHeldAndAnnotations = newPathSet(append([]string{annotationsPath}, neverHeld...)...)
	skippedOnArrival        = newPathSet("/metadata/managedFields")
	// identifying is read even of an object that is too large, so that it fails only its own mirror.
	identifying = newPathSet(
		"/metadata/name", "/metadata/namespace", "/metadata/uid", "/metadata/resourceVersion", "/metadata/labels")
)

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
	// MaxBytes is the size of the largest object that is read whole.
	MaxBytes int64
}

// Object is one object of a list or watch. Its fields may be copied, but it must not be used after Release.
type Object struct {
	types.NamespacedName
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Bytes is the length of the text that was read.
	Bytes int
	// TooLarge is set if only the name, the versions and the labels were kept.
	TooLarge bool
	// These say why the object cannot be served: a client could not decode it, or would keep too much of it.
	// A long name is replaced by a shorter one that is as unique.
	TooNested, HasHugeNumber, HasLongIdentity bool

	buffers *normalizer
	// text is the object without what is never held.
	text, labels, annotations Value
}

var objects = sync.Pool{New: func() any { return &Object{buffers: new(normalizer)} }}

// Scan reads the next object. The caller should Release it.
func (s *Scanner) Scan(from *jsontext.Decoder) (*Object, error) {
	opening, err := from.ReadToken()
	if err != nil {
		return nil, err
	}
	if opening.Kind() != '{' {
		return nil, errors.New("not a JSON object")
	}
	o := objects.Get().(*Object)
	n := o.buffers
	n.reset(from, from.InputOffset()-1, s.MaxBytes)
	root := n.openObject()
	if err := n.readMembers(skippedOnArrival, identifying); err != nil {
		return nil, err
	}
	*o = Object{
		buffers: n, Bytes: int(from.InputOffset() - n.start),
		TooLarge: n.tooLarge(), TooNested: n.tooNested, HasHugeNumber: n.hasHugeNumber,
	}
	o.readMetadata()
	o.limitIdentity()
	n.addString("apiVersion", s.APIVersion)
	n.addString("kind", s.Kind)
	n.closeObject(root)
	o.text, n.from = n.out, nil
	return o, nil
}

// readMetadata fills in the fields, and adds the metadata again without what is never held. The later one wins.
func (o *Object) readMetadata() {
	n := o.buffers
	var last *member
	for i := range n.members {
		if string(n.members[i].name.in(n.names)) == "metadata" {
			last = &n.members[i]
		}
	}
	if last == nil {
		return
	}
	const prefix = `"metadata":`
	metadata := Value(n.out[int(last.text.start)+len(prefix) : last.text.end-1])
	for c := range metadata.children() {
		o.readField(c)
	}

	dropped := neverHeldPaths
	if hasOnlyCopies(o.annotations) {
		dropped = neverHeldAndAnnotations // An object that kubectl applied must equal one that it did not.
	}
	textAt := len(n.out)
	n.out, _ = appendFiltered(append(n.out, prefix...), metadata, nil, dropped.children["metadata"])
	n.endMember(last.name, textAt)

	// Sorting moves the text, so these are kept apart.
	n.kept = append(append(n.kept[:0], o.labels...), o.annotations...)
	o.labels, o.annotations = n.kept[:len(o.labels)], n.kept[len(o.labels):]
}

// limitIdentity bounds what is held of an object even when its data is dropped.
func (o *Object) limitIdentity() {
	const maxBytes, keptBytes = 1 << 10, 200
	o.HasLongIdentity = max(len(o.Name), len(o.UID), len(o.ResourceVersion)) > maxBytes
	if len(o.Name) > maxBytes {
		o.Name = text.Cut(o.Name, keptBytes) + "-" + Digest(Bytes(o.Name))
	}
}

func (o *Object) readField(c child) {
	switch string(c.prefix) {
	case `"name":`:
		o.Name = c.value.Text()
	case `"namespace":`:
		o.Namespace = c.value.Text()
	case `"uid":`:
		o.UID = types.UID(c.value.Text())
	case `"resourceVersion":`:
		o.ResourceVersion = c.value.Text()
	case `"generation":`:
		o.Generation, _ = strconv.ParseInt(string(c.value), 10, 64) // Anything else counts as none.
	case `"labels":`:
		o.labels = c.value
	case `"annotations":`:
		o.annotations = c.value
	}
}

func hasOnlyCopies(annotations Value) (found bool) {
	for c := range annotations.children() {
		if len(c.prefix) == 0 || !slices.Contains(objectCopies, string(c.token(nil))) {
			return false
		}
		found = true
	}
	return found
}

// Release lets the next Scan use the object's memory, and must be called at most once. It does nothing for nil.
func (o *Object) Release() {
	if o != nil {
		*o = Object{buffers: o.buffers}
		objects.Put(o)
	}
}

// Clone returns a copy that outlives Release, and needs none itself. Any number of goroutines may read it.
func (o *Object) Clone() *Object {
	clone := *o
	clone.buffers, clone.text = nil, slices.Clone(o.text)
	clone.labels, clone.annotations = slices.Clone(o.labels), slices.Clone(o.annotations)
	return &clone
}

// Labels returns the object's labels.
func (o *Object) Labels() Labels { return Labels{o.labels} }

// Annotation returns the value of one, or "".
func (o *Object) Annotation(key string) string { return o.annotations.member(key).Text() }

// AppendLabels appends a JSON object of the labels with these keys, which need no escaping, or {} if there are none.
func (o *Object) AppendLabels(dst []byte, keys []string) []byte {
	return appendStrings(dst, o.labels, keys, nil)
}

// AppendAnnotations is AppendLabels for the annotations that a mirror may show.
func (o *Object) AppendAnnotations(dst []byte, keys []string) []byte {
	return appendStrings(dst, o.annotations, keys, objectCopies)
}

func appendStrings(dst []byte, from Value, keys, except []string) []byte {
	dst = append(dst, '{')
	for _, key := range keys {
		if found := from.member(key); found.Kind() == '"' && !slices.Contains(except, key) {
			dst = append(append(append(dst, '"'), key...), `":`...)
			dst = append(append(dst, found...), ',')
		}
	}
	return closeContainer(dst, '}')
}

// Labels implements labels.Labels over an Object's text.
type Labels struct{ object Value }

// Lookup implements labels.Labels.
func (l Labels) Lookup(key string) (string, bool) {
	found := l.object.member(key)
	return found.Text(), found.Kind() == '"'
}

// Has implements labels.Labels.
func (l Labels) Has(key string) bool { return l.object.member(key).Kind() == '"' }

// Get implements labels.Labels.
func (l Labels) Get(key string) string { return l.object.member(key).Text() }
