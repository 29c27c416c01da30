package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func (e *env) newReader() *rest.Config {
	e.t.Helper()
	user, config := e.newUser()
	require.NoError(e.t, e.host.Grant(e.t.Context(), user, e.namespace, testbed.ReadRule(v1alpha1.GroupName, "*")))
	return config
}

// stall sends a request straight to the server, and reads only the headers of the answer.
func (e *env) stall(config *rest.Config, r request) *http.Response {
	e.t.Helper()
	config = e.server.Direct(config)
	tlsConfig, err := rest.TLSConfigFor(config)
	require.NoError(e.t, err)
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: watcherWindow},
	}}
	e.t.Cleanup(client.CloseIdleConnections)
	out, err := http.NewRequestWithContext(e.t.Context(), http.MethodGet, config.Host+r.path, nil)
	require.NoError(e.t, err)
	if r.header != nil {
		out.Header = r.header
	}
	answer, err := client.Do(out)
	require.NoError(e.t, err)
	e.t.Cleanup(func() { answer.Body.Close() })
	return answer
}

func TestEveryFormOfAResponseStreams(t *testing.T) {
	e := newEnv(t)
	const objects, size = 1000, 20_000
	e.withManyObjects("east", objects, size)
	e.writeEntries("mirrors:\n" + everyConfigMapOf("east", ""))
	e.run("--config="+e.configPath(), "--profiling", "--client-stall-timeout=10m")
	e.awaitMetric(`mirror_mirrors{reason="Synced"}`, objects)
	const table = ";as=Table;v=v1;g=meta.k8s.io"
	for _, r := range []request{
		{path: "?pretty=true"},
		{header: accept("application/yaml")},
		{path: "?includeObject=Object", header: accept("application/json" + table)},
		{path: "?includeObject=Object", header: accept("application/yaml" + table)},
		{header: accept("application/yaml;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io")},
		{path: "?watch=true"},
		{path: "?watch=true&includeObject=Object", header: accept("application/json" + table)},
	} {
		before := e.footprintOf(e.server).heapBytes
		r.path = e.mirrorsPath() + r.path
		require.Equal(t, http.StatusOK, e.stall(e.host.Admin, r).StatusCode) //nolint:bodyclose // stall closes it.
		assert.Less(t, e.footprintOf(e.server).heapBytes-before, objects*size/10, "%+v", r)
	}
}

func TestStreamedFormsAreThoseOfABuiltInResource(t *testing.T) {
	e := newEnv(t)
	east := e.startSynced("a", "b")
	east.setValue("a", "<é>\u2028"+strings.Repeat("x", 200_000))
	e.awaitValue("a", "<é>\u2028"+strings.Repeat("x", 200_000))
	for _, path := range []string{e.mirrorsPath(), e.mirrorsPath() + "/a"} {
		read := func(query, mediaType string) []byte {
			return send(t, e.host.Admin, request{path: path + query, header: accept(mediaType)}).require(t, http.StatusOK).body
		}
		indented, err := json.MarshalIndent(json.RawMessage(read("", "application/json")), "", "  ")
		require.NoError(t, err)
		assert.Equal(t, string(indented), strings.TrimSpace(string(read("?pretty=true", "application/json"))))

		for _, version := range []string{"v1", "v1beta1"} {
			table := decode[metav1.Table](t, read("", "application/json;as=Table;g=meta.k8s.io;v="+version))
			assert.Equal(t, "meta.k8s.io/"+version, table.APIVersion)
			assert.Equal(t, table.APIVersion, decode[metav1.TypeMeta](t, table.Rows[0].Object.Raw).APIVersion)
		}
		var table metav1.Table
		text := read("?includeObject=Object", "application/yaml;as=Table;g=meta.k8s.io;v=v1")
		require.NoError(t, yaml.Unmarshal(text, &table))
		assert.Equal(t, valueOf(t, e.get("a")), valueOf(t, decode[v1alpha1.InputMirror](t, table.Rows[0].Object.Raw)))
	}
}

