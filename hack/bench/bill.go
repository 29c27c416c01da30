package main

import (
	"context"
	"errors"
	"log"
	"time"
)

// bill is what a remote has paid so far.
type bill struct{ sentKiB, cpuMilliseconds float64 }

func (p *payer) bill() bill {
	return bill{
		float64(p.relay.Answered()) / 1024,
		1000 * (cpuSecondsOf(p.remote.Pid()) + cpuSecondsOf(p.remote.EtcdPid())),
	}
}

func (p *payer) since(before bill) bill {
	now := p.bill()
	return bill{now.sentKiB - before.sentKiB, now.cpuMilliseconds - before.cpuMilliseconds}
}

// collect has the kube-apiserver collect its garbage, so that no figure pays for earlier work. It also restarts the two
// minutes after which Go collects anyway, so that all remotes do that equally often during the rest.
func (p *payer) collect(ctx context.Context) {
	check(newClient(p.remote.Admin).read(ctx, "/debug/pprof/heap?gc=1"))
}

// watches counts those of every kind, with the ones that a kube-apiserver has of itself.
func (p *payer) watches(ctx context.Context) float64 {
	return sum(ctx, newClient(p.remote.Admin), `apiserver_longrunning_requests\{.*verb="WATCH".*\}`)
}

// measure records what the remote pays during work, and for the requests that follow at once.
func (p *payer) measure(ctx context.Context, results *table, name string, work func()) {
	p.collect(ctx)
	before := p.bill()
	work()
	sleep(ctx, time.Second)
	paid := p.since(before)
	results.add("sent for "+name+" (KiB)", p.column, paid.sentKiB)
	results.add("processor time for "+name+" (ms)", p.column, paid.cpuMilliseconds)
}

// burst edits past the relay, so that the answers to the editor are not counted as bytes sent.
func (p *payer) burst(ctx context.Context, edits int) {
	for i := 1; i <= edits; i++ { // The last edit is of the first object, which every reader shows.
		check(p.edit(ctx, p.set, (edits-i)%p.set.objects, i))
	}
	await(ctx, 100*time.Millisecond, func() error {
		if !p.shows(edits) {
			return errors.New(p.column + " does not show the last edit")
		}
		return nil
	})
}

func measureRest(ctx context.Context, results *table, payers []*payer, length time.Duration) {
	for _, p := range payers {
		p.collect(ctx)
	}
	before := map[*payer]bill{}
	for _, p := range payers {
		before[p] = p.bill()
	}
	log.Printf("resting for %s", length)
	sleep(ctx, length)
	for _, p := range payers {
		paid := p.since(before[p])
		results.add("sent at rest (KiB a minute)", p.column, paid.sentKiB/length.Minutes())
		results.add("processor time at rest (ms a minute)", p.column, paid.cpuMilliseconds/length.Minutes())
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
		check(ctx.Err())
	}
}
