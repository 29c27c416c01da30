// Package target writes the ConfigMaps and Secrets that mirrors ask for.
//
// Each mirror with a target makes a claim. A pure function decides, from the claims and the object as a watch shows it,
// what has to be done. That waits its turn in a rate-limited lane, is decided again, and is sent with the object's
// version as a precondition. Whatever a later leader must know is recorded on the target itself.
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
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/mirror"
	"example.io/inputmirror/pkg/internal/plan"
	"example.io/inputmirror/pkg/internal/remote"
)

// Options say how to reach the host.
type Options struct {
	Client   kubernetes.Interface
	Metadata metadata.Interface
	// Host returns the current way to watch it.
	Host   func() cluster.Access
	Remote remote.Options
	// OwnNamespaces are those of the server's Lease, and of its configuration if it has one.
	OwnNamespaces []string
	// OnRequest is told of each attempt to change a target.
	OnRequest func(err error)
}

// Mirrors is the controller.
type Mirrors interface {
	// Refresh has a mirror show its verdict.
	Refresh(name types.NamespacedName)
	// LacksTarget reports whether it is certain that a mirror has no target.
	LacksTarget(name types.NamespacedName, declaredBy string, kind v1alpha1.TargetKind) bool
}

// Writer keeps the targets current for one term.
type Writer struct {
	options Options
	// These are set when Run begins.
	mirrors Mirrors
	host    *remote.Cluster
	client  client

	plan                atomic.Pointer[plan.Plan]
	installation        atomic.Pointer[installation]
	readingInstallation sync.Mutex
	changed             workqueue.TypedDelayingInterface[key]
	lanes               lanes
	scopesChanged       chan struct{}

	// mu guards the fields below, and all that they lead to.
	mu       sync.Mutex
	byMirror map[types.NamespacedName]*claimant
	scopes   map[scope]*watch
}

// claimant is a mirror that has a target.
type claimant struct {
	claim *claim
	// verdict is zero until one has been reached for this generation.
	verdict mirror.Verdict
}

// watch is the state of a scope.
type watch struct {
	targets map[string]*target
	// released has the mirrors that this leader has seen go, or give up a target. It is true for Retain.
	released map[party]bool
	lastUsed time.Time
}

// target is the state of a key.
type target struct {
	claimants []*claimant
	// isBusy is set while the key is in a lane, and isNoticed when the watch has had news of it.
	isBusy, isNoticed bool
	// fetched is the host's last answer, until the watch has caught up.
	fetched *summary
	// uid and owner are those of the object when it last had its marks, which `kubectl replace` removes.
	uid   types.UID
	owner Owner
	// content is the digest that it last had recorded.
	content string

	limiter   *rate.Limiter
	lastWrite time.Time
	// failures counts the attempts in a row that have failed, and lastFailed is the action of the last.
	failures   int
	lastFailed action
	retryAt    time.Time
	// unwantedSince is when it was first found due for deletion.
	unwantedSince time.Time
}

// New returns a Writer that takes claims, and acts on them once it runs.
func New(options Options) *Writer {
	w := &Writer{
		options: options, changed: workqueue.NewTypedDelayingQueue[key](), lanes: newLanes(),
		scopesChanged: make(chan struct{}, 1),
		byMirror:      map[types.NamespacedName]*claimant{}, scopes: map[scope]*watch{},
	}
	w.installation.Store(&installation{})
	return w
}

// Stop releases what New has made.
func (w *Writer) Stop() {
	w.changed.ShutDown()
	for _, l := range w.lanes.all() {
		l.queue.ShutDown()
	}
}

// Run works until ctx ends. Its Err must be set as soon as the Lease may be lost.
func (w *Writer) Run(ctx context.Context, mirrors Mirrors) {
	w.mirrors, w.host = mirrors, remote.NewHostCluster(ctx, w.options.Host(), w.options.Remote, w)
	w.client = client{w.options.Client.CoreV1()}
	go w.findLeftovers(ctx)
	select { // A server without targets asks nothing more of the host.
	case <-ctx.Done():
		return
	case <-w.scopesChanged:
	}
	w.installationAsOf(ctx, time.Now())
	go drain(w.changed, w.schedule)
	for _, l := range w.lanes.all() {
		for range workersPerLane {
			go drain(l.queue, func(k key) { w.attempt(ctx, l, k) })
		}
	}
	w.keepWatches(ctx)
}

// Planned tells the Writer which Secrets are credentials, and which definitions are refused.
func (w *Writer) Planned(p *plan.Plan) {
	if before := w.plan.Swap(p); before != nil && !before.Credentials.Equal(p.Credentials) {
		w.reconsiderAll()
	}
}

// Claim takes what has become of a mirror that has or had a target. It returns the verdict, which is zero until there
// is one. previous is the mirror as it was listed, or nil.
func (w *Writer) Claim(name types.NamespacedName, previous *mirror.Object, outcome *mirror.Outcome) mirror.Verdict {
	var next *claim
	if outcome.Object != nil && outcome.Object.Spec.Target != nil {
		next = newClaim(outcome)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if previous != nil && previous.Spec.Target != nil {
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
		w.byMirror[name] = who
		w.targetOf(next.key).add(who)
	case who.claim.equals(next):
		return who.verdict
	case who.claim.generation != next.generation:
		who.verdict = mirror.Verdict{}
	}
	who.claim, w.targetOf(next.key).retryAt = next, time.Time{}
	w.changed.Add(next.key)
	return who.verdict
}

func (w *Writer) noteRelease(previous *v1alpha1.InputMirror, next *claim) {
	k, who := keyOf(previous), ownerOf(previous).party()
	if next != nil && next.key == k && next.party() == who {
		return
	}
	w.watchOf(k.scope).released[who] = previous.Spec.Target.DeletionPolicy == v1alpha1.DeletionRetain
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
		targets[k.name] = &target{limiter: rate.NewLimiter(writesPerTarget, burstPerTarget)}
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

// report has the mirrors show the verdicts that are new, unless their claims have been replaced.
func (w *Writer) report(verdicts map[*claim]mirror.Verdict) {
	var changed []types.NamespacedName
	w.mu.Lock()
	for c, verdict := range verdicts {
		name := types.NamespacedName{Namespace: c.key.namespace, Name: c.Mirror}
		if who := w.byMirror[name]; who != nil && who.claim.key == c.key && who.claim.generation == c.generation &&
			who.verdict != verdict {
			who.verdict, changed = verdict, append(changed, name)
		}
	}
	w.mu.Unlock()
	for _, name := range changed {
		w.mirrors.Refresh(name)
	}
}
