package replica

import (
	"context"
	"time"

	"example.io/inputmirror/pkg/internal/controller"
	"example.io/inputmirror/pkg/internal/fleet"
	"example.io/inputmirror/pkg/internal/plan"
	"example.io/inputmirror/pkg/internal/roster"
	"example.io/inputmirror/pkg/internal/source"
	"example.io/inputmirror/pkg/internal/status"
	"example.io/inputmirror/pkg/internal/target"
	"example.io/inputmirror/pkg/internal/verdict"
)

// writer is the registry.Writer of one term.
type writer struct {
	*status.Status
	holdsLease func() bool
	stopped    chan struct{}
}

func (w *writer) Stopped() <-chan struct{} { return w.stopped }

// reporter tells the status, the roster and the targets what the controller has done.
type reporter struct {
	*status.Status
	roster  *roster.Roster
	targets *target.Writer
	term    context.Context
}

func (r reporter) Listed(key, cluster string) { r.roster.Changed(key, cluster) }

func (r reporter) Planned(p *plan.Plan) {
	r.Status.Planned(p)
	r.roster.Planned(p)
	r.targets.Planned(r.term, p)
}

// write puts a term's fleet, controller, status and roster together. It returns after their last change to the
// stores, and reports whether it got as far as serving them.
func (r *Replica) write(
	ctx context.Context, term uint64, start controller.Start, holdsLease func() bool,
) (served bool) {
	ctx, cancel := whileTrue(ctx, holdsLease)
	defer cancel()
	r.setRole(role{starting: true})
	clusters := fleet.New(ctx, r.options.Remote, r.options.MemoryBudget)
	report := reporter{
		status.New(r.stores.Mirrors, r.stores.Clusters, clusters, r.options.OnProblem),
		roster.New(r.options.Roster, r.stores.Mirrors),
		target.New(r.options.Targets),
		ctx,
	}
	defer report.targets.Stop()
	began := time.Now()
	recorded := r.loadRoster(ctx, report.roster, start.Partial)
	start.Total -= time.Since(began)
	mirrors := controller.New(r.stores.Mirrors, clusters, report, controller.Options{
		DenialGrace: r.options.Remote.DenialGrace, MaxMergedBytes: r.options.Remote.MaxObjectBytes, Start: start,
		Targets: report.targets,
		Limits: plan.Limits{
			MaxBytes: r.options.MemoryBudget / 2, Selected: clusters.Selected,
			IsListed: func(step *plan.Step) bool { return clusters.State(step).EverListed() },
		},
	})
	remember := func(contents *roster.Contents) {
		if start.Partial { // A current copy knows better than the roster.
			mirrors.Remember(contents.Mirrors)
		}
	}
	remember(recorded)
	clusters.Listen(mirrors)
	r.controller.Store(mirrors)
	defer r.controller.Store(nil)
	go mirrors.Run(ctx, r.inputs, r.inheritedPlan(recorded.Inheritance, start.Partial), term)

	w := &writer{Status: report.Status, holdsLease: holdsLease, stopped: make(chan struct{})}
	defer close(w.stopped)
	select {
	case <-mirrors.Opened():
		served = true
		report.Open(term)
		r.setRole(role{writer: w})
		go report.roster.Run(ctx, func(cluster string) bool {
			health, _ := clusters.Status(cluster)
			return health.Fault != source.Fault{}
		}, remember)
		go verdict.Write(ctx, report, r.options.Definitions)
		go report.targets.Run(ctx, mirrors)
		report.Run(ctx)
	case <-ctx.Done():
	}
	r.setRole(role{})
	<-mirrors.Stopped()
	return served
}

// checkedContext checks its condition on each call to Err. A process that was paused may find
// work before its timers have fired, and must not write under a term that is over.
type checkedContext struct {
	context.Context
	cancel    context.CancelFunc
	condition func() bool
}

func whileTrue(ctx context.Context, condition func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	return checkedContext{ctx, cancel, condition}, cancel
}

func (c checkedContext) Err() error {
	if !c.condition() {
		c.cancel()
	}
	return c.Context.Err()
}
