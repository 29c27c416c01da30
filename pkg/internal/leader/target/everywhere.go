package target

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

// maxOwnWatches is how many namespaces get a watch each for one kind of target. More share one, if the server's role
// allows that.
const maxOwnWatches = 32

// sharedWatch is that of one kind in all namespaces.
type sharedWatch struct {
	isUsed atomic.Bool
	// askedAt is when the host last said that it may not be. It belongs to the goroutine in Run.
	askedAt time.Time
}

func resourceOf(kind v1alpha1.TargetKind) schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource(strings.ToLower(string(kind)) + "s")
}

// watched returns the scope whose watch covers s.
func (w *Writer) watched(s scope) scope {
	if w.everywhere[s.kind].isUsed.Load() {
		s.namespace = source.AllNamespaces
	}
	return s
}

// chooseWatches returns the scopes to watch, which cover the given ones.
func (w *Writer) chooseWatches(ctx context.Context, scopes []scope) []scope {
	for kind, shared := range w.everywhere {
		all := scope{source.AllNamespaces, kind}
		others := slices.DeleteFunc(slices.Clone(scopes), func(s scope) bool { return s.kind == kind })
		switch count := len(scopes) - len(others); {
		case shared.isUsed.Load():
			if count == 0 || w.host.State(all.query()).Fault.Reason == v1alpha1.ReasonForbidden {
				shared.isUsed.Store(false)
				shared.askedAt = time.Now()
			}
		case count > maxOwnWatches && time.Since(shared.askedAt) > indexRetryInterval:
			asking, cancel := context.WithTimeout(ctx, indexRetryInterval)
			isAllowed, _ := w.mayDeleteEverywhere(asking, resourceOf(kind)) // Without an answer, it is asked again.
			cancel()
			shared.isUsed.Store(isAllowed)
			shared.askedAt = time.Now()
		}
		if shared.isUsed.Load() {
			scopes = slices.Concat(others, []scope{all})
		}
	}
	return scopes
}
