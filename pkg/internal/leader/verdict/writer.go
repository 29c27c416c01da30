// Package verdict writes the status of MirrorDefinitions to the host.
//
// Namespaces take turns, so that one with thousands of changes delays no other.
package verdict

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	typedconfig "example.io/inputmirror/pkg/client/clientset/versioned/typed/config/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/leader/status"
)

const (
	// gatherInterval lets a definition's first answers come in before its verdict is written.
	gatherInterval = 100 * time.Millisecond
	// writesPerSecond is for all namespaces. Each has writesPerTurn, and then waits for turnPause at least.
	writesPerSecond, writesPerTurn, turnPause = 100, 10, 250 * time.Millisecond
	// workers is enough that a few namespaces whose writes hang hold up no other.
	workers       = 4
	maxRetryPause = 30 * time.Second
)

// Source knows the conditions that are wanted. See package status.
type Source interface {
	OutdatedTenants() []string
	ConditionsIn(namespace string) []status.DefinitionConditions
}

type writer struct {
	source    Source
	client    typedconfig.MirrorDefinitionsGetter
	processor *share.Processor
	limiter   *rate.Limiter
	logging   rate.Sometimes
}

// Write keeps the status of every definition current until ctx ends.
func Write(ctx context.Context, source Source, client typedconfig.MirrorDefinitionsGetter, processor *share.Processor) {
	w := &writer{
		source, client, processor, rate.NewLimiter(writesPerSecond, writesPerTurn), rate.Sometimes{Interval: time.Minute},
	}
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](turnPause, maxRetryPause))
	defer queue.ShutDown()
	for range workers {
		go w.work(ctx, queue)
	}
	wait.UntilWithContext(ctx, func(context.Context) {
		for _, namespace := range source.OutdatedTenants() {
			queue.Add(namespace)
		}
	}, gatherInterval)
}

func (w *writer) work(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string]) {
	for {
		namespace, shutDown := queue.Get()
		if shutDown {
			return
		}
		more, err := w.takeTurn(ctx, namespace)
		if err != nil && ctx.Err() == nil {
			w.logging.Do(func() { klog.ErrorS(err, "Cannot write a MirrorDefinition's status", "namespace", namespace) })
		} else {
			queue.Forget(namespace)
		}
		if more || err != nil {
			queue.AddRateLimited(namespace)
		}
		queue.Done(namespace)
	}
}

func (w *writer) takeTurn(ctx context.Context, namespace string) (more bool, failure error) {
	due := w.findDue(ctx, namespace)
	for _, change := range due[:min(len(due), writesPerTurn)] {
		if err := w.write(ctx, namespace, change.wanted, change.next); err != nil {
			failure = err
		}
	}
	return len(due) > writesPerTurn, failure
}

type statusChange struct {
	wanted status.DefinitionConditions
	next   *configv1alpha1.MirrorDefinitionStatus
}

// findDue stops at one more than a turn's. The newest go first, since someone is waiting for those.
func (w *writer) findDue(ctx context.Context, namespace string) (due []statusChange) {
	job := w.processor.Start(ctx, share.Party(namespace).Lane("status"))
	defer job.End()
	for _, wanted := range slices.Backward(w.source.ConditionsIn(namespace)) {
		if next, changed := statusFor(wanted); changed {
			due = append(due, statusChange{wanted, next})
		}
		if len(due) > writesPerTurn || !job.Yield(0) {
			break
		}
	}
	return due
}

func statusFor(wanted status.DefinitionConditions) (next *configv1alpha1.MirrorDefinitionStatus, changed bool) {
	next = wanted.Status.Load().DeepCopy()
	if wanted.IsProvisional && next.ObservedGeneration == wanted.Generation {
		return nil, false
	}
	changed, next.ObservedGeneration = next.ObservedGeneration != wanted.Generation, wanted.Generation
	for _, condition := range wanted.Conditions {
		condition.ObservedGeneration = wanted.Generation
		changed = meta.SetStatusCondition(&next.Conditions, condition) || changed
	}
	for _, kind := range []string{v1alpha1.ConditionSynced, v1alpha1.ConditionReconciling} {
		if meta.FindStatusCondition(wanted.Conditions, kind) == nil {
			changed = meta.RemoveStatusCondition(&next.Conditions, kind) || changed
		}
	}
	return next, changed
}

// write has the host refuse a verdict on another generation, or on another object of the same name.
func (w *writer) write(
	ctx context.Context, namespace string, wanted status.DefinitionConditions, next *configv1alpha1.MirrorDefinitionStatus,
) error {
	if err := w.limiter.Wait(ctx); err != nil {
		return err
	}
	text, _ := json.Marshal(next) // Its type cannot fail.
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},`+
		`{"op":"test","path":"/metadata/generation","value":%d},{"op":"add","path":"/status","value":%s}]`,
		wanted.UID, wanted.Generation, text)
	_, err := w.client.MirrorDefinitions(namespace).
		Patch(ctx, wanted.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		return err
	}
	wanted.Status.Store(next) // If it was refused, a new Declaration is on its way.
	return nil
}
