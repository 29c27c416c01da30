package payload

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// This file is the plain way to do what the package does: decode, edit, encode.

func decodeReference(text []byte) (object map[string]any, ok bool) {
	if !json.Valid(text) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return object, decoder.Decode(&object) == nil && object != nil
}

func encodeReference(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func tokensOf(pointer string) []string {
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		tokens[i] = strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")
	}
	return tokens
}

// childrenReference returns the members or elements of a value by their tokens, in order.
func childrenReference(value any) (tokens []string, children []any) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			tokens, children = append(tokens, name), append(children, child)
		}
	case []any:
		for i, child := range value {
			tokens, children = append(tokens, strconv.Itoa(i)), append(children, child)
		}
	}
	return tokens, children
}

func hasReference(value any, path []string) bool {
	if len(path) == 0 {
		return true
	}
	tokens, children := childrenReference(value)
	at := slices.Index(tokens, path[0])
	return at >= 0 && hasReference(children[at], path[1:])
}

// filterReference keeps what is under an included path and not under an excluded one, and whatever leads to that.
func filterReference(value any, path []string, include, exclude [][]string) (kept any, ok bool) {
	covers := func(prefix []string) bool {
		return len(prefix) <= len(path) && slices.Equal(prefix, path[:len(prefix)])
	}
	if slices.ContainsFunc(exclude, covers) {
		return nil, false
	}
	included := slices.ContainsFunc(include, covers)
	object, array := map[string]any{}, []any{}
	tokens, children := childrenReference(value)
	for i, token := range tokens {
		if child, ok := filterReference(children[i], append(path, token), include, exclude); ok {
			object[token], array = child, append(array, child)
		}
	}
	switch value.(type) {
	case map[string]any:
		return object, included || len(object) > 0
	case []any:
		return array, included || len(array) > 0
	default:
		return value, included
	}
}

// projectReference takes an object that has a name.
func projectReference(object map[string]any, include, exclude, require []string) (shown, missing string) {
	object["apiVersion"], object["kind"] = "example.io/v1", "Widget"
	metadata := object["metadata"].(map[string]any)
	delete(metadata, "managedFields")
	delete(metadata, "resourceVersion")
	if annotations, ok := metadata["annotations"].(map[string]any); ok && len(annotations) > 0 {
		for _, key := range objectCopies {
			delete(annotations, key)
		}
		if len(annotations) == 0 {
			delete(metadata, "annotations")
		}
	}
	for _, pointer := range require {
		if !hasReference(object, tokensOf(pointer)) {
			return "", pointer
		}
	}
	included, excluded := [][]string{{}}, [][]string{}
	if len(include) > 0 {
		included = [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}}
	}
	for _, pointer := range include {
		included = append(included, tokensOf(pointer))
	}
	for _, pointer := range exclude {
		excluded = append(excluded, tokensOf(pointer))
	}
	for _, name := range []string{"uid", "creationTimestamp", "generation", "ownerReferences"} {
		selectsField := func(path []string) bool { return len(path) > 1 && path[0] == "metadata" && path[1] == name }
		if !slices.ContainsFunc(included, selectsField) {
			delete(metadata, name)
		}
	}
	kept, _ := filterReference(object, nil, included, excluded)
	return encodeReference(kept), ""
}
