// Package target writes the ConfigMaps and Secrets that mirrors ask for.
//
// Each mirror with a target makes a claim. A pure function decides, from the claims and the object as a watch shows it,
// what has to be done. That waits its turn in a rate-limited lane, is decided again, and is sent with the object's
// version as a precondition. Whatever a later leader must know is recorded on the target itself. So a target whose
// mirror is missing gets the same decision, with a claim that stands in for the mirror's.
package target

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/read/host"
)

// Options say how to reach the host.
type Options struct {
	Client   kubernetes.Interface
	Metadata metadata.Interface
	Host     *host.Host
	// GracePeriod is how long a loss must last before a target follows it.
	GracePeriod time.Duration
	// OwnNamespaces are those of the server's Lease, and of its configuration if it has one.
	OwnNamespaces []string
	// IndexName is that of a ConfigMap in the first of those, which says where targets are.
	IndexName string
	// BytesPerSecond limits all writes together.
	BytesPerSecond int
	// OnRequest is told of each attempt to change a target.
	OnRequest func(err error)
}

// Mirrors is the controller.
type Mirrors interface {
	// Refresh has a mirror show its verdict.
	Refresh(name types.NamespacedName)
	// WhyMissing is for a mirror that makes no claim. With a definition, which may be nil, it also says what
	// these clusters have shown it of the object.
	WhyMissing(
		name types.NamespacedName, d *definition.Definition, object types.NamespacedName, clusters []string,
	) mirror.Missing
	// Lacks reports whether a cluster is known not to have an object that the definition would read.
	Lacks(d *definition.Definition, cluster string, object types.NamespacedName) bool
}

// Writer keeps the targets current for one term.
type Writer struct {
	options Options
	// These are set when Run begins.
	mirrors   Mirrors
	host      *host.Cache
	client    client
	startedAt time.Time
	// index belongs to the goroutine in Run.
	index      index
	everywhere map[v1alpha1.TargetKind]*sharedWatch

	plan                atomic.Pointer[plan.Plan]
	installation        atomic.Pointer[installation]
	readingInstallation sync.Mutex
	whenInstalled       sync.Once
	changed             workqueue.TypedDelayingInterface[key]
	lanes               *lanes
	scopesChanged       notify.Signal
	logging             rate.Sometimes

	// mu guards the fields below, and all that they lead to.
	mu       sync.Mutex
	byMirror map[types.NamespacedName]*claimant
	scopes   map[scope]*watch
	// addedBefore has the entries of a plan that the current one followed at once, maybe ahead of their claims.
	addedBefore map[*definition.Definition]time.Time
}

// claimant is a mirror that has a target.
type claimant struct {
	claim *claim
	// verdict is zero until one has been reached for this generation.
	verdict mirror.Verdict
	// isInStep is set once a merge is known to be no older than its target. inherited is its claim as the last leader
	// left it, until that has been compared with the target.
	isInStep  bool
	inherited *claim
}

// watch is the state of a scope.
type watch struct {
	targets  map[string]*target
	lastUsed time.Time
}

// target is the state of a key.
type target struct {
	claimants []*claimant
	// retainedBy is a mirror that had Retain when it gave the target up, which the record may not say yet.
	retainedBy party
	// isNoticed is set when the watch has had news of it.
	isNoticed bool
	// fetched is the host's last answer, until the watch has caught up.
	fetched *summary
	// uid and owner are those of the object when it last had its marks, which `kubectl replace` removes.
	uid   types.UID
	owner Owner
	memory

	// These are zero unless the last decision was a loss, or a withdrawal.
	lostSince, withdrawnSince time.Time
	// needsPlan is that of the last decision. disturbedAt is when a plan, or the end of a claim, last concerned it.
	needsPlan   bool
	disturbedAt time.Time

	// lane is set from dueSince until its attempt has ended, and isRunning while that is under way.
	lane      lane
	dueSince  time.Time
	dueBytes  int
	isRunning bool
	limiter   *rate.Limiter
	lastWrite time.Time
	// failures counts the attempts in a row that have failed, and failedOn is the object that the last was made on.
	failedOn         types.UID
	failures         int
	failedToWithdraw bool
	retryAt          time.Time
}

// New returns a Writer that takes claims, and acts on them once it runs.
func New(options Options) *Writer {
	w := &Writer{
		options: options, changed: newChangeQueue(), lanes: newLanes(options.BytesPerSecond),
		scopesChanged: notify.NewSignal(), logging: rate.Sometimes{First: 20, Interval: 10 * time.Second},
		byMirror: map[types.NamespacedName]*claimant{}, scopes: map[scope]*watch{},
		everywhere: map[v1alpha1.TargetKind]*sharedWatch{v1alpha1.TargetConfigMap: {}, v1alpha1.TargetSecret: {}},
	}
	w.installation.Store(&installation{})
	return w
}

// Stop releases what New has made.
func (w *Writer) Stop() { w.changed.ShutDown() }

// Run works until ctx ends. Its Err must be set as soon as the Lease may be lost.
func (w *Writer) Run(ctx context.Context, mirrors Mirrors) {
	w.mirrors, w.host = mirrors, w.options.Host.NewCache(ctx, w.noteChanges)
	w.client, w.startedAt = client{w.options.Client.CoreV1()}, time.Now()
	w.findLeftovers(ctx)
	go w.scheduleChanges(ctx)
	w.keepWatches(ctx)
}

