package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/internal/plan"
)

type fixedInputs plan.Input

func (f *fixedInputs) Latest() (*plan.Input, <-chan struct{}) { return (*plan.Input)(f), nil }

func electionWith(declared *fixedInputs) *Election {
	e := &Election{replica: New(Stores{}, declared, Options{})}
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
		e := electionWith(&fixedInputs{})
		e.copyCurrentAt.Store(copyCurrentAt)
		wait, eligible := e.takeoverDelay(lastRenewal, false)
		assert.True(t, eligible)
		assert.Equal(t, want, wait)
		wait, _ = e.takeoverDelay(lastRenewal, true)
		assert.Equal(t, max(want, 4*time.Second), wait, "with a copy that is older than the Lease says")
	}
}
