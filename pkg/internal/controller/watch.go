package controller

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/inputs"
	"example.io/inputmirror/pkg/internal/remote"
)

// clusterState is one cluster and what depends on it. It is that cluster's remote.Listener.
type clusterState struct {
	controller *Controller
	name       string
	declared   *inputs.Cluster
	remote     *remote.Cluster
	disconnect context.CancelFunc

	watches        map[remote.Query]*watch
	watchesChanged bool
	// selecting indexes the watches that are not of a single object.
	selecting map[selectingKey]map[*watch]struct{}

	skipped  []v1alpha1.Problem
	problems map[*tally]struct{}
}

type selectingKey struct{ kind, namespace string }

// watch is one Query on one cluster, and the groups that need it.
type watch struct {
	cluster *clusterState
	query   remote.Query
	groups  map[*group]struct{}
	// state is as of the last notice, so the queue holds all that follows from it.
	state remote.State
	// graceEnds brings the mirrors up again when a denial has lasted.
	graceEnds *time.Timer
}

func (c *Controller) watchFor(state *clusterState, query remote.Query) *watch {
	state.watchesChanged = true
	if w := state.watches[query]; w != nil {
		return w
	}
	w := &watch{cluster: state, query: query, groups: map[*group]struct{}{}, state: remote.State{Fault: cluster.NoAnswerYet}}
	state.watches[query] = w
	c.unanswered++
	return w
}

// pruneWatches drops the watches that no group needs.
func (c *Controller) pruneWatches(state *clusterState) {
	if !state.watchesChanged {
		return
	}
	state.selecting = map[selectingKey]map[*watch]struct{}{}
	for query, w := range state.watches {
		if len(w.groups) == 0 {
			c.setState(w, remote.State{})
			delete(state.watches, query)
		} else if key := (selectingKey{query.Kind.Kind, query.Namespace}); query.Name == "" || query.Namespace == remote.AllNamespaces {
			if state.selecting[key] == nil {
				state.selecting[key] = map[*watch]struct{}{}
			}
			state.selecting[key][w] = struct{}{}
		}
	}
}

func (c *Controller) setState(w *watch, state remote.State) {
	if w.state.Fault == cluster.NoAnswerYet && state.Fault != cluster.NoAnswerYet {
		c.unanswered--
	}
	if !state.DeniedSince.Equal(w.state.DeniedSince) {
		if w.graceEnds != nil {
			w.graceEnds.Stop()
		}
		if !state.DeniedSince.IsZero() {
			c.historyOutdated = true
			w.graceEnds = time.AfterFunc(time.Until(state.DeniedSince.Add(c.options.DenialGrace)), func() {
				w.cluster.QueryChanged(w.query, nil, true)
			})
		}
	}
	w.state = state
}

func (s *clusterState) QueryChanged(query remote.Query, objects []types.NamespacedName, stateChanged bool) {
	c := s.controller
	c.mu.Lock()
	defer c.mu.Unlock()
	w := s.watches[query]
	if w == nil {
		return
	}
	if stateChanged {
		c.noteState(w)
	}
	immediate := c.writing && !c.termOver() && !stateChanged && len(objects)*len(w.groups) <= sliceSize
	for g := range w.groups {
		for _, source := range objects {
			if m := c.claim(g, source); !immediate {
				c.queue.push(m.key)
			} else if !c.applyEdit(m) {
				c.reconcile(m.key)
			}
		}
		if stateChanged {
			for m := range g.members {
				c.queue.push(m.key)
			}
		}
	}
	if !immediate && (c.writing || c.unanswered == 0) {
		c.signal()
	}
}

func (c *Controller) noteState(w *watch) {
	state := w.cluster.remote.State(w.query)
	if before := w.state.Fault; state.Fault != before && (!state.Live() || before != cluster.NoAnswerYet) {
		klog.V(1).InfoS("A watch changed its state", "cluster", w.cluster.name, "kind", w.query.Kind.GroupKind,
			"namespace", w.query.Namespace, "name", w.query.Name, "reason", cmp.Or(state.Fault.Reason, v1alpha1.ReasonSynced), "cause", state.Fault.Cause)
	}
	c.setState(w, state)
	c.outdated[w.cluster.name], c.unknownsOutdated = struct{}{}, true
}

func (s *clusterState) HealthChanged() {
	health := s.remote.Health()
	klog.InfoS("A cluster changed its state", "cluster", s.name, "reason", cmp.Or(health.Fault.Reason, v1alpha1.ReasonConnected), "cause", health.Fault.Cause)
	s.controller.locked(func() { s.controller.outdated[s.name] = struct{}{} })
	s.controller.signal()
}
