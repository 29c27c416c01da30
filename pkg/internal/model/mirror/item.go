package mirror

import (
	"cmp"
	"slices"
	"strings"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// item is one element of status.data.items.
type item struct {
	cluster, namespace, name, object string
}

func inOrder(a, b item) int {
	return cmp.Or(strings.Compare(a.cluster, b.cluster), strings.Compare(a.namespace, b.namespace),
		strings.Compare(a.name, b.name))
}

const itemSyntax = `{"cluster":"","object":},`

func size(items []item) (bytes int64) {
	for i := range items {
		bytes += int64(len(itemSyntax) + len(items[i].cluster) + len(items[i].object))
	}
	return bytes
}

func encode(items []item) payload.Payload {
	slices.SortStableFunc(items, inOrder)
	text := append(make([]byte, 0, size(items)+int64(len(`{"items":[]}`))), `{"items":[`...)
	for i := range items {
		text = append(append(text, ","[:min(i, 1)]...), `{"cluster":"`...)
		text = append(append(text, items[i].cluster...), `","object":`...) // A cluster's name needs no escaping.
		text = append(append(text, items[i].object...), '}')
	}
	return payload.New(append(text, "]}"...))
}
