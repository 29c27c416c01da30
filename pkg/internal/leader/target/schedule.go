package target

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// withdrawalDelay is how long after a new plan data goes that nothing replaces. It lets new data arrive, and
	// the rest of an uninstall or of a move between two units show.
	withdrawalDelay = 1250 * time.Millisecond
	// maxLag is how long a target may wait for its turn and still be called written.
	maxLag = 2 * time.Second
	// A target without a claim is looked at again and again: soon after a new plan, and then less often.
	minRecheck, maxRecheck = 100 * time.Millisecond, 2 * time.Second
)

// scheduleChanges works until the Writer is stopped.
func (w *Writer) scheduleChanges(ctx context.Context) {
	for {
		k, isStopped := w.changed.Get()
		if isStopped {
			return
		}
		w.schedule(ctx, k)
		w.changed.Done(k)
	}
}

// schedule puts a target in a lane if something has to be done to it.
func (w *Writer) schedule(ctx context.Context, k key) {
	if w.checkLag(k) {
		return // It comes back here afterwards.
	}
	f, d := w.consider(k)
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(k)
	if t.isRunning {
		return
	}
	t.fetched = t.fetched.abridged(len(t.claimants) > 0)
	chosen := w.lanes.choose(t, f, d)
	enter := func() { w.lanes.add(chosen, k, func(from lane, k key) { w.attempt(ctx, from, k) }) }
	bytes := f.bytesFor(d)
	if d.action == poll && t.isDue() {
		bytes = max(bytes, t.dueBytes) // The write that was due will follow it.
	}
	switch isUrgent := chosen.rate == w.lanes.withdrawals; {
	case d.action == leave:
		t.lane, t.dueSince = lane{}, time.Time{}
		if !d.isWithdrawal {
			t.forgetFailures()
		}
		if len(t.claimants) == 0 && !t.needsPlan && !t.isNoticed {
			delete(w.scopes[k.scope].targets, k.name)
		}
	case t.lane == chosen, t.isDue() && !isUrgent:
	case isUrgent:
		t.lane, t.dueBytes = chosen, bytes
		enter()
	case time.Now().Before(t.retryAt):
		w.changed.AddAfter(k, time.Until(t.retryAt))
	default:
		t.lane, t.dueBytes = chosen, bytes
		time.AfterFunc(t.limiter.Reserve().Delay(), enter)
	}
	if t.isDue() && t.dueSince.IsZero() {
		t.dueSince = time.Now()
		time.AfterFunc(maxLag, func() { w.checkLag(k) })
	}
}

func (t *target) isDue() bool { return t.lane != lane{} }

// checkLag takes back the verdict Written if a write has been due for long. It reports whether one is under way.
func (w *Writer) checkLag(k key) (isRunning bool) {
	late := newDecision()
	w.mu.Lock()
	t := w.find(k)
	for _, who := range t.claimants {
		isWritten := who.verdict.Reason == v1alpha1.ReasonWritten || who.verdict.Reason == ""
		if isWritten && !t.dueSince.IsZero() && time.Since(t.dueSince) >= maxLag {
			late.say(who.claim, v1alpha1.ReasonPending, "is waiting for its turn, or for the host")
		}
	}
	isRunning = t.isRunning
	w.mu.Unlock()
	w.report(late.verdicts)
	return isRunning
}

// consider decides what can be done now, and reports the verdicts.
func (w *Writer) consider(k key) (*facts, *decision) {
	observed := w.host.Get(w.watched(k.scope).query(), types.NamespacedName{Namespace: k.namespace, Name: k.name})
	f := w.gather(k, summaryOf(&observed))
	d := newDecision()
	switch {
	case !observed.EverListed() || observed.Fault.Reason == v1alpha1.ReasonForbidden:
	case f.seen == nil || !f.seen.IsAbridged:
		d = f.decide()
	case f.seen.HasRecord || len(f.claims) > 0:
		d.action, d.isWithdrawal = poll, f.mayBeWithdrawn // All else waits until it has been read whole.
		return f, d
	}
	if !observed.Live() {
		w.sayUnwatched(f, d, observed.State)
	}
	w.keepWaits(f, d)
	w.report(d.verdicts)
	return f, d
}

func (w *Writer) sayUnwatched(f *facts, d *decision, state source.State) {
	for _, c := range f.claims {
		switch refusal := w.refusal(c); {
		case refusal != "":
			d.say(c, v1alpha1.ReasonInvalid, "%s", refusal)
		case state.Fault.Reason == v1alpha1.ReasonForbidden:
			d.say(c, v1alpha1.ReasonForbidden, "may not be read; %s", bindingCure)
		case state.Fault != source.NoAnswerYet || state.Overdue:
			d.say(c, v1alpha1.ReasonPending, "cannot be watched, since the host does not answer")
		}
	}
}

