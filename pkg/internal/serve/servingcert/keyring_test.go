package servingcert

import (
	"crypto/x509"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Replicas take turns at random, while the Secret is deleted now and then, and a verifier lags behind the APIService.
func TestWhatIsServedIsAlwaysTrusted(t *testing.T) {
	const name, lifetime, propagationDelay, tick, lag = "a.b.svc", 30 * time.Minute, 5 * time.Minute, 20 * time.Second, 6
	for seed := range uint64(5) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		var secret map[string][]byte
		var bundles [][]*x509.Certificate
		var trusted []*x509.Certificate
		serving, served, deletedAt := make([]*pair, 3), map[string]bool{}, now
		for step := range 400 {
			now = now.Add(tick)
			if random.IntN(60) == 0 && now.Sub(deletedAt) > 3*propagationDelay {
				secret, deletedAt = nil, now
			}
			for _, replica := range random.Perm(len(serving)) {
				ring := readKeyring(secret, name, now)
				if ring.needsNewPair(now, lifetime) {
					newest, err := issue(name, now, lifetime)
					require.NoError(t, err)
					secret = append(keyring{newest}, ring...).secretData()
					ring = readKeyring(secret, name, now)
				}
				trusted = ring.bundle(trusted, now, propagationDelay)
				serving[replica] = new(ring.choose(serving[replica], trusted, now, propagationDelay))
			}
			bundles = append(bundles, trusted)
			for _, p := range serving {
				served[p.leaf.Subject.CommonName] = true
				require.True(t, now.Before(p.leaf.NotAfter), "seed %d, step %d", seed, step)
				for _, bundle := range bundles[max(0, step-lag):] {
					require.True(t, slices.ContainsFunc(bundle, p.leaf.Equal), "seed %d, step %d", seed, step)
				}
			}
			require.LessOrEqual(t, len(trusted), 4)
		}
		require.Greater(t, len(served), 6)
	}
}
