package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestAnnotationsDoNotRepeatWhatAProjectionHides(t *testing.T) {
	e := newEnv(t)
	east := e.remote("east")
	east.apply(`
apiVersion: v1
kind: Secret
metadata: {name: secret, annotations: {openshift.io/token-secret.value: confidential, owner: team}}
stringData: {hidden: confidential}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kapp, annotations: {kapp.k14s.io/original: confidential, owner: team}}
data: {hidden: confidential}
`)
	secret, kapp := east.mirrorOf("v1", "Secret", "secret"), east.configMapMirror("kapp")
	secret.AllowSecret = true
	secret.Projection = &projection{Exclude: []string{"/data/hidden"}}
	kapp.Projection = secret.Projection
	named := secret.named("named")
	named.Projection = &projection{Include: []string{"/metadata/annotations/owner"}}
	e.start(secret, kapp, named)

	for name, showsOwner := range map[string]bool{"secret": false, "kapp": true, "named": true} {
		data := string(e.awaitReason(name, v1alpha1.ReasonSynced).Status.Data.Raw)
		assert.NotContains(t, data, confidential, name)
		assert.Equal(t, showsOwner, strings.Contains(data, `"owner":"team"`), name)
	}
}

// historySince returns what an exact list at a version shows, and a watch from just before it.
func (e *env) historySince(m *v1alpha1.InputMirror) string {
	e.t.Helper()
	before := strconv.FormatUint(version(e.t, m.ResourceVersion)-1, 10)
	list := send(e.t, e.host.Admin, request{
		path: e.mirrorsPath() + "?resourceVersionMatch=Exact&resourceVersion=" + m.ResourceVersion,
	})
	require.Contains(e.t, []int{http.StatusOK, http.StatusGone}, list.code)
	events := send(e.t, e.host.Admin, request{
		path: e.mirrorsPath() + "?watch=true&timeoutSeconds=1&resourceVersion=" + before,
	}).require(e.t, http.StatusOK)
	return string(list.body) + string(events.body)
}

func TestTheHistoryShowsNothingThatWasWithdrawn(t *testing.T) {
	e := newEnv(t)
	e.serverArgs = []string{"--remote-watch-timeout=2s", "--denial-grace-period=1s"}
	east, west := e.remote("east"), e.remote("west")
	e.writeConfig()
	s := e.startReplicas(false, shortLease...)
	narrowed := func(m mirror) mirror {
		m.Projection = &projection{Exclude: []string{"/data/value"}}
		return m
	}
	show := func(s *replicas, m mirror) *v1alpha1.InputMirror {
		east.setValue(m.Name, confidential+m.Name)
		s.writeConfig(m)
		shown := s.awaitValue(m.Name, confidential+m.Name)
		require.Contains(s.t, s.historySince(shown), confidential+m.Name)
		return shown
	}
	requireHidden := func(s *replicas, shown *v1alpha1.InputMirror) {
		require.NotContains(s.t, s.historySince(shown), confidential+shown.Name)
		s.settle()
		leader, _ := s.roles()
		s.replace(leader)
		s.settle()
		require.NotContains(s.t, s.historySince(shown), confidential+shown.Name, "after a failover")
	}

	s.step("the source was deleted first", func(s *replicas) {
		m := east.configMapMirror("deleted")
		shown := show(s, m)
		east.deleteConfigMap(m.Name)
		s.awaitReason(m.Name, v1alpha1.ReasonSourceNotFound)
		s.writeConfig(narrowed(m))
		s.await(m.Name, func(c *assert.CollectT, m *v1alpha1.InputMirror) { assert.NotNil(c, m.Spec.Projection) })
		requireHidden(s, shown)
	})
	s.step("renamed and narrowed at once", func(s *replicas) {
		m := east.configMapMirror("old")
		shown := show(s, m)
		s.writeConfig(narrowed(m.named("new")))
		s.awaitValue("new", "")
		requireHidden(s, shown)
	})
	s.step("revoked, with a fallback", func(s *replicas) {
		m := east.configMapMirror("revoked")
		m.Clusters, m.FallbackPolicy = []string{"east", "west"}, "IfUnavailable"
		west.setValue(m.Name, "public")
		shown := show(s, m)
		require.NoError(s.t, east.Revoke(s.t.Context(), east.user))
		s.awaitValue(m.Name, "public")
		requireHidden(s, shown)
	})
}
