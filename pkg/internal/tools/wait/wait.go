// Package wait is the client of the release gate: it asks for a tally until that passes or fails.
package wait

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	typed "example.io/inputmirror/pkg/client/clientset/versioned/typed/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/notify"
	"example.io/inputmirror/pkg/internal/model/gate"
)

const (
	// minInterval gathers the changes of a busy rollout. maxInterval is for what changes no mirror, such as a new
	// cluster or a rejected unit, and for a retry.
	minInterval, maxInterval = 40 * time.Millisecond, time.Second
	// requestTimeout gives up on a server that has gone in silence.
	requestTimeout = 10 * time.Second
)

// Options say what to wait for.
type Options struct {
	// Namespace is empty for all.
	Namespace                    string
	Names                        []string
	LabelSelector, FieldSelector string
	Minimum                      gate.Minimum
	// Timeout is 0 to look only once.
	Timeout time.Duration
}

// Run returns nil once the gate has passed.
func Run(ctx context.Context, config *rest.Config, options Options, progress *Progress) error {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{} // The Tally says all that the Warnings do.
	mirrors, err := typed.NewForConfig(config)
	if err != nil {
		return err
	}
	changes, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	w := &waiter{
		Options: options, client: mirrors.RESTClient(), changed: notify.NewSignal(),
		changes: changes.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ResourceInputMirrors)).
			Namespace(options.Namespace),
	}
	defer progress.end()
	return w.wait(ctx, progress)
}

type waiter struct {
	Options
	client  rest.Interface
	changes metadata.ResourceInterface
	changed notify.Signal
	// watchEnded gets the error that a watch has ended with, or nil. It is nil while there is no watch.
	watchEnded chan error
}

func (w *waiter) wait(ctx context.Context, progress *Progress) error {
	var last error
	limit := w.Timeout
	if limit == 0 {
		limit = requestTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		began := time.Now()
		tally, err := w.ask(ctx)
		switch {
		case err == nil:
			if err := w.checkFit(tally); err != nil {
				return err
			}
			progress.show(tally, &w.Options)
			last = errors.New(summary(tally, &w.Options))
			switch tally.Verdict(w.Minimum) {
			case gate.Passed:
				return nil
			case gate.Failed:
				return fmt.Errorf("too many have failed: %w", last)
			case gate.Waiting:
				w.watchFrom(ctx, tally.ResourceVersion)
			}
		case isFinal(err):
			return explain(err)
		case ctx.Err() == nil || last == nil:
			last = fmt.Errorf("the server does not answer: %w", err)
			progress.showError(last)
		}
		if w.Timeout == 0 {
			return fmt.Errorf("not done: %w", last)
		}
		if err := w.pause(ctx, began); ctx.Err() != nil {
			return fmt.Errorf("timed out after %v: %w", w.Timeout, last)
		} else if err != nil {
			return explain(err)
		}
	}
}

// listOptions has a field selector for one name, so that a right to that name alone is enough.
func (w *waiter) listOptions() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: w.LabelSelector}
	if len(w.Names) == 1 {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", w.Names[0]).String()
	}
	return options
}

var errOldServer = errors.New("the server cannot count for a gate; upgrade it to 0.3.0 or later")

func (w *waiter) ask(ctx context.Context) (*gate.Tally, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := w.listOptions()
	request := w.client.Get().Namespace(w.Namespace).Resource(v1alpha1.ResourceInputMirrors).MaxRetries(0).
		Param("labelSelector", options.LabelSelector).Param("fieldSelector", options.FieldSelector).
		Param("limit", "1").Param(gate.Parameter, w.FieldSelector)
	for _, name := range w.Names {
		request.Param(gate.NameParameter, name)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw() // Its error has been looked at.
	tally := &gate.Tally{}
	if err := json.Unmarshal(body, tally); err != nil {
		return nil, err
	}
	if tally.Kind != gate.TallyKind {
		return nil, errOldServer
	}
	return tally, nil
}

func (w *waiter) checkFit(tally *gate.Tally) error {
	const instead = "wait for an entry with a mirror for each cluster, such as name: web.$(cluster)"
	switch {
	case tally.DataOnly != "":
		return fmt.Errorf("the mirror %s is dataOnly, so it does not say whether it is synced", tally.DataOnly)
	case tally.Merged != "" && w.FieldSelector != "":
		return fmt.Errorf("the mirror %s is merged, so one matching item would pass --field-selector for all; %s",
			tally.Merged, instead)
	case tally.Merged != "" && w.Minimum != gate.Minimum{}:
		return fmt.Errorf("the mirror %s is merged, so --min cannot count its clusters; %s", tally.Merged, instead)
	default:
		return nil
	}
}

// watchFrom starts a watch unless one is running. Its events only say when to ask again. So it does not matter how a
// watch ends: the next begins at the next Tally.
func (w *waiter) watchFrom(ctx context.Context, version string) {
	if w.watchEnded != nil {
		return
	}
	ended, options := make(chan error, 1), w.listOptions()
	w.watchEnded, options.ResourceVersion = ended, version
	go func() {
		events, err := w.changes.Watch(ctx, options)
		if err == nil {
			w.follow(events)
		}
		ended <- err
	}()
}

func (w *waiter) follow(events watch.Interface) {
	defer events.Stop()
	for event := range events.ResultChan() {
		changed, isMirror := event.Object.(*metav1.PartialObjectMetadata)
		if isMirror && (len(w.Names) == 0 || slices.Contains(w.Names, changed.Name)) {
			w.changed.Send()
		}
	}
}

// pause returns when it is time to ask again. It leaves the server more time than the last request took.
func (w *waiter) pause(ctx context.Context, askedAt time.Time) error {
	rested := time.After(min(max(minInterval, 2*time.Since(askedAt)), maxInterval) - time.Since(askedAt))
	for idle, isDue := time.After(maxInterval), false; !isDue; {
		select {
		case err := <-w.watchEnded:
			if w.watchEnded = nil; isFinal(err) {
				return err
			}
			continue
		case <-w.changed:
		case <-idle:
		case <-ctx.Done():
		}
		isDue = true
	}
	<-rested
	return nil
}

// isFinal is false for what a failover, a restart or a busy host may cause.
func isFinal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return errors.Is(err, errOldServer)
	}
	code := status.Status().Code
	return code >= http.StatusBadRequest && code < http.StatusInternalServerError &&
		!slices.Contains([]int32{http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests}, code)
}

func explain(err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("waiting needs the rights to list and watch inputmirrors: %w", err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("this cluster does not serve InputMirrors; choose the host's context: %w", err)
	default:
		return err
	}
}
