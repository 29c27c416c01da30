package remote

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

func TestABadListIsNeverTakenForAnEmptyOne(t *testing.T) {
	elsewhere := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }),
	)
	defer elsewhere.Close()
	whole := listOf(configMap("a", ""), configMap("b", ""))
	for name, test := range map[string]struct {
		list http.HandlerFunc
		want source.Fault
	}{
		"truncated":              {answer(whole[:len(whole)-10]), cluster.NoAnswer},
		"no body":                {answer(""), cluster.NoAnswer},
		"a login page":           {answer("<html>"), listwatch.ErrNotKubernetes},
		"other JSON":             {answer(`{"ok":true}`), listwatch.ErrNotKubernetes},
		"no version and no kind": {answer(`{"items":[]}`), source.Unreachable("the list has no resourceVersion and no kind")},
		"one object":             {answer(configMap("a", "")), listwatch.ErrNotKubernetes},
		"items in an object":     {answer(`{"metadata":{"resourceVersion":"1"},"items":{}}`), listwatch.ErrNotKubernetes},
		"an item of no object":   {answer(listOf("1")), listwatch.ErrNotKubernetes},
		"an item with no name":   {answer(listOf(`{"a":1}`)), listwatch.ErrNotKubernetes},
		"the same page always": {
			answer(`{"metadata":{"resourceVersion":"1","continue":"x"},"items":[]}`), listwatch.ErrNotKubernetes,
		},
		"a redirect": {
			http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP, source.Unreachable("the server answered HTTP 302"),
		},
		"an error with a body": {
			func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "private", http.StatusBadGateway) },
			source.Unreachable("the server answered HTTP 502"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := (&fakeRemote{list: test.list}).connect(t, DefaultOptions)
			assert.Equal(t, source.State{Fault: test.want}, firstState(t, c, everyConfigMap))
		})
	}
}

func TestAListIsReadToItsLastPage(t *testing.T) {
	c := (&fakeRemote{list: func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"":  `{"items":[` + configMap("a", "") + `],"metadata":{"resourceVersion":"1","continue":"2"}}`,
			"2": `{"items":null,"metadata":{"resourceVersion":"1","continue":"3"}}`,
			"3": listOf(configMap("b", "")),
		}[r.URL.Query().Get("continue")])
	}}).connect(t, DefaultOptions)
	require.True(t, firstState(t, c, everyConfigMap).Live())
	objects, _ := c.List(everyConfigMap, whole.ID)
	assert.Len(t, objects, 2)
}

func TestEachLimitIsRefusedByName(t *testing.T) {
	options := DefaultOptions
	options.MaxObjectBytes, options.MaxCacheBytes = 1000, 2000
	read := func(items ...string) *Cluster {
		c := (&fakeRemote{list: answer(listOf(items...))}).connect(t, options)
		firstState(t, c, everyConfigMap)
		return c
	}
	sized := func(name string, size int) string { return configMap(name, strings.Repeat("x", size)) }
	assertRefused := func(fault source.Fault, flag string) {
		t.Helper()
		assert.Equal(t, v1alpha1.ReasonLimitExceeded, fault.Reason)
		assert.Contains(t, fault.Cause, flag)
	}

	c := read(sized("large", 1000), sized("small", 1))
	assertRefused(c.Observe(everyConfigMap, whole.ID, inApps("large")).Fault, "--max-object-bytes")
	assert.True(t, c.Observe(everyConfigMap, whole.ID, inApps("small")).Live())
	options.MaxObjectBytes = 1 << 20
	c = read(strings.Replace(sized("odd", 1), `"name"`, `"uid":"`+strings.Repeat("u", 2000)+`","name"`, 1))
	odd := c.Observe(everyConfigMap, whole.ID, inApps("odd"))
	assertRefused(odd.Fault, "uid")
	assert.Empty(t, odd.Source.UID)
	options.MaxObjectBytes = 1000
	assertRefused(stateOf(read(sized("huge", 17<<20)), everyConfigMap).Fault, "--max-object-bytes")
	assertRefused(stateOf(read(sized("a", 800), sized("b", 800), sized("c", 800)), everyConfigMap).Fault,
		"--max-cluster-cache-bytes")
}
