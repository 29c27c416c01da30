package feed

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// replayTime is the length of a watch that is only to deliver past events.
const replayTime = 2 * time.Second

// newReader refuses a new agent whose cluster cannot be a later state of the one that was read.
func (f *feed) newReader(ctx context.Context, s *listwatch.Session) (*listwatch.Reader, error) {
	takeover, _ := cluster.TakeoverOf(ctx)
	needsCheck := takeover != nil && takeover != f.takeover && f.resourceVersion != ""
	r, err := s.NewReader(ctx, f.query)
	if err == nil {
		r.Party = f.handler.Party
	}
	if err == nil && needsCheck {
		err = f.client.inTurn(ctx, r.Party(), func() error { return f.checkIsLater(ctx, r) })
	}
	lacksObjects := needsCheck && cluster.Classify(err).Reason == v1alpha1.ReasonKindNotServed && len(f.held()) > 0
	switch verb, isRefused := errors.AsType[listwatch.ForbiddenVerb](err); {
	case err == nil:
		f.takeover = takeover
	case lacksObjects, errors.Is(err, errDiverged):
		return nil, takeover.Refuse()
	case isRefused:
		return nil, r.ExplainRefusal(ctx, verb)
	}
	return r, err
}

// held returns the versions as of resourceVersion. No verification runs between attempts, so it needs no lock.
func (f *feed) held() map[nameHash]version {
	if f.beforeList != nil {
		return f.beforeList
	}
	return f.versions.byName
}

// checkIsLater demands that each object is as it is held, or has been changed or deleted since.
func (f *feed) checkIsLater(ctx context.Context, r *listwatch.Reader) error {
	held := f.held()
	missing := sets.KeySet(held)
	listed, err := r.MetadataOnly().List(ctx, func(object *payload.Object) error {
		if !r.Selects(object) {
			return nil
		}
		key := hashOf(object.NamespacedName)
		missing.Delete(key)
		if held[key] != versionOf(object) && !isOlder(f.resourceVersion, object.ResourceVersion) {
			return errDiverged
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case isOlder(listed, f.resourceVersion):
		return errDiverged
	case missing.Len() == 0:
		return nil
	}
	end, err := r.Watch(ctx, listwatch.WatchRequest{
		From: f.resourceVersion, Duration: replayTime, AfterList: true, Opened: func() {},
		OnEvent: func(_ watch.EventType, object *payload.Object) error {
			missing.Delete(hashOf(object.NamespacedName))
			return nil
		},
	})
	switch {
	case missing.Len() == 0:
		return nil
	case err == nil && end == listwatch.EndedEarly:
		return cluster.NoAnswer
	case err == nil, errors.Is(err, listwatch.ErrWatchFailed): // Without those events, nothing shows a deletion.
		return errDiverged
	default:
		return err
	}
}
