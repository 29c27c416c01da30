package payload

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func scan(t *testing.T, object string) *Object {
	t.Helper()
	scanned, err := scanAll(widgets, []byte(object))
	require.NoError(t, err)
	return scanned
}

func whole(object *Object) Payload {
	shown, _ := Compile(nil).Apply(object)
	return shown
}

func TestEqualObjectsOnTwoClustersHaveOneRevision(t *testing.T) {
	applied := scan(t,
		`{"spec":{"b":"<","a":9007199254740993},"metadata":{"name":"a","uid":"1","generation":4,"resourceVersion":"9",
		"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{}"},"managedFields":[]}}`)
	created := scan(t,
		`{"metadata":{"name":"a","uid":"2","creationTimestamp":"2026-01-01T00:00:00Z"},`+
			`"spec":{"a":9007199254740993,"b":"\u003c"}}`)

	const want = `{"apiVersion":"example.io/v1","kind":"Widget","metadata":{"name":"a"},` +
		`"spec":{"a":9007199254740993,"b":"\u003c"}}`
	assert.Equal(t, want, whole(applied).Text()) //nolint:testifylint // The exact bytes are what is hashed.
	assert.Equal(t, whole(applied), whole(created))
	assert.Equal(t, "fd4aa0cf7d9c320c0ef92eb6edc7e038", whole(applied).Revision())
	assert.Equal(t, types.UID("1"), applied.UID)
	assert.EqualValues(t, 4, applied.Generation)
}

func TestScanningNeedsASmallMultipleOfTheText(t *testing.T) {
	const elements = 1 << 19
	var members strings.Builder
	for i := range elements {
		fmt.Fprintf(&members, `"%x":0,`, elements-i)
	}
	for _, data := range []string{
		"[" + strings.Repeat("0,", elements) + "0]", "[" + strings.Repeat(`{"b":[],"a":0},`, elements) + "0]",
		"{" + members.String() + `"":0}`,
	} {
		text := []byte(`{"metadata":{"name":"a"},"data":` + data + "}")
		n := scan(t, string(text)).buffers
		held := cap(n.out) + cap(n.names) + cap(n.scratch) + cap(n.members)*int(unsafe.Sizeof(member{}))
		assert.Less(t, held, 6*len(text), "%.30s", data)
	}
}

func TestAnObjectThatIsNestedTooDeepIsNotSorted(t *testing.T) {
	const depth = 5000
	nested := strings.Repeat(`{"b":`, depth) + `"` + strings.Repeat("x", 1<<20) + `"` + strings.Repeat(`,"a":0}`, depth)
	scanned := scan(t, `{"data":`+nested+`,"metadata":{"name":"a"}}`)
	assert.True(t, scanned.TooNested)
	assert.Equal(t, "a", scanned.Name)
	assert.Less(t, len(scanned.Value()), 4<<10)
}

func TestAnObjectMayBeExactlyAsLargeAsTheLimit(t *testing.T) {
	const object = `{"metadata": {"name": "a"}}`
	scanner := widgets
	for limit, kept := range map[int64]bool{int64(len(object)): true, int64(len(object)) - 1: false} {
		scanner.MaxBytes = limit
		scanned, err := scanAll(scanner, []byte("\n"+object))
		require.NoError(t, err)
		assert.Equal(t, kept, !scanned.TooLarge, "with a limit of %d", limit)
	}
}

func TestAnObjectPastTheLimitIsNamedWithoutBeingKept(t *testing.T) {
	scanner := widgets
	scanner.MaxBytes = 1000
	text := []byte(
		`{"data":[` + strings.Repeat("1,", 1<<20) + `1],` +
			`"metadata":{"labels":{"name":"b","tier":"web"},"name":"a","namespace":"n","resourceVersion":"3"}}`,
	)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	scanned, err := scanAll(scanner, text)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.True(t, scanned.TooLarge)
	assert.Equal(t, []string{"n/a", "3", "web"},
		[]string{scanned.String(), scanned.ResourceVersion, scanned.Labels().Get("tier")})
	assert.Less(t, int(after.TotalAlloc-before.TotalAlloc), len(text))
}

func TestNestingPastTheDecodersLimitIsRefused(t *testing.T) {
	_, err := scanAll(widgets, []byte(`{"a":`+strings.Repeat("[", 1<<20)+`}`))
	assert.ErrorContains(t, err, "depth")
}

func TestNarrowNeverShowsWhatTheNewProjectionHides(t *testing.T) {
	source := scan(t, `{"metadata":{"name":"a","uid":"u"},"spec":{"keys":["k0","k1","k2"],"secret":"s"}}`)
	projections := []*v1alpha1.Projection{
		nil,
		{Exclude: []string{"/spec/secret"}},
		{Exclude: []string{"/spec/keys/0"}},
		{Exclude: []string{"/spec/keys/1"}},
		{Include: []string{"/spec/keys/2"}},
		{Include: []string{"/spec/keys/0", "/metadata/uid"}},
		{Include: []string{"/spec", "/metadata/uid"}},
	}
	kept := 0
	for _, earlier := range projections {
		for _, current := range projections {
			before, _ := Compile(earlier).Apply(source)
			allowed, _ := Compile(current).Apply(source)
			narrowed := Compile(current).Narrow(before, earlier)
			for _, value := range []string{`"k0"`, `"k1"`, `"k2"`, `"s"`, `"u"`} {
				if strings.Contains(narrowed.Text(), value) {
					kept++
					assert.Contains(t, allowed.Text(), value, "from %v to %v", earlier, current)
				}
			}
		}
	}
	assert.Positive(t, kept)
}

func TestASecretShowsOnlyTheAnnotationsThatIncludeNames(t *testing.T) {
	const object = `{"metadata":{"annotations":{"a/b":"1","c":"2","kapp.k14s.io/original":"3"},"name":"a"}}`
	source, unredacted := scan(t, object), New([]byte(object))
	for include, want := range map[string]string{
		"":                                     "",
		"/metadata":                            "",
		"/metadata/annotations":                `"annotations":{"a/b":"1","c":"2"},`,
		"/metadata/annotations/a~1b":           `"annotations":{"a/b":"1"},`,
		"/metadata /metadata/annotations/a~1b": `"annotations":{"a/b":"1"},`,
	} {
		projection := CompileForSecret(&v1alpha1.Projection{Include: strings.Fields(include)})
		shown, _ := projection.Apply(source)
		assert.Contains(t, shown.Text(), `"metadata":{`+want+`"name":"a"}`, include)
		assert.Contains(t, projection.Redact(unredacted).Text(), `"metadata":{`+want+`"name":"a"}`, include)
	}
	assert.NotContains(t, whole(source).Text(), "kapp", "no kind keeps a copy of itself")
}
