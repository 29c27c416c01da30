package controller

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

// newWideWorld has mirrors of 100 sources in each namespace that the function is last given.
func newWideWorld(t *testing.T) (_ *world, selectOnly func(namespaces ...string)) {
	wide := entry("m-$(name)", "", "east")
	wide.Namespace, wide.NamespaceSelector = "", &metav1.LabelSelector{}
	w, declared := newWorld(t), unit("u", wide)
	for i := range 100 {
		w.values["east"][fmt.Sprint(i)] = "1"
	}
	return w, func(namespaces ...string) {
		w.namespaces = map[string]map[string]string{}
		for _, name := range namespaces {
			w.namespaces[name] = map[string]string{}
		}
		w.configure(declared)
		synctest.Wait()
	}
}

func TestAChangeOfNamespacesComputesOnlyTheirMirrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, selectOnly := newWideWorld(t)
		selectOnly("a", "b", "c", "d")
		w.setState("east", down(true))
		synctest.Wait()
		var computed atomic.Int64
		w.locked(func() { w.onObserve = func() { computed.Add(1) } })

		selectOnly("b", "c", "d", "e")
		assert.InDelta(t, 100, computed.Load(), 10)
		assert.Nil(t, w.mirrors.Get("a/m-0"))
		assert.Equal(t, 300, w.status.Stats().MirrorsByReason[v1alpha1.ReasonClusterUnreachable])

		w.setState("east", source.State{APIVersion: "v1"})
		synctest.Wait()
		assert.Nil(t, w.mirrors.Get("a/m-0"))
		assert.NotNil(t, w.mirrors.Get("e/m-0"))
		assert.Equal(t, 400, w.status.Stats().MirrorsByReason[v1alpha1.ReasonSynced])
		assert.Zero(t, w.status.Stats().MirrorsByReason[v1alpha1.ReasonClusterUnreachable])
	})
}

func TestAHandoverNeverServesANamespaceThatWasUnselectedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, selectOnly := newWideWorld(t)
		selectOnly("a", "z")
		require.NotNil(t, w.mirrors.Get("z/m-99"))
		w.stop()
		selectOnly("a")
		w.startAs, w.states["east"] = LargeHandover, down(false)
		// Once it has opened, the Controller is held up at the next mirror that it computes.
		goOn := make(chan struct{})
		w.onObserve = func() {
			if w.mirrors.Get("a/m-70").Label(v1alpha1.LabelSynced) == "false" {
				<-goOn
			}
		}
		w.start()
		assert.Nil(t, w.mirrors.Get("z/m-99"))
		close(goOn)
		assert.Len(t, w.shown(), 100)
	})
}
