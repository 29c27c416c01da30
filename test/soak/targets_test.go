package soak

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

const targetNamespace = "targets"

// targetChecker follows the targets, each of which has its source's name.
type targetChecker struct {
	recorder *recorder

	mu sync.Mutex
	// serials has those of the targets that exist, and highest those of all that ever did.
	serials, highest  map[string]int
	writes, deletions int
	violations        []string
}

func (r *run) startTargetChecker() {
	r.targets = &targetChecker{recorder: r.recorder, serials: map[string]int{}, highest: map[string]int{}}
	require.NoError(r.t, r.host.EnsureNamespace(r.t.Context(), targetNamespace))
	require.NoError(r.t, r.host.AllowTargets(r.t.Context(), targetNamespace))
	informer := informers.NewConfigMapInformer(r.host.Client, targetNamespace, 0, nil)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { r.targets.written(object.(*corev1.ConfigMap)) },
		UpdateFunc: func(_, object any) { r.targets.written(object.(*corev1.ConfigMap)) },
		DeleteFunc: func(object any) {
			name, _ := cache.DeletionHandlingObjectToName(object)
			r.targets.deleted(name.Name)
		},
	})
	require.NoError(r.t, err)
	go informer.RunWithContext(r.t.Context())
}

func (c *targetChecker) written(target *corev1.ConfigMap) {
	c.mu.Lock()
	defer c.mu.Unlock()
	serial, _ := strconv.Atoi(target.Data[serialKey])
	if before := c.highest[target.Name]; serial < before {
		c.violations = append(c.violations, fmt.Sprintf("%s stepped back from %d to %d", target.Name, before, serial))
	}
	c.serials[target.Name], c.highest[target.Name] = serial, max(serial, c.highest[target.Name])
	c.writes++
}

func (c *targetChecker) deleted(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isCause := func(e Edit) bool { return e.Name == name && e.Deleted && e.Serial > c.serials[name] }
	if !slices.ContainsFunc(c.recorder.snapshot().Edits, isCause) {
		c.violations = append(c.violations,
			fmt.Sprintf("%s was deleted at %d, and its source was not", name, c.serials[name]))
	}
	delete(c.serials, name)
	c.deletions++
}

func (c *targetChecker) found() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.violations)
}

// checkTargets is for after the last edit.
func (r *run) checkTargets() {
	want := map[string]int{}
	for _, e := range r.recorder.snapshot().Edits {
		if want[e.Name] = e.Serial; e.Deleted || e.Name == "named-1" || e.Name == "named-still" {
			delete(want, e.Name)
		}
	}
	c := r.targets
	assert.EventuallyWithT(r.t, func(collect *assert.CollectT) {
		c.mu.Lock()
		defer c.mu.Unlock()
		assert.Equal(collect, want, maps.Clone(c.serials))
	}, patience, readInterval, "waiting for the targets to converge")
	assert.Empty(r.t, c.found())
	c.mu.Lock()
	defer c.mu.Unlock()
	r.t.Logf("targets: %d writes and %d deletions", c.writes, c.deletions)
}
