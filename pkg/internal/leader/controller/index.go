package controller

import (
	"iter"
	"slices"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// group is a plan.Group and its mirrors.
type group struct {
	*plan.Group
	party   share.Party
	steps   []step
	members map[*member]struct{}
	// isLeaving is set a little before removed, once the Fleet may answer for the next plan.
	isLeaving, removed bool
	// merging is nil without merge.
	merging *merging
}

type step struct {
	*plan.Step
	group *group
	// state is as of the last notice, so the queue holds all that follows from it.
	state   source.State
	notices uint // how many there have been
	// graceEnds brings the mirrors up again when a denial has lasted.
	graceEnds *time.Timer
}

// member is a group's claim to one key.
type member struct {
	group  *group
	key    string
	source types.NamespacedName
	// rival is the next claim to the key, which this one keeps from being served.
	rival *member
	// served is zero until the mirror has been found to exist.
	served unique.Handle[served]
	// copied is that of the last live Outcome that was served.
	copied payload.Payload
	// merged is nil without merge. With it, source is what the sources have in common.
	merged *merged
	// sourceSeen is set once a cluster has shown the source to this Controller.
	sourceSeen bool
}

// served is the part of a member's last Outcome that many have in common.
type served struct {
	mirror.Verdict
	health    health.Verdict
	withdraws bool
}

type (
	queryKey struct {
		cluster string
		query   source.Query
	}
	selectorKey struct{ cluster, kind, namespace, tenant string }
	// originKey is where an object's data came from, as its labels say.
	originKey struct{ digest, cluster string }
)

// index finds the groups, steps and members that an event concerns.
type index struct {
	groups     map[*plan.Group]*group
	claims     map[string]*member // the winning claim to each key
	byQuery    map[queryKey][]*step
	bySelector map[selectorKey][]*step // the steps that select many objects
	byOrigin   map[originKey]*step
	merges     map[string][]*group // by digest
}

func newIndex() index {
	return index{
		map[*plan.Group]*group{}, map[string]*member{},
		map[queryKey][]*step{}, map[selectorKey][]*step{}, map[originKey]*step{}, map[string][]*group{},
	}
}

func (s *step) keys() (queryKey, selectorKey, originKey) {
	name := s.Cluster.Name
	return queryKey{name, s.Query}, selectorKey{name, s.Query.Kind.Kind, s.Query.Namespace, s.Query.Tenant},
		originKey{s.group.Digest, naming.LabelValue(name)}
}

func (x *index) addStep(s *step) {
	query, selector, origin := s.keys()
	x.byQuery[query], x.byOrigin[origin] = append(x.byQuery[query], s), s
	if s.group.SelectsMany() {
		x.bySelector[selector] = append(x.bySelector[selector], s)
	}
}

func (x *index) removeStep(s *step) {
	query, selector, origin := s.keys()
	removeFrom(x.byQuery, query, s)
	removeFrom(x.bySelector, selector, s)
	delete(x.byOrigin, origin)
}

func removeFrom[K, V comparable](lists map[K][]V, key K, element V) {
	lists[key] = slices.DeleteFunc(lists[key], func(other V) bool { return other == element })
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}

// originOf returns the step that an object's data came from, or nil if that is not in the plan.
func (x *index) originOf(o *store.Object) *step {
	return x.byOrigin[originKey{o.Label(v1alpha1.LabelDefinition), o.Label(v1alpha1.LabelCluster)}]
}

func valuesOf(object types.NamespacedName) naming.Values {
	return naming.Values{SourceNamespace: object.Namespace, SourceName: object.Name}
}

// claimAll yields the group's claims to the keys of the objects' mirrors, until the group is removed.
func (x *index) claimAll(g *group, objects ...types.NamespacedName) iter.Seq[*member] {
	return func(yield func(*member) bool) {
		for _, object := range objects {
			planned := g.Group
			for key := range planned.Pattern.Keys(valuesOf(object)) {
				if g.Group != planned && !g.Pattern.Renders(valuesOf(object), key) {
					continue // The namespace was unselected while others had the lock.
				}
				if g.removed || !yield(x.claim(g, key, object)) {
					return
				}
			}
		}
	}
}

func (x *index) claim(g *group, key string, object types.NamespacedName) *member {
	var before *member
	for other := x.claims[key]; other != nil; other = other.rival {
		if other.group == g {
			return other.markDirty()
		}
		if !g.Precedes(other.group.Group) {
			before = other
		}
	}
	m := &member{group: g, key: key, source: object}
	if g.merging != nil {
		m.source, m.merged = g.commonSource(object), &merged{charge: share.Charge{Account: g.merging.account}}
	}
	if before != nil {
		m.rival, before.rival = before.rival, m
	} else {
		m.rival, x.claims[key] = x.claims[key], m
	}
	g.members[m] = struct{}{}
	return m.markDirty()
}

func (x *index) unclaim(m *member) {
	if m.merged != nil {
		m.group.merging.forget(m)
	}
	delete(m.group.members, m)
	switch before := x.claims[m.key]; {
	case before != m:
		for before.rival != m {
			before = before.rival
		}
		before.rival = m.rival
	case m.rival != nil:
		x.claims[m.key] = m.rival.markDirty() // Its last result was computed from another's mirror.
	default:
		delete(x.claims, m.key)
	}
}

// adopt claims a mirror for the group, if there is one, that would have produced it.
// That keeps the mirrors of a selector through a reload or a failover while their cluster is down.
func (x *index) adopt(key string, listed *v1alpha1.InputMirror) {
	spec, tenant := &listed.Spec, tenantOf(listed)
	object := types.NamespacedName{Namespace: spec.SourceResource.Namespace, Name: spec.SourceResource.Name}
	for _, ref := range spec.Clusters {
		for _, namespace := range []string{object.Namespace, source.AllNamespaces} {
			for _, s := range x.bySelector[selectorKey{ref.Name, spec.SourceResource.Kind, namespace, tenant}] {
				if (s.Query.Covers(object) || s.group.Merge != "" && spec.Merge != "") &&
					s.group.Pattern.Renders(valuesOf(object), key) {
					x.claim(s.group, key, object)
					return
				}
			}
		}
	}
}

// tenantOf returns "" for a mirror of the platform.
func tenantOf(m *v1alpha1.InputMirror) string {
	return config.DeclarerOf(m.Namespace, labels.Set(m.Labels)).Tenant
}
