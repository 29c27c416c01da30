// Package term puts together all that runs while a replica leads: the fleet, the controller, the status, the roster
// and the target writer. Each term builds them anew, so nothing of one can act in the next.
package term

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	typedconfig "example.io/inputmirror/pkg/client/clientset/versioned/typed/config/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/leader/controller"
	"example.io/inputmirror/pkg/internal/leader/roster"
	"example.io/inputmirror/pkg/internal/leader/status"
	"example.io/inputmirror/pkg/internal/leader/target"
	"example.io/inputmirror/pkg/internal/leader/verdict"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/fleet"
	"example.io/inputmirror/pkg/internal/read/remote"
	"example.io/inputmirror/pkg/internal/store"
)

// Options apply to every term.
type Options struct {
	Mirrors, Clusters *store.Store
	Inputs            controller.Inputs
	Remote            remote.Options
	// MemoryBudget bounds the plan, the remotes' objects and their mirrors.
	MemoryBudget int64
	Processor    *share.Processor
	// OnProblem is told which declarations of a unit are left out, and why.
	OnProblem func(unit plan.Unit, problems string)
	Roster    roster.Options
	Targets   target.Options
	// SmallCopy replaces the controller's, unless it is 0.
	SmallCopy int
	// Definitions is for writing their status.
	Definitions typedconfig.MirrorDefinitionsGetter
}

// Copy says how good the stores are when a term begins.
type Copy int

// The states of a copy.
const (
	// NoCopy is for stores that are empty, or were last current long ago.
	NoCopy Copy = iota
	RecentCopy
	// FinalCopy has every change of a leader that has resigned.
	FinalCopy
)

var starts = map[Copy]controller.Start{
	NoCopy: controller.ColdStart, RecentCopy: controller.Takeover, FinalCopy: controller.Handover,
}

// Term is one period of leadership.
type Term struct {
	// FirstVersion is higher than any version that an earlier term has served.
	FirstVersion uint64
	Copy         Copy
	// CopyIsBehind is set if the last leader is known to have gone on after the copy.
	CopyIsBehind bool
	HoldsLease   func() bool
	// Serve is called once the stores may be read, and with nil once they may not.
	Serve func(Status)
}

// Status answers what the stores cannot.
type Status = *status.Status

// Leader runs the terms of one process, one at a time.
type Leader struct {
	options Options
	// controller and ledger are set while a term runs, and status while that serves.
	controller atomic.Pointer[controller.Controller]
	ledger     atomic.Pointer[share.Ledger]
	status     atomic.Pointer[status.Status]

	// mu guards plan and replanned.
	mu        sync.Mutex
	plan      *plan.Plan
	replanned notify.Broadcast
}

// NewLeader returns a Leader that does not lead yet.
func NewLeader(options Options) *Leader { return &Leader{options: options} }

// CanLead reports whether the configuration has been read.
func (l *Leader) CanLead() bool {
	declared, _ := l.options.Inputs.Latest()
	return declared != nil
}

// HadPredecessor reports whether a roster shows that some replica has led before.
func (l *Leader) HadPredecessor(ctx context.Context) bool { return l.options.Roster.Exists(ctx) }

// Stats returns the counts of the term, or false if none serves.
func (l *Leader) Stats() (status.Stats, bool) {
	if current := l.status.Load(); current != nil {
		return current.Stats(), true
	}
	return status.Stats{}, false
}

// Ledger returns that of the term, or nil if none runs.
func (l *Leader) Ledger() *share.Ledger { return l.ledger.Load() }

// Plan returns the term's latest plan, or nil if there is none, and a channel that is closed when that changes.
func (l *Leader) Plan() (*plan.Plan, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.plan, l.replanned.Next()
}

func (l *Leader) setPlan(next *plan.Plan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.plan = next
	l.replanned.Send()
}

// CheckLive fails if the controller is stuck. Its mirrors would say Synced for ever, and only a restart helps.
func (l *Leader) CheckLive(*http.Request) error {
	if c := l.controller.Load(); c != nil && c.Stuck() {
		return errors.New("the writer of the mirrors is stuck")
	}
	return nil
}

// Lead runs a term until ctx ends or the Lease is lost. It returns after the last change to the stores.
func (l *Leader) Lead(ctx context.Context, term Term) {
	ctx, cancel := whileTrue(ctx, term.HoldsLease)
	defer cancel()
	o, start := &l.options, starts[term.Copy]
	remoteOptions, serving := o.Remote, make(chan struct{})
	if start.Exact && o.Mirrors.Len() > cmp.Or(o.SmallCopy, controller.SmallCopy) {
		start, remoteOptions.Begin = controller.LargeHandover, serving
	}
	start.Partial = start.Partial || term.CopyIsBehind
	ledger := share.NewLedger(o.MemoryBudget)
	clusters := fleet.New(ctx, remoteOptions, ledger, o.Processor)
	report := reporter{
		status.New(o.Mirrors, o.Clusters, clusters, o.OnProblem), roster.New(o.Roster, o.Mirrors), target.New(o.Targets), ctx,
	}
	defer report.targets.Stop()
	began := time.Now()
	recorded := l.loadRoster(ctx, report.roster, start.Partial)
	start.Total -= time.Since(began)
	mirrors := controller.New(o.Mirrors, announcingFleet{clusters, l}, report, controller.Options{
		DenialGrace: o.Remote.DenialGrace, MaxMergedBytes: o.Remote.MaxObjectBytes, Start: start, Targets: report.targets,
		Ledger: ledger, Processor: o.Processor,
		Limits: plan.Limits{
			MaxBytes: o.MemoryBudget / 2, Selected: clusters.Selected,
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
	l.controller.Store(mirrors)
	defer l.controller.Store(nil)
	l.ledger.Store(ledger)
	defer l.ledger.Store(nil)
	defer l.setPlan(nil)
	go mirrors.Run(ctx, o.Inputs, l.inheritedPlan(recorded.Inheritance, start.Partial), term.FirstVersion)

	select {
	case <-mirrors.Opened():
		report.Open(term.FirstVersion)
		l.status.Store(report.Status)
		term.Serve(report.Status)
		close(serving)
		go report.roster.Run(ctx, func(cluster string) bool {
			health, _ := clusters.Status(cluster)
			return health.Fault != source.Fault{}
		}, remember)
		go verdict.Write(ctx, report, o.Definitions, o.Processor)
		go report.targets.Run(ctx, mirrors)
		report.Run(ctx)
	case <-ctx.Done():
	}
	l.status.Store(nil)
	term.Serve(nil)
	<-mirrors.Stopped()
}

// announcingFleet makes a plan known before the fleet waits for its clusters, since their agents need it to attach.
type announcingFleet struct {
	*fleet.Fleet
	leader *Leader
}

func (f announcingFleet) Prepare(ctx context.Context, next *plan.Plan) {
	f.leader.setPlan(next)
	f.Fleet.Prepare(ctx, next)
}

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
