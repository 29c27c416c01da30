package main

import (
	"context"
	"path/filepath"

	"example.io/inputmirror/test/testbed"
)

const leading, following = "Leader", "Follower"

// measureFollower compares two pairs of replicas. One host's aggregator reads from its leader, the other's from its follower.
func (b *bench) measureFollower(ctx context.Context, results *table) {
	leader := b.newSubject(ctx, leading, standard)
	defer leader.stop()
	defer leader.startPair(ctx).Stop()
	follower := b.newSubject(ctx, following, secondCopy)
	defer follower.stop()
	defer follower.startPair(ctx).Stop()
	contest{[]*subject{leader, follower}, results}.measureServing(ctx)
}

func (s *subject) startPair(ctx context.Context) *testbed.ReplicaSet {
	s.configure(selectorEntry("", s.set))
	pair := must(testbed.NewReplicaSet(ctx, testbed.ReplicaSetOptions{
		MirrorServerOptions: testbed.MirrorServerOptions{
			Binary: filepath.Join(s.programs, "mirror-apiserver"), Dir: s.path("replicas"), Host: s.host, Args: []string{"--config=" + s.path("config.yaml")},
		},
		Replicas: 2,
	}))
	check(pair.Start(ctx))
	replica := must(pair.Leader(ctx))
	if s.design == following {
		replica = pair.Others(replica)[0]
	}
	check(replica.Register(ctx)) // in place of the balancer, which would be measured too
	s.process = replica.Process
	return pair
}
