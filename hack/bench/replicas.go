package main

import (
	"context"
	"time"

	"example.io/inputmirror/test/testbed"
)

// follower compares the two replicas of one pair, in more turns than peers has time for.
func (b *bench) follower(ctx context.Context) {
	const leading = "Through the leader"
	b.create(ctx, standard)
	var results table
	b.with(ctx, ours, standard, func(s *subject) {
		leader, follower := s.startPair(ctx, selectorEntry("", standard))
		for range 5 * b.rounds {
			for design, replica := range map[string]*testbed.Replica{leading: leader, following: follower} {
				s.readFrom(ctx, replica)
				s.getRate(ctx, 20) // The host has yet to connect.
				results.add("gets of 20 names (per s)", design, s.getRate(ctx, 20))
				results.add("gets of distinct names (per s)", design, s.getRate(ctx, standard.objects))
				results.add("get by a lone client (ms)", design,
					s.user.readTime(ctx, 199, mirrorsIn(standard.name)+"/"+objectName(0), asJSON))
			}
		}
	})
	b.print(&results, []string{leading, following}, ratio{"The follower's share", following, leading})
}

// timeReads makes small lists, one after another, until the function that it returns is called.
// Like client-go, it tries again a second after a refusal.
func (s *subject) timeReads(ctx context.Context) (longest func() time.Duration) {
	stop, result := make(chan struct{}), make(chan time.Duration)
	go func() {
		var worst time.Duration
		for {
			worst = max(worst, timed(func() {
				await(ctx, time.Second, func() error { return s.user.read(ctx, allMirrors+"?limit=1") })
			}))
			select {
			case <-stop:
				result <- worst
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() time.Duration {
		close(stop)
		return <-result
	}
}

// measureFailovers stops the leader once in each round, as a rolling upgrade does. Then it kills one.
func (s *subject) measureFailovers(ctx context.Context, results *table, entries string, mirrors int) {
	leader, follower := s.startPair(ctx, entries)
	failOver := func(name string, stop func() error) {
		s.readFrom(ctx, follower)
		stopped, started := make(chan error, 1), time.Now()
		longestWait := s.timeReads(ctx)
		go func() { stopped <- stop() }()
		awaitSynced(ctx, newClient(follower.Direct(s.host.Admin)), mirrors)
		results.add(name+": until the next leader has read every source (s)", s.design, time.Since(started).Seconds())
		results.add(name+": longest wait of a read meanwhile (s)", s.design, longestWait().Seconds())
		results.add(name+": its peak memory (MiB)", s.design, s.memoryMiB("VmHWM"))
		check(<-stopped)
	}
	for range s.rounds {
		failOver("handover", func() error { return leader.Terminate(ctx) })
		results.add("a follower's start, until it has a copy (s)", s.design, timed(func() {
			check(leader.Launch())
			s.awaitSettled(ctx)
		}).Seconds())
		leader, follower = follower, leader
	}
	failOver("crash", func() error {
		leader.Kill()
		return nil
	})
}

func (s *subject) startPair(ctx context.Context, entries string) (leader, follower *testbed.Replica) {
	s.configure(entries)
	s.pair = must(testbed.NewReplicaSet(ctx, testbed.ReplicaSetOptions{
		MirrorServerOptions: testbed.MirrorServerOptions{
			Binary: s.program,
			Dir:    s.path("replicas"),
			Host:   s.host,
			Args:   []string{"--config=" + s.path("config.yaml")},
		},
		Replicas: 2,
	}))
	for _, replica := range s.pair.Replicas {
		check(replica.Launch())
	}
	s.awaitSettled(ctx)
	leader = must(s.pair.Leader(ctx))
	return leader, s.pair.Others(leader)[0]
}

// awaitSettled has more patience than the testbed, for the largest fleet.
func (s *subject) awaitSettled(ctx context.Context) {
	await(ctx, time.Millisecond, func() error { return s.pair.AwaitSettled(ctx) })
}

// readFrom points the aggregator past the balancer, which would be measured too.
func (s *subject) readFrom(ctx context.Context, replica *testbed.Replica) {
	check(replica.Register(ctx))
	s.process = replica.Process
}
