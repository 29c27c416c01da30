package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

const reviewSaysNo = `{"status":{"allowed":false,"evaluationError":"the webhook is down"}}`

// addBehind adds a scenario whose cluster has the filter before it from the start.
func (set *scenarioSet) addBehind(name string, filter testbed.Filter, play func(*faultScenario, *testbed.Gateway)) {
	r := set.env.eastAs(name)
	gateway := r.behindGateway()
	gateway.SetFilter(filter)
	set.add(r, func(s *faultScenario) { play(s, gateway) })
}

// staysSynced shows that edits arrive, and no other event, through several watches.
func staysSynced(s *faultScenario, gateway *testbed.Gateway) {
	for i := range 2 {
		awaitWatches(s, gateway, 1)
		s.requireQuiet(fmt.Sprint("edit ", i))
	}
}

func awaitWatches(s *faultScenario, gateway *testbed.Gateway, more int64) {
	want := gateway.Watches() + more
	eventually(s.t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, gateway.Watches(), want) })
}

func (s *faultScenario) relists() int {
	relists, found := s.env.metricsOf(s.env.server)[`mirror_cluster_relists_total{remote="`+s.name+`"}`]
	require.True(s.t, found)
	return int(relists)
}

func TestRemotesBehindOddProxiesSync(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--remote-watch-timeout=6s", "--denial-grace-period=1s"}
	set := &scenarioSet{env: e}

	set.addBehind("ignores-timeouts", dropParameters("timeoutSeconds"), staysSynced)
	set.addBehind("holds-headers", when(isWatch, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.RawQuery = "allowWatchBookmarks=false&" + r.URL.RawQuery
		next.ServeHTTP(&heldHeaders{ResponseWriter: w}, r)
	}), staysSynced)
	set.addBehind("kind-twice", when(pathEndsIn("/api/v1"), replaceInBody(`"resources":[`,
		`"resources":[{"name":"processed","namespaced":true,"kind":"ConfigMap","verbs":["create"]},`)), staysSynced)
	set.addBehind("no-version", when(isFullList, replaceInBody(`"resourceVersion"`, `"other"`)), staysSynced)
	set.addBehind("review-says-no", when(pathEndsIn("/selfsubjectaccessreviews"),
		answerWith(http.StatusOK, `{"status":{"allowed":false,"denied":true}}`)), staysSynced)
	set.addBehind("webhook-down", nil, loseTheAuthorizationWebhook)
	set.addBehind("overloaded", nil, obeyRetryAfter)

	var cuts atomic.Int64
	set.addBehind("cuts-watches", when(isWatch, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		ctx, cancel := context.WithTimeout(r.Context(), 3500*time.Millisecond)
		defer cancel()
		defer func() {
			if ctx.Err() != nil {
				cuts.Add(1)
			}
		}()
		next.ServeHTTP(w, r.WithContext(ctx))
	}), func(s *faultScenario, gateway *testbed.Gateway) {
		eventually(s.t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, cuts.Load(), int64(2)) })
		awaitWatches(s, gateway, 3)
		staysSynced(s, gateway)
		assert.Zero(s.t, s.relists())
		assert.Less(s.t, cuts.Load(), gateway.Watches()-2, "the watches did not get shorter")
	})

	e.start(set.mirrors...)
	set.play()
}

func loseTheAuthorizationWebhook(s *faultScenario, gateway *testbed.Gateway) {
	var reads atomic.Int64
	gateway.SetFilter(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.Method == http.MethodPost:
			answerWith(http.StatusCreated, reviewSaysNo)(w, r, nil)
		case readsConfigMaps(r):
			reads.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		default:
			next.ServeHTTP(w, r)
		}
	})
	s.requireNext(v1alpha1.ReasonClusterUnreachable, "initial")
	want := reads.Load() + 2 // by which time the denial grace is over
	eventually(s.t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, reads.Load(), want) })
	gateway.SetFilter(nil)
	s.requireRecovery("initial", "initial")
}

func obeyRetryAfter(s *faultScenario, gateway *testbed.Gateway) {
	const pause = 12 * time.Second
	var refusedAt atomic.Pointer[time.Time]
	var tooSoon atomic.Int64
	gateway.SetFilter(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWatch(r) && refusedAt.CompareAndSwap(nil, new(time.Now())) {
			w.Header().Set("Retry-After", fmt.Sprint(pause.Seconds()))
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if at := refusedAt.Load(); at != nil && readsConfigMaps(r) && time.Since(*at) < pause {
			tooSoon.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	assert.Contains(s.t, synced(s.requireNext(v1alpha1.ReasonClusterUnreachable, "initial")).Message, "429")
	s.requireRecovery("initial", "initial")
	assert.Zero(s.t, tooSoon.Load())
}

func TestAListThatTakes55SecondsToBeginSyncs(t *testing.T) {
	e := newEnv(t)
	east := e.eastAs("east")
	east.behindGateway().SetFilter(when(isFullList, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-time.After(55 * time.Second): // the remote's slowness
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}))
	east.setValue("a", "initial")
	e.start(east.configMapMirror("a"))
	s := &faultScenario{remote: east, env: e}
	s.watcher = s.watchFrom(e.awaitReason("a", v1alpha1.ReasonPending))
	s.requireNext(v1alpha1.ReasonSynced, "initial")
}

func TestARemoteThatIgnoresSelectorsGivesOnlyWhatWasAskedFor(t *testing.T) {
	e := newEnv(t)
	east := e.eastAs("east")
	east.behindGateway().SetFilter(dropParameters("labelSelector", "fieldSelector"))
	for _, name := range []string{"private", "shared", "named"} {
		east.setValue(name, name)
	}
	east.kubectl("label", "configmap", "shared", "share=true")
	e.writeEntries(`mirrors:
- {name: named, namespace: NAMESPACE, clusters: [east],
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: named}}
- {name: s-$(name), namespace: NAMESPACE, clusters: [east],
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, selector: {matchLabels: {share: "true"}}}}
`)
	e.run("--config=" + e.configPath())
	e.awaitValue("named", "named")
	e.awaitValue("s-shared", "shared")
	assert.Equal(t, []string{"named", "s-shared"}, namesOf(e.list(metav1.ListOptions{})))

	w := e.watchFromNow()
	east.setValue("private", "edited")
	east.kubectl("label", "configmap", "shared", "share-")
	w.expect(watch.Deleted, "s-shared")
	east.kubectl("label", "configmap", "private", "share=true")
	w.expect(watch.Added, "s-private")
}
