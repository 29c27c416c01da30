package payload

import "strings"

// Prefilter rules out most documents that Value.Any would not pass, by looking for text and parsing almost none.
type Prefilter struct {
	// needed is a part of every passing value, and memberEnd is how the name of its member ends, or "".
	needed, memberEnd string
	passes            func(text string) bool
}

// NewPrefilter takes the arguments of Value.Any, and text that the JSON of each passing value holds.
func NewPrefilter(path string, passes func(text string) bool, needed string) Prefilter {
	f := Prefilter{needed: fromRareByte(needed), passes: passes}
	// A quote that follows one of these ends a string, so a colon after it begins a value.
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_/"
	if name := path[len(strings.TrimRight(path, plain)):]; name != "" {
		f.memberEnd = fromRareByte(name + `":`)
	}
	return f
}

// MayPass is true for every document that Value.Any passes.
func (f *Prefilter) MayPass(document Payload) bool {
	rest := document.Text()
	if found := strings.Contains(rest, f.needed); !found || f.memberEnd == "" {
		return found
	}
	for {
		var found bool
		if _, rest, found = strings.Cut(rest, f.memberEnd); !found || rest[0] == '[' {
			return found
		}
		if rest[0] == '{' {
			continue
		}
		if passed, _ := Value(Bytes(rest[:valueLength(Bytes(rest))])).Any("", f.passes); passed {
			return true
		}
	}
}

// fromRareByte returns an end of the text that is quick to find. strings.Index stops at each occurrence of the first
// byte, so a rare one makes it several times as fast.
func fromRareByte(text string) string {
	const (
		// byFrequency has the bytes that are common in Kubernetes objects, with the most common last.
		byFrequency = `kvfby-h/.021g{}udmlpc,sonira:te"`
		// shortest keeps enough of the text to tell documents apart.
		shortest = 6
	)
	start := 0
	for i := range len(text) - shortest + 1 {
		if strings.IndexByte(byFrequency, text[i]) < strings.IndexByte(byFrequency, text[start]) {
			start = i
		}
	}
	return text[start:]
}
