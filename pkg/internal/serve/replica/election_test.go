package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type readyLeader struct{ Leader }

func (readyLeader) CanLead() bool { return true }

func newElection() *Election {
	e := &Election{replica: New(Stores{}, readyLeader{})}
	e.options.LeaseDuration.Duration, e.lease = 8*time.Second, &lease{election: e}
	return e
}

func TestTheReplicaWithTheBestCopyGoesFirst(t *testing.T) {
	lastRenewal := time.Now()
	for want, copyCurrentAt := range map[time.Duration]*time.Time{
		0:               new(lastRenewal.Add(-time.Second)),
		4 * time.Second: new(lastRenewal.Add(-5 * time.Second)),
		8 * time.Second: nil,
	} {
		e := newElection()
		e.copyCurrentAt.Store(copyCurrentAt)
		wait, eligible := e.takeoverDelay(lastRenewal, false)
		assert.True(t, eligible)
		assert.Equal(t, want, wait)
		wait, _ = e.takeoverDelay(lastRenewal, true)
		assert.Equal(t, max(want, 4*time.Second), wait, "with a copy that is older than the Lease says")
	}
}

func TestReadinessStaysAsItWasWhileTheHostIsSilent(t *testing.T) {
	for _, hasCopy := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			e := newElection()
			e.lease.observe(&coordinationv1.Lease{})
			if hasCopy {
				e.copyCurrentAt.Store(new(time.Now()))
			}
			for range 30 {
				assert.Equal(t, hasCopy, e.CheckReady(nil) == nil)
				time.Sleep(2 * time.Second)
			}
			e.lease.observe(&coordinationv1.Lease{})
			assert.NoError(t, e.CheckReady(nil), "nobody has renewed the Lease")
			e.lease.observe(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "2"}})
			assert.Error(t, e.CheckReady(nil))
		})
	}
}
