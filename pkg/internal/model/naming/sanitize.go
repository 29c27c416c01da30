package naming

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	hashMark = "--"
	// nameHashDigits puts a name that collides with a given one out of a remote's reach.
	nameHashDigits = 16
	// clusterHashDigits can be fewer, because clusters that share a name are told apart by age. It has to
	// differ from nameHashDigits, or a mirror named after a sanitized cluster would be sanitized again.
	clusterHashDigits = 8
	// secretHashDigits differs from both, so that only UniqueShortName gives names of its shape.
	secretHashDigits = 20
)

// form is the kind of name that a template renders.
type form struct {
	maxLength         int
	allowsDots        bool
	check             func(string) []string
	adjacentVariables string
}

var (
	subdomain = form{
		validation.DNS1123SubdomainMaxLength, true, validation.IsDNS1123Subdomain,
		"two variables must be separated by a dot, as in $(cluster).$(name), or two sources could render the same name",
	}
	label = form{
		validation.DNS1123LabelMaxLength, false, validation.IsDNS1123Label,
		"a namespace has no dot to separate variables with, so it can hold only one",
	}
)

// sanitize returns text if it is a valid name, and otherwise its readable part with a hash. It also rewrites valid
// text that looks sanitized, so that no source can be named to collide with a sanitized one.
func (f form) sanitize(text string) string {
	if f.accepts(text) && !looksSanitized(text) {
		return text
	}
	return f.withHash(text, nameHashDigits)
}

// accepts is check without the regular expression, as it runs for each change of each mirror.
func (f form) accepts(text string) bool {
	return text != "" && len(text) <= f.maxLength && f.readablePart(text) == text
}

// readablePart returns text in lower case, with what the form does not allow left out or replaced by dashes.
func (f form) readablePart(text string) string {
	text = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '.' && f.allowsDots {
			return r
		}
		return '-'
	}, strings.ToLower(text))
	segments := make([]string, 0, 8)
	for segment := range strings.SplitSeq(text, ".") {
		segment = strings.Trim(segment, "-")
		if segment != "" {
			segments = append(segments, segment)
		}
	}
	return strings.Join(segments, ".")
}

func (f form) withHash(text string, digits int) string { return f.withHashOf(text, text, digits) }

func (f form) withHashOf(text, hashed string, digits int) string {
	readable := f.readablePart(text)
	readable = strings.TrimRight(readable[:min(len(readable), f.maxLength-len(hashMark)-digits)], "-.")
	if readable == "" {
		readable = "x"
	}
	sum := sha256.Sum256([]byte(hashed))
	return readable + hashMark + hex.EncodeToString(sum[:])[:digits]
}

func looksSanitized(text string) bool { return endsInHash(text, nameHashDigits) }

func endsInHash(text string, digits int) bool {
	hashAt := len(text) - digits
	return hashAt > 0 && strings.HasSuffix(text[:hashAt], hashMark) &&
		strings.Trim(text[hashAt:], "0123456789abcdef") == ""
}

// ShortName returns the DNS label that $(cluster) stands for, given what a Secret calls its cluster.
func ShortName(text string) string {
	if label.accepts(text) && !endsInHash(text, secretHashDigits) {
		return text
	}
	return label.withHash(text, clusterHashDigits)
}

// UniqueShortName returns the short name of a cluster whose own is taken by another Secret in the namespace.
// ShortName never returns it, so no other Secret can claim it.
func UniqueShortName(shortName, secretName string) string {
	return label.withHashOf(shortName, secretName, secretHashDigits)
}

// LabelValue returns a cluster's name, shortened if it is too long to be the value of a label.
func LabelValue(cluster string) string {
	if len(cluster) <= validation.LabelValueMaxLength {
		return cluster
	}
	return label.withHash(cluster, nameHashDigits)
}
