package store

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// The mirrors of one entry and cluster differ only in a few strings. So an object's text is held as a template, which
// they share, and its own values. A template has a placeholder for each value: the marker, and the value's number.
// Which strings are taken out affects only memory, since filling the template in always gives the text back.
const (
	// marker cannot occur in JSON. It also ends each of an object's values.
	marker = '\x01'
	// firstNumber stands for the key's namespace. The key's name comes next, and then the object's own values.
	firstNumber = 0x80
	maxValues   = 0x100 - firstNumber
	// usualValues is how many fit on the stack.
	usualValues = 16
)

// splitter makes a template and its values.
type splitter struct {
	template, values []byte
	numbered         []numberedValue
}

// numberedValue shares its number with an equal one of the same meaning. Sharing between others would be by chance,
// and make for many templates.
type numberedValue struct {
	meaning meaning
	text    []byte
}

type meaning uint8

const (
	constant meaning = iota
	unrelated
	aNamespace
	aName
	aRevision
	aTime
)

var splitters = sync.Pool{New: func() any { return new(splitter) }}

// setText takes the text from the inside of the metadata up to the tail.
func (o *Object) setText(text []byte, metadataEnd int) {
	s := splitters.Get().(*splitter)
	defer splitters.Put(s)
	namespace, name := naming.SplitKey(o.key)
	s.template, s.values = s.template[:0], s.values[:0]
	s.numbered = append(s.numbered[:0],
		numberedValue{aNamespace, payload.Bytes(namespace)}, numberedValue{aName, payload.Bytes(name)})

	s.addMetadata(text[:metadataEnd])
	o.metadataEnd = int32(len(s.template))
	statusAt := max(bytes.LastIndex(text, []byte(statusOpening)), metadataEnd)
	s.addSpec(text[metadataEnd:statusAt])
	s.addStatus(text[statusAt:])
	o.template, o.values = payload.New(s.template), string(s.values)
	clear(s.numbered)
}

func (s *splitter) addMetadata(text []byte) {
	text, annotations, isAnnotated := bytes.Cut(text, []byte(annotationsOpening))
	text, labels, isLabelled := bytes.Cut(text, []byte(labelsOpening))
	if s.addStrings(text, meaningOfMember); isLabelled {
		s.template = append(s.template, labelsOpening...)
		s.addStrings(labels, meaningOfLabel)
	}
	if isAnnotated {
		s.template = append(s.template, annotationsOpening...)
		s.addValue(unrelated, annotations)
	}
}

// addSpec takes out only the names of the source and the target. The rest comes from the entry, and may be long.
func (s *splitter) addSpec(text []byte) {
	source, _, _ := bytes.Cut(text, []byte(clustersOpening))
	s.addStrings(source, meaningOfMember)
	text = text[len(source):]
	targetAt := bytes.LastIndex(text, []byte(targetOpening))
	if targetAt < 0 {
		s.template = append(s.template, text...)
		return
	}
	target, _, _ := bytes.Cut(text[targetAt:], []byte(labelsOpening))
	s.template = append(s.template, text[:targetAt]...)
	s.addStrings(target, meaningOfMember)
	s.template = append(s.template, text[targetAt+len(target):]...)
}

func (s *splitter) addStatus(text []byte) {
	_, generation, found := bytes.Cut(text, []byte(`,"generation":`))
	if end := bytes.IndexAny(generation, ",}"); found && end > 0 {
		s.addStrings(text[:len(text)-len(generation)], meaningOfMember)
		s.addValue(unrelated, generation[:end])
		text = generation[end:]
	}
	s.addStrings(text, meaningOfMember)
}

func meaningOfMember(name []byte) meaning {
	switch string(name) {
	case "namespace":
		return aNamespace
	case "name":
		return aName
	case "revision":
		return aRevision
	case "creationTimestamp", "lastChangeTime":
		return aTime
	case "uid", "resourceVersion":
		return unrelated
	default:
		return constant
	}
}

func meaningOfLabel(key []byte) meaning {
	switch {
	case string(key) == v1alpha1.LabelRevision:
		return aRevision
	case bytes.HasPrefix(key, []byte(ownLabelPrefix)):
		return constant
	default:
		return unrelated
	}
}

// addStrings adds text, with a placeholder for the string of each member that varies.
func (s *splitter) addStrings(text []byte, meaningOf func(member []byte) meaning) {
	for {
		colon := bytes.Index(text, []byte(`":"`))
		start := colon + len(`":"`)
		if colon < 0 {
			s.template = append(s.template, text...)
			return
		}
		end := start + max(bytes.IndexByte(text[start:], '"'), 0)
		if means := meaningOf(text[bytes.LastIndexByte(text[:colon], '"')+1 : colon]); means != constant {
			s.template = append(s.template, text[:start]...)
			s.addValue(means, text[start:end])
		} else {
			s.template = append(s.template, text[:end]...)
		}
		text = text[end:]
	}
}

func (s *splitter) addValue(means meaning, value []byte) {
	number := slices.IndexFunc(s.numbered, func(v numberedValue) bool {
		return means != unrelated && v.meaning == means && bytes.Equal(v.text, value)
	})
	if number < 0 {
		if number = len(s.numbered); number == maxValues {
			s.template = append(s.template, value...)
			return
		}
		s.numbered, s.values = append(s.numbered, numberedValue{means, value}), append(append(s.values, value...), marker)
	}
	s.template = append(s.template, marker, byte(firstNumber+number))
}

// appendFilled appends a part of the object's template, with its values filled in.
func (o *Object) appendFilled(dst []byte, template string) []byte {
	namespace, name := naming.SplitKey(o.key)
	numbered := append(make([]string, 0, usualValues), namespace, name)
	for unread := o.values; ; {
		at := strings.IndexByte(template, marker)
		if at < 0 {
			return append(dst, template...)
		}
		number := int(template[at+1] - firstNumber)
		for number >= len(numbered) {
			end := strings.IndexByte(unread, marker)
			numbered, unread = append(numbered, unread[:end]), unread[end+1:]
		}
		dst, template = append(append(dst, template[:at]...), numbered[number]...), template[at+2:]
	}
}

// valueOf returns a string of the template, or the value if it is a placeholder.
func (o *Object) valueOf(text string) string {
	if text == "" || text[0] != marker {
		return text
	}
	value, name := naming.SplitKey(o.key)
	for number, unread := firstNumber, o.values; number < int(text[1]); number++ {
		if value = name; number > firstNumber {
			value, unread, _ = strings.Cut(unread, string(marker))
		}
	}
	return value
}