func TestOnlyTheUserWhoIsOverTheirShareIsRefused(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--max-requests-inflight=12"}
	e.startSynced("a")
	greedy, other := e.server.Direct(e.newReader()), e.newReader()
	client, err := rest.HTTPClientFor(greedy)
	require.NoError(t, err)

	var waiting sync.WaitGroup
	var refusals atomic.Int64
	var done atomic.Bool
	future := fmt.Sprintf("%s%s/a?resourceVersion=%d", greedy.Host, e.mirrorsPath(), uint64(1<<62))
	for range 20 {
		waiting.Go(func() {
			for !done.Load() {
				out, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, future, nil)
				answer, err := client.Do(out)
				if !assert.NoError(t, err) || answer.Body.Close() != nil {
					return
				}
				if answer.StatusCode == http.StatusTooManyRequests && refusals.Add(1) <= 12 {
					return // The eight that are left keep their seats.
				}
			}
		})
	}
	defer waiting.Wait()
	defer done.Store(true)
	eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, refusals.Load(), int64(12)) })

	for _, path := range []string{"/livez", "/readyz", apiPath} {
		send(t, greedy, request{path: path}).require(t, http.StatusOK)
	}
	send(t, other, request{path: e.mirrorsPath() + "/a"}).require(t, http.StatusOK)
}

func TestAForwardedReadCountsAgainstItsCaller(t *testing.T) {
	e := newEnv(t)
	e.withManyObjects("east", 100, 100_000)
	e.writeEntries("mirrors:\n" + everyConfigMapOf("east", ""))
	s := e.startReplicas(false, "--max-requests-inflight=3", "--client-stall-timeout=10m")
	leader, followers := s.roles()
	greedy, other := e.newReader(), e.newReader()
	exact := request{
		path: e.mirrorsPath() + "?resourceVersionMatch=Exact&resourceVersion=" + e.list(metav1.ListOptions{}).ResourceVersion,
	}
	e.server = followers[0].MirrorServer
	for range 2 {
		require.Equal(t, http.StatusOK, e.stall(greedy, exact).StatusCode) //nolint:bodyclose // stall closes it.
	}
	send(t, leader.Direct(greedy), exact).require(t, http.StatusTooManyRequests)
	send(t, followers[1].Direct(other), exact).require(t, http.StatusOK)
}

func TestAHotMirrorCostsNeitherMemoryNorTheHistoryOfOthers(t *testing.T) {
	e := newEnv(t)
	const historyBytes = 8_000_000
	e.serverArgs = []string{
		"--profiling", fmt.Sprint("--watch-history-bytes=", historyBytes), "--client-stall-timeout=10m",
	}
	east := e.startSynced("a", "b", "hot")
	firstPage, before := e.list(metav1.ListOptions{Limit: 1}), e.footprintOf(e.server).heapBytes
	const edits, size = 40, 500_000
	for i := range edits {
		if i%10 == 0 {
			e.stall(e.host.Admin, request{path: e.mirrorsPath() + "?watch=true"}) //nolint:bodyclose // stall closes it.
		}
		east.setValue("hot", fmt.Sprint(i, strings.Repeat("x", size)))
	}
	e.awaitValue("hot", fmt.Sprint(edits-1, strings.Repeat("x", size)))
	// Hot mirrors get half of the history. The store and the stalled watchers hold about 12 versions beside it.
	assert.Less(t, e.footprintOf(e.server).heapBytes-before, historyBytes/2+14*size)

	assert.Equal(t, []string{"b", "hot"}, namesOf(e.list(metav1.ListOptions{Continue: firstPage.Continue})))
	w := e.watch(metav1.ListOptions{FieldSelector: "metadata.name=a", ResourceVersion: firstPage.ResourceVersion})
	east.setValue("a", "edited")
	w.expect(watch.Modified, "a")
}
