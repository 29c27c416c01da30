package e2e

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/cache"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// underLoad runs disturb while the source "busy" is edited and stock clients get, list and watch
// through the aggregator.
// No request may fail, and no client may see any of the steady mirrors change or go.
func (s *replicas) underLoad(source *remote, steady map[string]*v1alpha1.InputMirror, disturb func()) {
	t, client := s.t, s.mirrors()
	informer := s.watchForChanges(steady)
	var rounds, edits atomic.Int64
	var clients sync.WaitGroup
	running, stop := context.WithCancel(t.Context())
	defer clients.Wait()
	defer stop()
	repeat := func(pause time.Duration, request func(ctx context.Context) error) {
		clients.Go(func() {
			wait.Until(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				assert.NoError(t, request(ctx))
				rounds.Add(1)
			}, pause, running.Done())
		})
	}
	repeat(200*time.Millisecond, func(ctx context.Context) error {
		edit := corev1apply.ConfigMap("busy", s.namespace).
			WithData(map[string]string{"value": strconv.FormatInt(edits.Add(1), 10)})
		_, err := source.Client.CoreV1().ConfigMaps(s.namespace).Apply(ctx, edit, applyAsTest)
		return err
	})
	repeat(pollInterval, func(ctx context.Context) error {
		list, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		listed := map[string]*v1alpha1.InputMirror{}
		for _, m := range typed[v1alpha1.InputMirrorList](t, list).Items {
			if steady[m.Name] != nil {
				listed[m.Name] = &m
			}
		}
		assert.Equal(t, steady, listed)
		return nil
	})
	repeat(pollInterval, func(ctx context.Context) error {
		_, err := client.Get(ctx, "busy", metav1.GetOptions{})
		return err
	})
	repeat(2*pollInterval, func(ctx context.Context) error {
		stream, err := client.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=busy"})
		if err == nil {
			defer stream.Stop()
			event := <-stream.ResultChan()
			assert.NotEqual(t, watch.Error, event.Type, "%v", event.Object)
		}
		return err
	})

	disturb()
	stop()
	clients.Wait()
	s.awaitValue("busy", strconv.FormatInt(edits.Load(), 10))
	s.requireConverged(informer)
	s.requireUnchanged(steady)
	t.Logf("%d reads and %d edits", rounds.Load()-edits.Load(), edits.Load())
}

// watchForChanges starts an informer that fails the test if it sees any of the steady mirrors change or go.
func (s *replicas) watchForChanges(steady map[string]*v1alpha1.InputMirror) *informer {
	i := s.startInformer(informerKinds[0])
	registration, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(_, object any) {
			if m := object.(metav1.Object); steady[m.GetName()] != nil {
				assert.Equal(s.t, steady[m.GetName()].ResourceVersion, m.GetResourceVersion(),
					"%s changed: %v", m.GetName(), object)
			}
		},
		DeleteFunc: func(object any) {
			name, err := cache.DeletionHandlingObjectToName(object)
			assert.NoError(s.t, err)
			assert.NotContains(s.t, steady, name.Name, "it was reported deleted")
		},
	})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, i.RemoveEventHandler(registration)) })
	return i
}

func (s *replicas) requireConverged(i *informer) {
	s.t.Helper()
	versions := map[string]string{}
	for _, m := range s.list(metav1.ListOptions{}).Items {
		versions[m.Name] = m.ResourceVersion
	}
	i.awaitVersions(s.t, versions)
}
