package main

import (
	"context"

	"example.io/inputmirror/test/testbed"
)

const dialled, tunnelled = "Direct", "Through an agent"

// agent compares a server that dials its remote with one that reads it through an agent.
func (b *bench) agent(ctx context.Context) {
	b.create(ctx, standard, secondCopy)
	var results table
	b.with(ctx, dialled, standard, func(direct *subject) {
		b.with(ctx, tunnelled, secondCopy, func(attached *subject) {
			attached.clusters = "{name: remote, agent: true}"
			direct.registerMirrorServer(ctx)
			attached.registerMirrorServer(ctx)
			agent := must(testbed.StartProcess(attached.path("agent.log"), b.program,
				"agent", "--name=remote", "--host-kubeconfig="+attached.host.Kubeconfig,
				"--kubeconfig="+attached.path("remote.kubeconfig")))
			defer agent.Kill()

			c := contest{[]*subject{direct, attached}, &results}
			c.median(ctx, "start to all synced (s)", 2*b.rounds, func(s *subject) float64 {
				return s.start(ctx, selectorEntry("", s.set), s.set.objects).Seconds()
			})
			c.measureDelays(ctx)
		})
	})
	b.print(&results, []string{dialled, tunnelled}, ratio{"Times as long", dialled, tunnelled})
}
