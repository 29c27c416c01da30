package main

import (
	"context"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/test/testbed"
)

const leading, following = "Leader", "Follower"

// measureFollower compares two pairs of replicas. One host's aggregator reads from its leader, the other's from its follower.
func (b *bench) measureFollower(ctx context.Context, results *table) {
	b.with(ctx, leading, standard, func(direct *subject) {
		leader, _ := direct.startPair(ctx, selectorEntry("", direct.set))
		direct.readFrom(ctx, leader)
		b.with(ctx, following, secondCopy, func(forwarded *subject) {
			_, follower := forwarded.startPair(ctx, selectorEntry("", forwarded.set))
			forwarded.readFrom(ctx, follower)
			contest{[]*subject{direct, forwarded}, results}.measureServing(ctx)
		})
	})
}

// measureHandovers stops the leader once in each round, as a rolling upgrade does.
func (s *subject) measureHandovers(ctx context.Context, results *table, entries string, mirrors int) {
	leader, follower := s.startPair(ctx, entries)
	for range s.rounds {
		s.readFrom(ctx, follower)
		stopped := make(chan error, 1)
		results.add("handover: from SIGTERM until the next leader serves (s)", s.design, timed(func() {
			go func() { stopped <- leader.Terminate(ctx) }()
			check(wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
				return follower.Leads(ctx), nil
			}))
			s.awaitCount(ctx, mirrors, 10*time.Millisecond)
		}).Seconds())
		check(<-stopped)
		check(leader.Start(ctx))
		check(s.pair.AwaitSettled(ctx))
		results.add("peak memory of that leader (MiB)", s.design, s.memoryMiB("VmHWM"))
		leader, follower = follower, leader
	}
}

func (s *subject) startPair(ctx context.Context, entries string) (leader, follower *testbed.Replica) {
	s.configure(entries)
	s.pair = must(testbed.NewReplicaSet(ctx, testbed.ReplicaSetOptions{
		MirrorServerOptions: testbed.MirrorServerOptions{
			Binary: filepath.Join(s.programs, "mirror-apiserver"), Dir: s.path("replicas"), Host: s.host, Args: []string{"--config=" + s.path("config.yaml")},
		},
		Replicas: 2,
	}))
	check(s.pair.Start(ctx))
	leader = must(s.pair.Leader(ctx))
	return leader, s.pair.Others(leader)[0]
}

// readFrom points the aggregator past the balancer, which would be measured too.
func (s *subject) readFrom(ctx context.Context, replica *testbed.Replica) {
	check(replica.Register(ctx))
	s.process = replica.Process
}
