package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
)

var (
	errInTheWay      = errors.New("another object has its name")
	errKeepsChanging = errors.New("something else changes it at the same time")
	errHasGrown      = errors.New("it has grown while it waited")
	// errAltered would otherwise be a loop of writes.
	errAltered = errors.New("admission alters its data, or the server's labels or annotations")
)

// attempt takes a key from a lane, and waits for its turn unless it has left that lane meanwhile.
func (w *Writer) attempt(ctx context.Context, from lane, k key) {
	paid, isDue := w.stillDue(from, k, false)
	if !isDue {
		w.changed.Add(k) // That forgets it again if nothing wants it.
		return
	}
	// It fails only when the term ends.
	_ = w.lanes.inTurn(ctx, from, paid, func() {
		if _, isDue := w.stillDue(from, k, true); isDue {
			w.act(ctx, from, k, paid)
		}
	})
}

// stillDue also returns the bytes to wait for. With begins, a target that is due is running from now on.
func (w *Writer) stillDue(from lane, k key, begins bool) (bytes int, isDue bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(k)
	isDue = t.lane == from && !t.isRunning
	t.isRunning = t.isRunning || isDue && begins
	return t.dueBytes, isDue
}

// act does what has to be done by now.
func (w *Writer) act(ctx context.Context, from lane, k key, paid int) {
	if from.rate == w.lanes.bulk { // A new target must not record a CRD that has just been replaced.
		w.installationAsOf(ctx, time.Now().Add(-time.Second))
	}
	f, d, err := w.considerAndPerform(ctx, k, paid)
	if isOutdated(err, f.seen) || errors.Is(err, errInTheWay) {
		if err = w.fetch(ctx, k, f.seen); err == nil {
			f, d, err = w.considerAndPerform(ctx, k, paid)
		}
	}
	if errors.Is(err, errHasGrown) {
		w.giveUpTurn(k)
		return
	}
	w.lanes.charge(f.bytesFor(d) - paid)
	refused := leave
	if isOutdated(err, f.seen) {
		err = errKeepsChanging
	}
	if err != nil && !errors.Is(err, errInTheWay) && ctx.Err() == nil {
		if verdict := w.reportFailure(f, d, err); verdict.Reason != v1alpha1.ReasonPending ||
			d.action == remove && apierrors.ReasonForError(err) != "" {
			refused = d.action
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(k)
	t.lane, t.isRunning, t.lastWrite, t.dueSince, t.refused = lane{}, false, time.Now(), time.Time{}, refused
	// A write that is refused is no try at taking the withdrawn data out.
	t.failedToWithdraw = err != nil && d.isWithdrawal && refused != write && refused != replace
	if err == nil && d.action == remove { // Only what someone else has deleted is restored.
		t.last = lastContent{}
	}
	if err == nil && f.lossHasLasted { // The next loss has a wait of its own.
		t.lostSince = time.Time{}
	}
	if t.failures++; err == nil {
		t.forgetFailures()
	} else {
		t.failedOn, t.retryAt = cmp.Or(f.seen, &summary{}).UID, time.Now().Add(backoff(t.failures))
	}
	w.changed.Add(k)
}

// considerAndPerform does not write far more than it has waited for, since other parties would wait for the rest.
func (w *Writer) considerAndPerform(ctx context.Context, k key, paid int) (*facts, *decision, error) {
	f, d := w.consider(k)
	if f.bytesFor(d) > paid+paid/4+smallBytes {
		return f, d, errHasGrown
	}
	return f, d, w.perform(ctx, f, d)
}

func (w *Writer) giveUpTurn(k key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(k)
	t.lane, t.isRunning = lane{}, false
	w.changed.Add(k)
}

// forgetFailures needs the lock.
func (t *target) forgetFailures() {
	t.failures, t.failedOn, t.failedToWithdraw, t.refused, t.retryAt = 0, "", false, leave, time.Time{}
}

func (w *Writer) reportFailure(f *facts, d *decision, err error) mirror.Verdict {
	verdict := verdictOf(f.key, err)
	if f.isTerminating() {
		verdict.Message += fmt.Sprintf("; it is being deleted, and waits for the finalizers %.253q", f.seen.Finalizers)
	}
	if len(d.hidden) > 0 {
		verdict.Message += fmt.Sprintf("; it still has keys that are now hidden, such as %s", d.hidden[0])
	}
	klog.V(1).InfoS("A target could not be changed", "namespace", f.key.namespace, "cause", verdict.Message)
	if d.isWithdrawal && d.holder == nil { // No mirror is left to show it.
		w.logging.Do(func() {
			klog.ErrorS(err, "A target could not be withdrawn", "namespace", f.key.namespace, "target", f.key)
		})
	}
	if d.holder != nil {
		w.report(map[*claim]mirror.Verdict{d.holder: verdict})
	}
	return verdict
}

func (w *Writer) perform(ctx context.Context, f *facts, d *decision) error {
	switch d.action {
	case leave:
		return nil
	case poll:
		return errInTheWay
	case amend:
		return w.amend(ctx, f, d)
	case remove:
		return w.delete(ctx, f)
	}
	wanted, err := d.holder.withBytes(d.next.record().Binary).content()
	switch {
	case err != nil:
		return err
	case d.action == replace:
		err = w.replace(ctx, f, &object{d.next, wanted})
	default:
		err = w.put(ctx, f.key, &object{d.next, wanted})
	}
	if err == nil {
		w.noteWritten(d.holder)
	}
	return err
}

func (w *Writer) noteWritten(c *claim) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.targetOf(c.key).replaced = nil
	if who := w.byMirror[types.NamespacedName{Namespace: c.key.namespace, Name: c.Mirror}]; who != nil {
		who.isInStep = true
	}
}

// amend deletes a target that the host will not have without its hidden keys, or empties it if a finalizer keeps it.
func (w *Writer) amend(ctx context.Context, f *facts, d *decision) error {
	found, err := w.client.get(ctx, f.key)
	if err != nil {
		return err
	}
	err = w.put(ctx, f.key, d.amended(found))
	if len(d.hidden) == 0 || f.record.Version == 0 || !apierrors.IsInvalid(err) && !isDeniedByAdmission(err) {
		return err
	}
	if !f.isTerminating() {
		return w.delete(ctx, f)
	}
	if empty := (&object{f.seen.header, emptyContent(found.Type)}); f.seen.Digest != empty.digest() {
		_ = w.put(ctx, f.key, empty) // The first refusal is the one to report.
	}
	return err
}

// replace deletes nothing until the host has accepted the new object. It checks that before it finds the name taken.
func (w *Writer) replace(ctx context.Context, f *facts, next *object) error {
	next.header = next.withoutIdentity()
	if _, err := w.client.put(ctx, f.key, next, true); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := w.delete(ctx, f); err != nil {
		return err
	}
	w.mu.Lock()
	w.targetOf(f.key).replaced = &f.seen.header
	w.mu.Unlock()
	return w.put(ctx, f.key, next)
}

// put checks the Lease after the version has been read. So a leader that has lost it either stops here,
// or sends a version from before any write of its successor.
func (w *Writer) put(ctx context.Context, k key, wanted *object) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stored, err := w.client.put(ctx, k, wanted, false)
	w.options.OnRequest(err)
	if err != nil {
		return err
	}
	seen := stored.summary()
	w.remember(k, seen)
	if seen.Digest != wanted.digest() || !seen.keepsOwnMarksOf(&wanted.header) {
		return errAltered
	}
	return nil
}

