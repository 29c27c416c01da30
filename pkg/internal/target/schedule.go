package target

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
)

const (
	// deletionDelay lets the rest of an uninstall, or of a move between two units, show first.
	deletionDelay = time.Second
	// doubtInterval is how often it is asked again whether a mirror is known to be gone.
	doubtInterval = 2 * time.Second
)

// schedule puts a target in a lane if something has to be done to it.
func (w *Writer) schedule(k key) {
	w.mu.Lock()
	isBusy := w.targetOf(k).isBusy
	w.mu.Unlock()
	if isBusy {
		return // It comes back here afterwards.
	}
	f, d := w.consider(k)
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(k)
	switch {
	case d.action == leave:
		t.failures, t.lastFailed = 0, leave
		if len(t.claimants) == 0 && t.unwantedSince.IsZero() && !t.isNoticed {
			delete(w.scopes[k.scope].targets, k.name)
		}
	case time.Now().Before(t.retryAt):
		w.changed.AddAfter(k, time.Until(t.retryAt))
	default:
		t.isBusy = true
		isUpdate := f.seen != nil && (d.action == write || d.action == amend)
		w.lanes.choose(t, isUpdate).queue.AddAfter(k, t.limiter.Reserve().Delay())
	}
}

// consider decides what can be done now, and reports the verdicts.
func (w *Writer) consider(k key) (*facts, *decision) {
	observed := w.host.Observe(k.query(), "", types.NamespacedName{Namespace: k.namespace, Name: k.name})
	watched := summaryOf(&observed)
	f := &facts{key: k, installation: *w.installation.Load(), refusal: w.refusal}
	w.mu.Lock()
	t := w.targetOf(k)
	for _, who := range t.claimants {
		f.claims = append(f.claims, who.claim)
	}
	f.seen = t.see(watched)
	f.owner, f.lastFailed = t.ownerOf(f.seen), t.lastFailed == write
	f.lastContent = t.content
	w.mu.Unlock()

	d := &decision{verdicts: map[*claim]mirror.Verdict{}}
	switch isRefused := observed.Fault.Reason == v1alpha1.ReasonForbidden; {
	case observed.EverListed() && !isRefused:
		d = f.decide()
	default:
		for _, c := range f.claims {
			if refusal := w.refusal(c); refusal != "" {
				d.say(c, v1alpha1.ReasonInvalid, "%s", refusal)
			} else if isRefused {
				d.say(c, v1alpha1.ReasonForbidden, "may not be read; %s", bindingCure)
			}
		}
	}
	w.deferDeletion(f, d)
	w.report(d.verdicts)
	return f, d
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

// deferDeletion takes a deletion out of a decision until it is certain, and has been for a while.
func (w *Writer) deferDeletion(f *facts, d *decision) {
	isDeletion := d.action == remove || d.action == abandon
	isCertain := d.action == remove
	if d.action == abandon {
		isCertain, isDeletion = w.isAbandoned(f)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(f.key)
	if !isDeletion {
		t.unwantedSince = time.Time{}
		if d.action == abandon {
			d.action = leave
		}
		return
	}
	if t.unwantedSince.IsZero() {
		t.unwantedSince = time.Now()
	}
	switch left := deletionDelay - time.Since(t.unwantedSince); {
	case !isCertain:
		d.action, t.unwantedSince = leave, time.Now()
		w.changed.AddAfter(f.key, doubtInterval)
	case left > 0:
		d.action = leave
		w.changed.AddAfter(f.key, left)
	case d.succession != nil:
		*d = *d.succession
	}
}

// isAbandoned reports whether a target's mirror is known to be gone or to want it no more, and whether it ever may be.
func (w *Writer) isAbandoned(f *facts) (is, mayBe bool) {
	name := types.NamespacedName{Namespace: f.key.namespace, Name: f.owner.Mirror}
	w.mu.Lock()
	retains, isReleased := w.watchOf(f.key.scope).released[f.owner.party()]
	who := w.byMirror[name]
	isMoved := who != nil && who.claim.party() == f.owner.party()
	isReplaced := isMoved && (who.verdict.Reason == v1alpha1.ReasonWritten || who.claim.knowledge == absent)
	w.mu.Unlock()
	outcome := w.plan.Load().OutcomeOf(name.Namespace, f.owner.DeclaredBy)
	switch {
	case retains:
		return false, false
	case isMoved:
		return isReplaced, true
	case outcome != nil && outcome.Reason == configv1alpha1.ReasonQuotaExceeded: // It is still wanted.
		return false, true
	default:
		return isReleased || w.mirrors.LacksTarget(name, f.owner.DeclaredBy, f.key.kind), true
	}
}
