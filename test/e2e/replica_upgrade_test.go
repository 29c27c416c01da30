package e2e

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const (
	excludedValue = "soon-to-be-excluded"
	wideEntry     = "projection: {exclude: [/data/other]}"
	narrowEntry   = "projection: {exclude: [/data/value]}"

	upgradeEntries = `mirrors:
- {name: busy, namespace: NAMESPACE, clusters: [east],
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: busy}}
- {name: $(cluster).named, namespace: NAMESPACE, clusterSelector: {},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: named}}
- {name: $(cluster).bare, namespace: NAMESPACE, clusterSelector: {}, dataOnly: true,
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: named}}
- {name: $(cluster).shared.$(name), namespace: NAMESPACE, clusterSelector: {}, sourceResource: ` + sharedConfigMaps + `}
- {name: $(cluster).wide, namespace: NAMESPACE, clusterSelector: {}, ` + wideEntry + `,
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: NAMESPACE, name: wide}}
`
)

func TestRollingRestartsGoUnnoticed(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	east.setValue("busy", "initial")
	for _, r := range []*remote{east, west} {
		r.setValue("named", "initial")
		r.share("member", "initial")
		r.setValue("wide", excludedValue)
	}
	e.writeEntries(upgradeEntries)
	s := e.startReplicas(false, shortLease...)
	for _, cluster := range []string{"east", "west"} {
		s.awaitValue(cluster+".named", "initial")
		s.awaitValue(cluster+".shared.member", "initial")
		s.awaitValue(cluster+".wide", excludedValue)
		s.await(cluster+".bare",
			func(c *assert.CollectT, m *v1alpha1.InputMirror) { assert.Equal(c, "initial", valueOf(c, m)) })
	}
	west.relay.Refuse()
	for _, name := range []string{"west.named", "west.shared.member", "west.wide"} {
		require.NotEmpty(t, valueOf(t, s.awaitReason(name, v1alpha1.ReasonClusterUnreachable)))
	}
	untouched := []string{"east.named", "east.bare", "east.shared.member", "west.named", "west.bare", "west.shared.member"}

	s.step("with a remote down", func(s *replicas) {
		s.underLoad(east, s.snapshot(append(untouched, "east.wide", "west.wide")...), func() {
			// Leaders first: the worst order, with the most handovers.
			remaining := s.set.Replicas
			for len(remaining) > 0 {
				leader, _ := s.roles()
				at := max(0, slices.Index(remaining, leader))
				s.replace(remaining[at])
				remaining = slices.Delete(slices.Clone(remaining), at, at+1)
			}
			s.settle()
		})
	})
	s.step("with a field newly excluded", func(s *replicas) {
		s.underLoad(east, s.snapshot(untouched...), func() { upgradeToANarrowerProjection(s, east.reportingTo(s.t)) })
	})

	west.setValue("named", "edited in the outage")
	require.NoError(t, west.relay.Pass())
	s.awaitValue("west.named", "edited in the outage")
}

func upgradeToANarrowerProjection(s *replicas, east *remote) {
	old, err := os.ReadFile(s.configPath())
	require.NoError(s.t, err)
	narrower := filepath.Join(s.dir, "narrower.yaml")
	writeFile(s.t, narrower, strings.Replace(string(old), wideEntry, narrowEntry, 1))
	for _, r := range s.set.Replicas {
		r.SetArgs("--config=" + narrower)
	}
	leader, followers := s.roles()
	for _, r := range followers {
		s.replace(r)
	}
	page, oldTerm := s.list(metav1.ListOptions{Limit: 1}), s.term()
	// The old leader's configuration still holds, so this puts the field into every follower's history.
	east.setValue("wide", excludedValue+" again")
	s.awaitValue("east.wide", excludedValue+" again")
	history := []string{
		"?resourceVersionMatch=Exact&resourceVersion=" + page.ResourceVersion,
		"?continue=" + url.QueryEscape(page.Continue),
	}

	exited := make(chan error, 1)
	go func() { exited <- leader.Terminate(s.t.Context()) }()
	require.Eventually(s.t, func() bool { return s.term() > oldTerm }, patience, pollInterval/10)
	// The first of these wait at the door for the new leader's very first answer.
	for _, r := range followers {
		eventually(s.t, func(c *assert.CollectT) {
			got := send(s.t, r.Direct(s.host.Admin), request{path: s.mirrorsPath() + "?resourceVersion=0"})
			assert.NotContains(s.t, string(got.body), excludedValue)
			assert.Equal(c, http.StatusOK, got.code)
		})
		for _, query := range history {
			send(s.t, r.Direct(s.host.Admin), request{path: s.mirrorsPath() + query}).require(s.t, http.StatusGone)
		}
		requireStatus(s.t, http.StatusGone,
			openWatch(s.t, s.mirrorsAt(r), metav1.ListOptions{ResourceVersion: page.ResourceVersion}).expectError())
	}
	require.NoError(s.t, <-exited)
	require.NoError(s.t, leader.Start(s.t.Context()))
	s.settle()
	s.awaitValue("east.wide", "")
	assert.Empty(s.t, valueOf(s.t, s.get("west.wide")))
}
