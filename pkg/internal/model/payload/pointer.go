package payload

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// pathSet is a set of JSON Pointers, as a trie of their tokens.
type pathSet struct {
	whole    bool // a pointer ends here, and so covers everything below
	children map[string]*pathSet
	// others stands for each token that is not among the children.
	others *pathSet
	// union is set, and nothing else but whole, on a node that stands for several at once.
	union []*pathSet
}

// wildcard is the token that stands for every other.
const wildcard = "*"

func newPathSet(pointers ...string) *pathSet {
	root := &pathSet{}
	for _, pointer := range pointers {
		root.at(pointer).whole = true
	}
	return root
}

// at returns the node of a pointer, which it adds if need be.
func (s *pathSet) at(pointer string) *pathSet {
	for token := range jsontext.Pointer(pointer).Tokens() {
		if s.children == nil {
			s.children = map[string]*pathSet{}
		}
		if s.children[token] == nil {
			s.children[token] = &pathSet{}
		}
		s = s.children[token]
	}
	return s
}

func (s *pathSet) below(token []byte) *pathSet {
	if s == nil {
		return nil
	}
	if s.union == nil {
		return unite(cmp.Or(s.children[string(token)], s.others), s.children[wildcard])
	}
	var all *pathSet
	for _, each := range s.union {
		all = unite(all, each.below(token))
	}
	return all
}

// unite is done while an object is read, since doing it beforehand could take exponential room.
func unite(a, b *pathSet) *pathSet {
	if a == nil || b == nil || a == b {
		return cmp.Or(a, b)
	}
	return &pathSet{whole: a.whole || b.whole, union: []*pathSet{a, b}}
}

// within reports whether pointer is parent or lies below it.
func within(pointer, parent string) bool {
	return jsontext.Pointer(parent).Contains(jsontext.Pointer(pointer))
}

func anyWithin(pointers []string, parent string) bool {
	return slices.ContainsFunc(pointers, func(pointer string) bool { return within(pointer, parent) })
}

// arrayIndex parses a token as RFC 6901 spells an index: digits with no sign and no leading zero.
func arrayIndex(token string) (int, bool) {
	index, err := strconv.Atoi(token)
	return index, err == nil && index >= 0 && strconv.Itoa(index) == token
}

// coversAll reports whether the set holds the path to this node, and so all below it.
func (s *pathSet) coversAll() bool { return s != nil && s.whole }
