package target

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// hostWithLeftovers has a target of each kind in the namespace "team".
type hostWithLeftovers struct {
	denies, failsConfigMaps atomic.Bool
	lists                   atomic.Int32
}

func (h *hostWithLeftovers) RoundTrip(in *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	switch resource := path.Base(in.URL.Path); {
	case resource == "selfsubjectaccessreviews":
		_, _ = fmt.Fprintf(answer, `{"status":{"allowed":%t}}`, !h.denies.Load())
	case resource == "configmaps" && h.failsConfigMaps.Load():
		answer.WriteHeader(http.StatusInternalServerError)
	default:
		h.lists.Add(1)
		_, _ = answer.WriteString(`{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadataList",` +
			`"items":[{"metadata":{"namespace":"team","name":"a"}}]}`)
	}
	return answer.Result(), nil
}

// search starts findLeftovers. The result lets some time pass, and returns the kinds that have been found.
func (h *hostWithLeftovers) search(t *testing.T) (foundAfter func(time.Duration) []v1alpha1.TargetKind) {
	config := &rest.Config{Host: "http://host", Transport: h, QPS: -1}
	w := New(Options{Client: kubernetes.NewForConfigOrDie(config), Metadata: metadata.NewForConfigOrDie(config)})
	t.Cleanup(w.Stop)
	w.findLeftovers(t.Context())
	return func(wait time.Duration) (kinds []v1alpha1.TargetKind) {
		time.Sleep(wait)
		w.mu.Lock()
		defer w.mu.Unlock()
		for s := range w.scopes {
			kinds = append(kinds, s.kind)
		}
		return kinds
	}
}

func TestLeftoversOfOneKindAreFoundWhileTheOtherCannotBeListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &hostWithLeftovers{}
		host.failsConfigMaps.Store(true)
		foundAfter := host.search(t)
		assert.Equal(t, []v1alpha1.TargetKind{v1alpha1.TargetSecret}, foundAfter(time.Minute))
		host.failsConfigMaps.Store(false)
		assert.ElementsMatch(t, v1alpha1.TargetKinds, foundAfter(2*indexRetryInterval))
	})
}

func TestLeftoversAreFoundOnceTheHostAllowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &hostWithLeftovers{}
		host.denies.Store(true)
		foundAfter := host.search(t)
		assert.Empty(t, foundAfter(time.Minute))
		host.denies.Store(false)
		assert.ElementsMatch(t, v1alpha1.TargetKinds, foundAfter(time.Hour))
		assert.EqualValues(t, len(v1alpha1.TargetKinds), host.lists.Load(), "each kind is listed once")

		for _, denies := range []bool{true, false} {
			host.denies.Store(denies)
			time.Sleep(time.Hour)
		}
		assert.EqualValues(t, 2*len(v1alpha1.TargetKinds), host.lists.Load(), "and again when the role is back")
	})
}
