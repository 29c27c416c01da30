package e2e

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestRestartKeepsIdentitiesAndExpiresVersions(t *testing.T) {
	e := newEnv(t)
	e.startSynced("a", "b")
	before := e.get("a")
	firstPage := e.list(metav1.ListOptions{Limit: 1})

	e.restart()

	after := e.awaitValue("a", "initial")
	assert.Equal(t, before.UID, after.UID)
	assert.NotEqual(t, after.UID, e.get("b").UID)
	assert.Equal(t, before.Status.Revision, after.Status.Revision)
	assert.Greater(t, version(t, after.ResourceVersion), version(t, firstPage.ResourceVersion))

	requireStatus(t, http.StatusGone,
		e.watch(metav1.ListOptions{ResourceVersion: firstPage.ResourceVersion}).expectError())
	_, err := e.mirrors().List(t.Context(), exactly(firstPage.ResourceVersion))
	requireStatus(t, http.StatusGone, err)

	_, err = e.mirrors().List(t.Context(), metav1.ListOptions{Limit: 1, Continue: firstPage.Continue})
	goOn := requireStatus(t, http.StatusGone, err).Continue
	require.NotEmpty(t, goOn, "an expired token should be answered with one for going on inconsistently")
	assert.Equal(t, []string{"b"}, namesOf(e.list(metav1.ListOptions{Continue: goOn})))
}

func TestInformersConvergeAfterARestart(t *testing.T) {
	e := newEnv(t)
	east := e.startSynced("edited", "removed")
	var informers []*informer
	for _, kind := range informerKinds {
		informers = append(informers, e.startInformer(kind))
	}

	e.server.Kill()
	east.setValue("edited", "meanwhile")
	east.setValue("added", "meanwhile")
	e.writeConfig(east.configMapMirror("edited"), east.configMapMirror("added"))
	e.restart()

	want := map[string]string{
		"edited": e.awaitValue("edited", "meanwhile").ResourceVersion,
		"added":  e.awaitValue("added", "meanwhile").ResourceVersion,
	}
	for _, informer := range informers {
		informer.awaitVersions(t, want)
	}
}

func TestSIGTERMExitsPromptlyWithOpenWatches(t *testing.T) {
	e := newEnv(t)
	e.startSynced("a")
	var watchers []*watcher
	for range 25 {
		watchers = append(watchers,
			e.watch(metav1.ListOptions{}),
			openWatch(t, mirrorClient(e.server.Direct(e.host.Admin)), metav1.ListOptions{}))
	}
	for _, w := range watchers {
		w.expect(watch.Added, "a")
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.NoError(t, e.server.Terminate(ctx))

	for _, w := range watchers {
		w.expectEnd()
	}
}

func TestColdStartAsksReadersToRetryWhileItIsReady(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.setValue("a", "initial")
	require.NoError(t, east.relay.Hang())
	e.writeConfig(east.configMapMirror("a"))
	e.prepareServer("--config=" + e.configPath())
	direct := e.server.Direct(e.host.Admin)

	require.NoError(t, e.server.Start(t.Context())) // returns once /readyz is ok
	var reading sync.WaitGroup                      // One after another, their waits would outlast the start.
	for _, suffix := range []string{"/a", "", "?watch=true"} {
		reading.Go(func() {
			answer := send(t, direct, request{path: e.mirrorsPath() + suffix})
			assert.Equal(t, http.StatusTooManyRequests, answer.code)
			assert.NotEmpty(t, answer.header.Get("Retry-After"))
		})
	}
	reading.Wait()

	// The wait for a silent remote is bounded.
	require.NoError(t, e.server.Register(t.Context()))
	unanswered := e.get("a")
	assert.Nil(t, unanswered.Status.Data)
	assert.Contains(t, []string{v1alpha1.ReasonPending, v1alpha1.ReasonClusterUnreachable}, synced(unanswered).Reason)

	require.NoError(t, east.relay.Pass())
	e.awaitValue("a", "initial")
}

// The stock delegating authenticator loads the host's CAs only after the server has begun to listen.
func TestValidCredentialsAreNeverRefusedDuringAStart(t *testing.T) {
	e := newEnv(t)
	e.writeConfig()
	e.prepareServer("--config=" + e.configPath())
	admin := kubernetes.NewForConfigOrDie(e.server.Direct(e.host.Admin)).Discovery().RESTClient()

	require.NoError(t, e.server.Launch())
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		err := admin.Get().AbsPath(e.mirrorsPath()).MaxRetries(0).Do(t.Context()).Error()
		assert.False(t, apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err), "%v", err)
		assert.NoError(c, err)
	}, patience, 10*time.Millisecond)
}
