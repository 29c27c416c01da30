package payload

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient makes jsontext accept what encoding/json accepts.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

type span struct{ start, end int32 }

// node is one JSON value. It holds offsets only, which keeps a tree small and free of pointers.
type node struct {
	text       span // in tree.text; of a container, only its first byte
	quotedName span // in tree.text
	name       span // in tree.names
	children   span // in tree.nodes; an object's are sorted by name
}

// tree is an index over one JSON value. Its buffers are reused from one value to the next.
type tree struct {
	text  []byte // the tokens, without what separates them
	names []byte
	nodes []node
	open  []node // children of the containers that are still being read
	out   []byte

	// Past this offset in the input, only the members that name an object are indexed.
	indexUntil int64

	// write notes in tracedOut where it has put the container traced.
	traced    node
	tracedOut span

	input   bytes.Buffer
	decoder jsontext.Decoder
}

var trees = sync.Pool{New: func() any { return new(tree) }}

func borrowTree() *tree {
	t := trees.Get().(*tree)
	t.text, t.names, t.nodes, t.open = t.text[:0], t.names[:0], t.nodes[:0], t.open[:0]
	t.indexUntil = math.MaxInt64
	return t
}

// parse indexes a text that this package wrote, and which is therefore valid.
func (t *tree) parse(text []byte) node {
	t.input = *bytes.NewBuffer(text)
	t.decoder.Reset(&t.input, Lenient)
	root, _ := t.readValue(&t.decoder)
	return root
}

func (t *tree) readValue(from *jsontext.Decoder) (node, error) {
	kind := from.PeekKind()
	if kind != '{' && kind != '[' {
		value, err := from.ReadValue()
		return node{text: t.keep(value...)}, err
	}
	if _, err := from.ReadToken(); err != nil {
		return node{}, err
	}
	first := len(t.open)
	if err := t.readChildren(from, kind == '{'); err != nil {
		return node{}, err
	}
	return t.container(kind, first), nil
}

// readChildren reads on to the end of a container.
func (t *tree) readChildren(from *jsontext.Decoder, named bool) error {
	for next := from.PeekKind(); next != '}' && next != ']'; next = from.PeekKind() {
		var quotedName, name span
		if named {
			quoted, err := from.ReadValue()
			if err != nil {
				return err
			}
			quotedName, name = t.keepName(quoted)
		}
		if from.InputOffset() > t.indexUntil && !identifiesObject(from, t.names[name.start:name.end]) {
			if err := from.SkipValue(); err != nil {
				return err
			}
			continue
		}
		child, err := t.readValue(from)
		if err != nil {
			return err
		}
		child.quotedName, child.name = quotedName, name
		t.open = append(t.open, child)
	}
	_, err := from.ReadToken()
	return err
}

// identifiesObject reports whether the member whose name was just read is needed even of an object that is too large.
func identifiesObject(from *jsontext.Decoder, member []byte) bool {
	identifying := []string{"metadata", "namespace", "name", "uid", "resourceVersion", "labels"}
	return slices.Contains(identifying, string(member)) ||
		len(member) > 0 && strings.HasSuffix(string(from.StackPointer().Parent()), "/metadata/labels")
}

// addMember adds a string to the object that is being read.
func (t *tree) addMember(name, value string) {
	quoted := func(text string) []byte {
		t.out, _ = jsontext.AppendQuote(t.out[:0], text) // Invalid UTF-8 is replaced.
		return t.out
	}
	member := node{text: t.keep(quoted(value)...)}
	member.quotedName, member.name = t.keepName(quoted(name))
	t.open = append(t.open, member)
}

// container gathers the open nodes from first on.
func (t *tree) container(kind jsontext.Kind, first int) node {
	children := t.open[first:]
	if kind == '{' {
		children = t.sortMembers(children)
	}
	start := len(t.nodes)
	t.nodes, t.open = append(t.nodes, children...), t.open[:first]
	return node{text: t.keep(byte(kind)), children: spanFrom(start, t.nodes)}
}

func (t *tree) keep(text ...byte) span {
	start := len(t.text)
	t.text = append(t.text, text...)
	return spanFrom(start, t.text)
}

func (t *tree) keepName(quoted []byte) (quotedName, name span) {
	start := len(t.names)
	t.names = appendUnquoted(t.names, quoted)
	return t.keep(quoted...), spanFrom(start, t.names)
}

func spanFrom[T any](start int, all []T) span { return span{int32(start), int32(len(all))} }

// sortMembers orders members by name. Of those that share a name it keeps the last, as encoding/json does.
func (t *tree) sortMembers(members []node) []node {
	slices.SortFunc(members, func(a, b node) int {
		if order := bytes.Compare(t.nameOf(a), t.nameOf(b)); order != 0 {
			return order
		}
		return int(b.text.start - a.text.start)
	})
	return slices.CompactFunc(members, func(a, b node) bool { return bytes.Equal(t.nameOf(a), t.nameOf(b)) })
}

func (t *tree) nameOf(n node) []byte     { return t.names[n.name.start:n.name.end] }
func (t *tree) textOf(n node) []byte     { return t.text[n.text.start:n.text.end] }
func (t *tree) childrenOf(n node) []node { return t.nodes[n.children.start:n.children.end] }

// kindOf returns the first byte of the value, or 0 for the zero node, which stands for a missing one.
func (t *tree) kindOf(n node) byte {
	if n.text.end == 0 {
		return 0
	}
	return t.text[n.text.start]
}

// member returns the named member of an object, or the zero node.
func (t *tree) member(object node, name string) node {
	if t.kindOf(object) != '{' {
		return node{}
	}
	members := t.childrenOf(object)
	i, found := slices.BinarySearchFunc(members, name, func(n node, name string) int {
		return bytes.Compare(t.nameOf(n), View(name))
	})
	if !found {
		return node{}
	}
	return members[i]
}

// stringOf returns the value of a string, and "" for anything else.
func (t *tree) stringOf(n node) string {
	if t.kindOf(n) != '"' {
		return ""
	}
	var buffer [64]byte
	return string(appendUnquoted(buffer[:0], t.textOf(n)))
}

func appendUnquoted(dst, quoted []byte) []byte {
	// The decoder has checked the syntax. What is left is invalid UTF-8, which this replaces.
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}