// Planned is called before any mirror is changed for the plan.
func (w *Writer) Planned(ctx context.Context, p *plan.Plan) {
	if w.installation.Load().readAt.IsZero() &&
		slices.ContainsFunc(p.Added, func(g *plan.Group) bool { return mayReadTargets(g.Definition) }) {
		// No mirror can be computed until its entry's own targets can be told from others.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		w.installationAsOf(ctx, time.Time{})
	}
	before := w.plan.Swap(p)
	if before == nil {
		return
	}
	added := map[*definition.Definition]time.Time{}
	for _, g := range before.Added {
		if g.Target != nil && time.Since(before.BuiltAt) < 2*withdrawalDelay {
			added[g.Definition] = before.BuiltAt
		}
	}
	concernsAll := !before.Credentials.Equal(p.Credentials) || !slices.Equal(before.Units, p.Units)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addedBefore = added
	for s, watched := range w.scopes {
		if p.Platform == before.Platform && p.TenantsUnknown == before.TenantsUnknown &&
			p.Tenants[s.namespace] == before.Tenants[s.namespace] {
			continue
		}
		for name, t := range watched.targets {
			if concernsAll || t.needsPlan {
				t.disturbedAt = time.Now()
				w.changed.Add(key{s, name})
			}
		}
	}
}

func mayReadTargets(d *definition.Definition) bool {
	return d != nil && d.Target != nil && string(d.Target.Kind) == d.SourceResource.Kind
}

// Claim takes what has become of a mirror that has or had a target. It returns the verdict, which is zero until there
// is one. previous is the mirror as it was listed, or nil.
func (w *Writer) Claim(name types.NamespacedName, previous *mirror.Object, outcome *mirror.Outcome) mirror.Verdict {
	var next *claim
	if outcome.Object != nil && outcome.Object.Spec.Target != nil {
		evidence := outcome.Evidence
		if outcome.Object.Labels[v1alpha1.LabelDepth] != "" && mayReadTargets(outcome.Entry) &&
			(w.installation.Load().isAwaited() || evidence.EntryID != "" && evidence.EntryID != w.EntryID(outcome.Entry)) {
			evidence.IsCurrent = false // Its source may be its own target.
		}
		next = newClaim(outcome.Object, outcome.Entry, evidence)
	}
	hadTarget := previous != nil && previous.Spec.Target != nil
	w.mu.Lock()
	defer w.mu.Unlock()
	if hadTarget {
		w.noteRelease(previous.InputMirror, next)
	}
	who := w.byMirror[name]
	if who != nil && (next == nil || next.key != who.claim.key || next.party() != who.claim.party()) {
		t := w.targetOf(who.claim.key)
		t.claimants = slices.DeleteFunc(t.claimants, func(other *claimant) bool { return other == who })
		w.changed.Add(who.claim.key)
		delete(w.byMirror, name)
		who = nil
	}
	switch {
	case next == nil:
		return mirror.Verdict{}
	case who == nil:
		who = &claimant{claim: next}
		if hadTarget && previous.Spec.Merge != "" {
			who.inherited = newClaim(previous, nil, mirror.Evidence{})
		}
		w.byMirror[name] = who
		w.targetOf(next.key).add(who)
	case who.claim.equals(next):
		return who.verdict
	case who.claim.generation != next.generation:
		who.verdict, w.targetOf(next.key).disturbedAt = mirror.Verdict{}, time.Now()
	}
	t := w.targetOf(next.key)
	who.isInStep = who.isInStep && !next.HasStaleNews
	who.claim, t.retryAt, t.failedToWithdraw = next, time.Time{}, false
	w.changed.Add(next.key)
	return who.verdict
}

func (w *Writer) noteRelease(previous *v1alpha1.InputMirror, next *claim) {
	k, who := keyOf(previous), ownerOf(previous).party()
	if next != nil && next.key == k && next.party() == who {
		return
	}
	if w.watchOf(k.scope); k.name == "" { // The roster does not have the names of targets.
		return
	}
	t := w.targetOf(k)
	if t.disturbedAt = time.Now(); previous.Spec.Target.DeletionPolicy == v1alpha1.DeletionRetain {
		t.retainedBy = who
	} else if t.retainedBy == who {
		t.retainedBy = party{}
	}
	w.changed.Add(k)
}

func (t *target) add(who *claimant) {
	t.claimants = append(t.claimants, who)
	slices.SortStableFunc(t.claimants, func(a, b *claimant) int {
		return cmp.Compare(min(len(a.claim.DeclaredBy), 1), min(len(b.claim.DeclaredBy), 1))
	})
}

func (w *Writer) targetOf(k key) *target {
	targets := w.watchOf(k.scope).targets
	if targets[k.name] == nil {
		targets[k.name] = &target{limiter: rate.NewLimiter(writesPerTarget, burstPerTarget), disturbedAt: time.Now()}
	}
	return targets[k.name]
}

func (w *Writer) reconsiderAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for s, watched := range w.scopes {
		for name := range watched.targets {
			w.changed.Add(key{s, name})
		}
	}
}
