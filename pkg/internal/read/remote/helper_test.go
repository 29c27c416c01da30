package remote

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/source"
)

// fakeRemote serves the ConfigMaps of the namespace "apps". Set its fields before connect.
type fakeRemote struct {
	// list answers in place of a list in which every object exists.
	list http.HandlerFunc
	// denies is one of the constants below, and may change at any time.
	denies atomic.Int32

	// mu guards the fields below.
	mu sync.Mutex
	// watches holds the name that each open watch selects, or "".
	watches      []string
	stateChanges map[source.Query]int
}

const discovery = `{"groupVersion":"v1",` +
	`"resources":[{"name":"configmaps","kind":"ConfigMap","namespaced":true,"verbs":["list","watch"]}]}`

const (
	nothing = iota
	wholeNamespaces
	everything
)

func (f *fakeRemote) connect(t *testing.T, options Options) *Cluster {
	return f.connectWithin(t, options, NewBudget(share.NewLedger(math.MaxInt64), nil))
}

func (f *fakeRemote) connectWithin(t *testing.T, options Options, budget *Budget) *Cluster {
	f.stateChanges = map[source.Query]int{}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	return NewCluster(t.Context(), cluster.FromParts(api.Cluster{Server: server.URL}, api.AuthInfo{}).Resolve(), options,
		budget, f)
}

func (f *fakeRemote) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=")
	switch {
	case r.URL.Path == "/api/v1":
		fmt.Fprint(w, discovery)
	case r.Method == http.MethodPost:
		var review authorizationv1.SelfSubjectAccessReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Status.Allowed = f.allows(review.Spec.ResourceAttributes.Name)
			_ = json.NewEncoder(w).Encode(review)
		}
	case !f.allows(name):
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Query().Has("watch"):
		f.watch(w, r, name)
	case f.list != nil:
		f.list(w, r)
	default:
		var items []string
		for _, query := range named(2 * maxNameWatches) {
			items = append(items, configMap(query.Name, ""))
		}
		fmt.Fprint(w, listOf(items...))
	}
}

func (f *fakeRemote) allows(name string) bool {
	denies := f.denies.Load()
	return denies == nothing || denies == wholeNamespaces && name != ""
}

func (f *fakeRemote) watch(w http.ResponseWriter, r *http.Request, name string) {
	f.mu.Lock()
	f.watches = append(f.watches, name)
	f.mu.Unlock()
	_ = http.NewResponseController(w).Flush()
	timeout, _ := time.ParseDuration(r.URL.Query().Get("timeoutSeconds") + "s")
	select {
	case <-r.Context().Done():
	case <-time.After(timeout):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.Index(f.watches, name)
	f.watches = slices.Delete(f.watches, i, i+1)
}

func (f *fakeRemote) HealthChanged() {}

func (f *fakeRemote) QueryChanged(query source.Query, _ []types.NamespacedName, stateChanged bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if stateChanged {
		f.stateChanges[query]++
	}
}

func (f *fakeRemote) awaitWatches(t *testing.T, queries ...source.Query) {
	t.Helper()
	var names []string
	for _, query := range queries {
		names = append(names, query.Name)
	}
	eventually(t, func(c *assert.CollectT) {
		f.mu.Lock()
		defer f.mu.Unlock()
		assert.ElementsMatch(c, names, f.watches)
	})
}

var everyConfigMap = source.Query{Kind: source.NewKind("v1", "ConfigMap"), Namespace: "apps"}

func named(count int) []source.Query {
	queries := slices.Repeat([]source.Query{everyConfigMap}, count)
	for i := range queries {
		queries[i].Name = fmt.Sprint("object-", i)
	}
	return queries
}

func inApps(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "apps", Name: name}
}

func configMap(name, value string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"namespace":"apps","resourceVersion":"1"},"data":{"value":%q}}`, name,
		value)
}

func listOf(items ...string) string {
	return `{"metadata":{"resourceVersion":"1"},"items":[` + strings.Join(items, ",") + `]}`
}

func answer(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 5*time.Millisecond)
}

// firstState subscribes to one query, and returns the outcome of the first try.
func firstState(t *testing.T, c *Cluster, query source.Query) source.State {
	t.Helper()
	subscribe(c, query)
	eventually(t, func(t *assert.CollectT) { assert.NotEqual(t, source.NoAnswerYet, stateOf(c, query).Fault) })
	return stateOf(c, query)
}

// showing returns a subscriber that includes these paths, or all.
func showing(include ...string) source.Subscriber {
	d := definition.New(&config.Mirror{Projection: &v1alpha1.Projection{Include: include}})
	return source.Subscriber{ID: d.Digest, Viewer: d.Viewer}
}

var whole = showing()

func subscribe(c *Cluster, queries ...source.Query) {
	subscribers := map[source.Query][]source.Subscriber{}
	for _, query := range queries {
		subscribers[query] = []source.Subscriber{whole}
	}
	c.SetQueries(subscribers)
}

func stateOf(c *Cluster, query source.Query) source.State {
	return c.Observe(query, whole.ID, types.NamespacedName{}).State
}