func (w *Writer) gather(k key, watched *summary) *facts {
	f := &facts{key: k, installation: *w.installation.Load(), plan: w.plan.Load(), refusal: w.refusal}
	f.lacks = w.mirrors.Lacks
	w.mu.Lock()
	t := w.targetOf(k)
	for _, who := range t.claimants {
		f.claims = append(f.claims, who.claim)
	}
	if f.seen = t.see(watched); f.seen != nil {
		f.record = f.seen.record()
		f.owner = t.ownerOf(f.seen, &f.record)
	}
	if t.failedOn != "" && f.seen == nil { // Deleting it is the cure for several refusals.
		t.forgetFailures()
	}
	f.memory, f.mayBeWithdrawn = t.memory, !t.withdrawnSince.IsZero() || t.disturbedAt.After(t.lastWrite)
	f.lossHasLasted = !t.lostSince.IsZero() && time.Since(t.lostSince) >= w.lossDelay()
	f.withdrawalIsDue = time.Since(w.withdrawalBegan(t, f)) >= withdrawalDelay
	isRetained := t.retainedBy == f.owner.party()
	var elsewhere, holder *claimant
	f.isInStep = f.seen == nil && len(t.claimants) == 1 && t.claimants[0].isInStep
	if who := w.byMirror[types.NamespacedName{Namespace: k.namespace, Name: f.owner.Mirror}]; who != nil &&
		who.claim.party() == f.owner.party() {
		if holder = who; who.claim.key != k {
			elsewhere, holder = new(*who), nil
		}
	}
	w.mu.Unlock()

	switch {
	case holder != nil:
		f.isInStep = w.checkInStep(holder, &f.record)
	case f.seen == nil || !f.isOursToDelete():
	case isRetained:
		f.absentee = &absentee{}
	default:
		f.absentee = w.absenteeOf(f, elsewhere)
	}
	return f
}

// checkInStep reports whether the mirror has had the target's very content, here or as this leader inherited it.
// Until then it may be from a copy that missed changes.
func (w *Writer) checkInStep(who *claimant, held *record) bool {
	w.mu.Lock()
	isInStep, versions := who.isInStep, []*claim{who.claim, who.inherited}
	w.mu.Unlock()
	if isInStep || versions[0].spec.Merge == "" {
		return isInStep
	}
	isInStep = slices.ContainsFunc(versions, func(c *claim) bool {
		return c != nil && c.withBytes(held.Binary).digest() == held.Content && held.Content != "" && !held.IsCut
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	who.isInStep, who.inherited = who.isInStep || isInStep, nil
	return isInStep
}

func (w *Writer) lossDelay() time.Duration { return max(w.options.GracePeriod, withdrawalDelay) }

// withdrawalBegan needs the lock.
func (w *Writer) withdrawalBegan(t *target, f *facts) time.Time {
	if !t.withdrawnSince.IsZero() {
		return t.withdrawnSince
	}
	plannedAt := f.plan.BuiltAt
	for _, c := range f.claims {
		if addedAt, found := w.addedBefore[c.entry]; found && c.party() == f.owner.party() && c.generation > 1 {
			plannedAt = addedAt
		}
	}
	return slices.MaxFunc([]time.Time{plannedAt, w.startedAt}, time.Time.Compare)
}

// keepWaits starts and ends the waits of a decision, and has the target considered again when one is over.
func (w *Writer) keepWaits(f *facts, d *decision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(f.key)
	switch {
	case !d.isLoss && d.isWithdrawal && d.holder == nil: // It may be taken back, and the loss is then no newer.
	case !d.isLoss:
		t.lostSince = time.Time{}
	case t.lostSince.IsZero():
		t.lostSince = time.Now()
	}
	if d.isLoss && !f.lossHasLasted {
		w.changed.AddAfter(f.key, w.lossDelay()-time.Since(t.lostSince))
	}
	if t.withdrawnSince = w.withdrawalBegan(t, f); !d.isWithdrawal {
		t.withdrawnSince = time.Time{}
	} else if !f.withdrawalIsDue {
		w.changed.AddAfter(f.key, withdrawalDelay-time.Since(t.withdrawnSince))
	}
	// Whose a leftover is cannot be told before the installation is known.
	t.needsPlan = d.needsPlan || f.seen != nil && f.installation.platform == ""
	if d.needsRecheck && !t.isDue() {
		w.changed.AddAfter(f.key, min(max(time.Since(t.disturbedAt)/4, minRecheck), maxRecheck))
	}
}

// refusal keeps a target from being anything that the server itself trusts.
func (w *Writer) refusal(c *claim) string {
	switch name := (types.NamespacedName{Namespace: c.key.namespace, Name: c.key.name}); {
	case slices.Contains(w.options.OwnNamespaces, name.Namespace):
		return "cannot be in the server's own namespace"
	case c.key.kind == v1alpha1.TargetSecret && w.plan.Load().WouldReadSecret(name, c.spec.Target.Labels):
		return "is named by a secretRef, or matched by a discovery rule; choose another name or other labels"
	default:
		return ""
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
