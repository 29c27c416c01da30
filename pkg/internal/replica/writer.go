package replica

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/controller"
	"example.io/inputmirror/pkg/internal/fleet"
	"example.io/inputmirror/pkg/internal/plan"
	"example.io/inputmirror/pkg/internal/status"
	"example.io/inputmirror/pkg/internal/store"
)

// writer is the registry.Writer of one term.
type writer struct {
	*status.Status
	holdsLease func() bool
	stopped    chan struct{}
}

func (w *writer) Stopped() <-chan struct{} { return w.stopped }

// write puts a term's fleet, controller and status together. It returns after their last write.
func (r *Replica) write(ctx context.Context, term uint64, timeout controller.StartTimeout, holdsLease func() bool) {
	ctx, cancel := whileTrue(ctx, holdsLease)
	defer cancel()
	clusters := fleet.New(ctx, r.options.Remote, r.options.MemoryBudget)
	report := status.New(r.stores.Mirrors, r.stores.Clusters, clusters, r.options.OnProblem)
	mirrors := controller.New(r.stores.Mirrors, clusters, report, controller.Options{
		DenialGrace: r.options.DenialGrace, MaxPlanBytes: r.options.MemoryBudget / 2, StartTimeout: timeout,
	})
	clusters.Listen(mirrors)
	r.controller.Store(mirrors)
	defer r.controller.Store(nil)
	go mirrors.Run(ctx, r.inputs, r.inheritedPlan(), term)

	w := &writer{Status: report, holdsLease: holdsLease, stopped: make(chan struct{})}
	defer close(w.stopped)
	select {
	case <-mirrors.Opened():
		report.Open(term)
		r.setRole(role{writer: w})
		report.Run(ctx)
	case <-ctx.Done():
	}
	r.setRole(role{})
	<-mirrors.Stopped()
}

func (r *Replica) inheritedPlan() *plan.Plan {
	var clusters []*v1alpha1.MirrorCluster
	for object := range r.stores.Clusters.Current().Objects(store.Selection{}, "") {
		clusters = append(clusters, store.Decode[v1alpha1.MirrorCluster](object))
	}
	digests := sets.New[string]()
	for object := range r.stores.Mirrors.Current().Objects(store.Selection{}, "") {
		digests.Insert(object.Label(v1alpha1.LabelDefinition))
	}
	return plan.Inherit(clusters, digests)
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
