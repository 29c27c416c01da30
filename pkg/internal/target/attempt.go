package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/mirror"
)

var (
	errInTheWay = errors.New("another object has its name")
	// errAltered would otherwise be a loop of writes.
	errAltered = apierrors.NewBadRequest("admission alters its data, or the server's labels or annotations")
)

// attempt takes a key from a lane, and does what has to be done by then.
func (w *Writer) attempt(ctx context.Context, from *lane, k key) {
	if from.limiter.Wait(ctx) != nil {
		return
	}
	if from == w.lanes.bulk { // A new target must not record a CRD that has just been replaced.
		w.installationAsOf(ctx, time.Now().Add(-time.Second))
	}
	f, d := w.consider(k)
	err := w.perform(ctx, f, d)
	if isOutdated(err, f.seen) || errors.Is(err, errInTheWay) {
		if err = w.fetch(ctx, k, f.seen); err == nil {
			f, d = w.consider(k)
			err = w.perform(ctx, f, d)
		}
	}
	if err != nil && !errors.Is(err, errInTheWay) && !isOutdated(err, f.seen) && ctx.Err() == nil {
		verdict := verdictOf(k, err)
		if len(d.hidden) > 0 {
			verdict.Message += fmt.Sprintf("; it still has keys that are now hidden, such as %s", d.hidden[0])
		}
		klog.V(1).InfoS("A target could not be changed", "namespace", k.namespace, "cause", verdict.Message)
		if d.holder != nil {
			w.report(map[*claim]mirror.Verdict{d.holder: verdict})
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.targetOf(k)
	t.isBusy, t.lastWrite = false, time.Now()
	if err == nil {
		t.failures, t.lastFailed = 0, leave
	} else {
		t.failures, t.lastFailed = t.failures+1, d.action
		t.retryAt = time.Now().Add(backoff(t.failures))
	}
	w.changed.Add(k)
}

func (w *Writer) perform(ctx context.Context, f *facts, d *decision) error {
	switch d.action {
	case leave:
		return nil
	case poll:
		return errInTheWay
	case amend:
		return w.amend(ctx, f, d)
	case remove, abandon:
		return w.delete(ctx, f, d)
	default:
		wanted, err := d.holder.content()
		if err != nil {
			return err
		}
		return w.put(ctx, f.key, &object{d.next, wanted})
	}
}

func (w *Writer) amend(ctx context.Context, f *facts, d *decision) error {
	found, err := w.client.get(ctx, f.key)
	if err != nil {
		return err
	}
	return w.put(ctx, f.key, d.amended(found))
}

// put checks the Lease after the version has been read. So a leader that has lost it either stops here,
// or sends a version from before any write of its successor.
func (w *Writer) put(ctx context.Context, k key, wanted *object) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stored, err := w.client.put(ctx, k, wanted)
	w.options.OnRequest(err)
	if err != nil {
		return err
	}
	seen := stored.summary()
	w.remember(k, seen)
	if seen.Digest != wanted.digest() || !contains(seen.Labels, wanted.Labels) ||
		!contains(seen.Annotations, wanted.Annotations) {
		return errAltered
	}
	return nil
}

func contains(all, some map[string]string) bool {
	for name, value := range some {
		if found, exists := all[name]; !exists || found != value {
			return false
		}
	}
	return true
}

func (w *Writer) delete(ctx context.Context, f *facts, d *decision) error {
	now := w.installationAsOf(ctx, time.Now().Add(-deletionDelay/4))
	if err := cmp.Or(now.obstacle, ctx.Err()); err != nil {
		return errors.New(err.Error()) // It says nothing of the target, so it must not look as if it did.
	}
	if d.action == abandon && now.of(f.owner) != f.seen.record().Installation {
		return nil
	}
	err := w.client.delete(ctx, f.key, f.seen)
	w.options.OnRequest(err)
	if err != nil {
		return err
	}
	klog.InfoS("A target was deleted", "kind", f.key.kind, "namespace", f.key.namespace, "name", f.key.name)
	w.remember(f.key, &summary{header: f.seen.header, isGone: true})
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.watchOf(f.key.scope).released, f.owner.party())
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