func (w *Writer) delete(ctx context.Context, f *facts) error {
	now := w.installationAsOf(ctx, time.Now().Add(-withdrawalDelay/5))
	if err := cmp.Or(now.obstacle, ctx.Err()); err != nil {
		return errors.New(err.Error()) // It says nothing of the target, so it must not look as if it did.
	}
	if f.absentee != nil && now.of(f.owner) != f.record.Installation {
		return nil
	}
	err := w.client.delete(ctx, f.key, f.seen)
	w.options.OnRequest(err)
	if err != nil {
		return err
	}
	klog.InfoS("A target was deleted", "kind", f.key.kind, "namespace", f.key.namespace, "name", f.key.name)
	w.remember(f.key, &summary{header: f.seen.header, isGone: true})
	return nil
}

// fetch reads the object, when the watch is behind or does not cover it.
func (w *Writer) fetch(ctx context.Context, k key, seen *summary) error {
	switch found, err := w.client.get(ctx, k); {
	case err == nil:
		w.remember(k, found.summary())
	case apierrors.IsNotFound(err):
		w.remember(k, &summary{header: cmp.Or(seen, &summary{}).header, isGone: true})
	default:
		return err
	}
	return nil
}

func (w *Writer) remember(k key, seen *summary) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.targetOf(k).fetched = seen
}
