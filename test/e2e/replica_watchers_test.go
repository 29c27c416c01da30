package e2e

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/test/testbed"
)

const (
	abandonedWatchers = 25
	// watcherWindow is small so that a few edits fill it.
	watcherWindow = 8 << 10
)

func cleanUpWatchers(s *replicas, east *remote) {
	leader, followers := s.roles()
	targets := []*testbed.Replica{leader, followers[0]}
	healthy := openWatch(s.t, s.mirrorsAt(followers[0]),
		metav1.ListOptions{ResourceVersion: s.list(metav1.ListOptions{}).ResourceVersion})
	baselines := []footprint{s.footprintOf(leader.MirrorServer), s.footprintOf(followers[0].MirrorServer)}

	var stalled []io.Reader
	var doomed []*testbed.Relay
	for i, r := range targets {
		relay, err := testbed.StartRelay(r.Address())
		require.NoError(s.t, err)
		s.t.Cleanup(relay.Stop)
		doomed = append(doomed, relay)
		s.openUnreadWatches(r, relay.Address())
		stalled = append(stalled, s.openUnreadWatches(r, r.Address())...)
		require.Greater(s.t, s.footprintOf(r.MirrorServer).goroutines, baselines[i].goroutines+abandonedWatchers)
	}
	for i := range 4 {
		east.setValue("a", strconv.Itoa(i)+strings.Repeat("x", 2*watcherWindow))
		healthy.expect(watch.Modified, "a")
		if i == 0 { // These are now in the middle of an event.
			for _, relay := range doomed {
				relay.Refuse()
			}
		}
	}

	for i, r := range targets {
		s.awaitFootprint(r.MirrorServer, baselines[i])
	}
	for _, body := range stalled {
		_, err := io.Copy(io.Discard, body)
		require.ErrorContains(s.t, err, "stream error")
	}
	east.setValue("a", "small again")
	require.Equal(s.t, "small again", valueOf(s.t, healthy.expect(watch.Modified, "a")))
}

// openUnreadWatches opens watches on one new connection, to a replica at the given address.
func (s *replicas) openUnreadWatches(r *testbed.Replica, address string) (bodies []io.Reader) {
	tlsConfig, err := rest.TLSConfigFor(r.Direct(s.host.Admin))
	require.NoError(s.t, err)
	client := &http.Client{Timeout: 2 * patience, Transport: &http.Transport{
		TLSClientConfig:   tlsConfig,
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{MaxReceiveBufferPerStream: watcherWindow},
	}}
	s.t.Cleanup(client.CloseIdleConnections)
	for range abandonedWatchers {
		req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet,
			"https://"+address+s.mirrorsPath()+"?watch=true&fieldSelector=metadata.name=a", nil)
		require.NoError(s.t, err)
		resp, err := client.Do(req)
		require.NoError(s.t, err)
		s.t.Cleanup(func() { resp.Body.Close() })
		require.Equal(s.t, http.StatusOK, resp.StatusCode)
		bodies = append(bodies, resp.Body)
	}
	return bodies
}
