package payload

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

var widgets = Scanner{APIVersion: "example.io/v1", Kind: "Widget", MaxBytes: math.MaxInt32}

// scanAll fails if anything follows the object.
func scanAll(scanner Scanner, text []byte) (*Object, error) {
	decoder := jsontext.NewDecoder(iotest.HalfReader(bytes.NewReader(text)), Lenient)
	object, err := scanner.Scan(decoder)
	if err == nil && len(bytes.Trim(text[decoder.InputOffset():], " \t\r\n")) > 0 {
		err = errors.New("text after the object")
	}
	return object, err
}

var fuzzObjects = []string{
	`{"metadata":{"name":"a"}}`,
	`{"kind":"Other","metadata":{"uid":"u","name":"a","namespace":"n","resourceVersion":"7",` +
		`"generation":3,"managedFields":[{}],
		"creationTimestamp":"2026-01-01T00:00:00Z","ownerReferences":[{"name":"o"},{"name":"p"}],"labels":{"a/b":"c"}},
		"spec":{"size":9007199254740993,"none":null,"list":[1.50,{"x":1e400},[],"s"],"0":{}},"status":{"a~b":true}}`,
	`{"metadata":{"name":"a","annotations":{"kubectl.kubernetes.io/last-applied-configuration":"secret"}}}`,
	`{"metadata":{"name":"a","annotations":{"kubectl.kubernetes.io\/last-applied-configuration":"secret","b":"c"}}}`,
	"{\"metadata\":{\"n\\u0061me\":\"a\",\"name\":\"b\"}," +
		"\"s\":\"<\\u003e&\u2028\\b\\u0008\\ud83d\\ude00\\ud83d\xff\x7f\",\"\xfe\":1,\"\xff\":2}",
	`{"metadata":[]}`,
	`{}`,
	`[]`,
	`{"a":1}{"metadata":{"name":"a"}}`,
	`{"a":{}`,
}

func nameReference(object map[string]any) string {
	metadata, _ := object["metadata"].(map[string]any)
	name, _ := metadata["name"].(string)
	return name
}

func FuzzScan(f *testing.F) {
	for _, object := range fuzzObjects {
		f.Add([]byte(object))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		text = bytes.Trim(text, " \t\r\n")
		scanned, err := scanAll(widgets, text)
		object, valid := decodeReference(text)
		if !valid || object == nil {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.Len(t, text, scanned.Bytes)
		require.Equal(t, nameReference(object), scanned.Name)
		if scanned.Name == "" {
			return
		}
		version, _ := object["metadata"].(map[string]any)["resourceVersion"].(string)
		require.Equal(t, version, scanned.ResourceVersion)
		labels, _ := object["metadata"].(map[string]any)["labels"].(map[string]any)
		for key, value := range labels {
			if text, isText := value.(string); isText {
				require.Equal(t, text, scanned.Labels().Get(key))
			}
		}
		want, _ := projectReference(object, nil, nil, nil)
		require.Equal(t, want, whole(scanned).Text())
	})
}

func FuzzProjection(f *testing.F) {
	for _, object := range fuzzObjects[:5] {
		f.Add([]byte(object),
			"/spec/list/1 /spec/0 /metadata/uid /metadata/ownerReferences/1/name", "/spec/list/1/x", "/spec/none")
		f.Add([]byte(object), "", "/status/a~0b /metadata/labels/a~1b /spec/list/0 /kind", "/metadata/generation")
		f.Add([]byte(object), "/metadata /s/0", "", "/spec/list/4")
	}
	pointersIn := func(text string) []string {
		return slices.DeleteFunc(strings.Fields(text), func(pointer string) bool {
			return !utf8.ValidString(pointer) || !jsontext.Pointer(pointer).IsValid()
		})
	}
	f.Fuzz(func(t *testing.T, text []byte, include, exclude, required string) {
		scanned, err := scanAll(widgets, text)
		if err != nil || scanned.Name == "" {
			return // FuzzScan covers these.
		}
		spec := &v1alpha1.Projection{
			Include: pointersIn(include),
			Exclude: pointersIn(exclude),
			Require: pointersIn(required),
		}
		object, _ := decodeReference(text)
		want, wantMissing := projectReference(object, spec.Include, spec.Exclude, spec.Require)
		shown, missing := Compile(spec).Apply(scanned)
		require.Equal(t, wantMissing, missing)
		require.Equal(t, want, shown.Text())
	})
}
