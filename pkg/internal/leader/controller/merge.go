package controller

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// A merged mirror can take long to compute. So each group computes its own on a goroutine, without the lock, and
// reconcile takes the last result. Changes that come meanwhile are gathered into the next.

// mergePause is the least time between two rounds of one group. It also pauses for as long as a round took.
const mergePause = 20 * time.Millisecond

// merging is the state of a group with merge.
type merging struct {
	outdated  map[*member]struct{}
	isRunning bool
	// historyFloor is that of the members that have gone. It is 0 until the first result.
	historyFloor uint64
}

// merged is the state of one of its members.
type merged struct {
	// outcome is nil until the first round has ended. isFresh is set until reconcile has taken it.
	outcome *mirror.Outcome
	isFresh bool
	// historyFloor is the first version that the history may show. It is 0 until then too.
	historyFloor uint64
}

// mergedOutcome returns the last result, and has the member computed again unless that has just been done.
func (c *Controller) mergedOutcome(m *member, previous *mirror.Object, recorded bool) mirror.Outcome {
	_, isOutdated := m.group.merging.outdated[m]
	if !m.merged.isFresh || isOutdated {
		c.mergeSoon(m)
	}
	m.merged.isFresh = false
	pending := mirror.Verdict{Reason: v1alpha1.ReasonPending, Message: "it is being computed"}
	switch outcome := m.merged.outcome; {
	case outcome != nil && (outcome.Exists || !isOutdated):
		return *outcome
	case recorded:
		in := c.mergeInputOf(m, nil)
		in.Recorded, in.Existed = true, true
		return mirror.Merge(in) // With no answers there is nothing to compute.
	default:
		return mirror.Outcome{Exists: true, Object: previous, Verdict: pending, IsDeferred: true}
	}
}

func (c *Controller) mergeSoon(m *member) {
	g := m.group
	g.merging.outdated[m] = struct{}{}
	if !g.merging.isRunning {
		g.merging.isRunning = true
		c.firstMerges++
		go c.merge(g)
	}
}

func (c *Controller) merge(g *group) {
	for isFirst, more := true, true; more; isFirst = false {
		began := time.Now()
		c.mergeRound(g)
		c.locked(func() {
			if isFirst {
				c.firstMerges--
			}
		})
		c.wake.Send()
		time.Sleep(max(mergePause, time.Since(began)))
		c.locked(func() {
			more = len(g.merging.outdated) > 0 && !g.removed && c.term != 0
			g.merging.isRunning = more
		})
	}
}

func (c *Controller) mergeRound(g *group) {
	var members []*member
	c.locked(func() {
		members = slices.Collect(maps.Keys(g.merging.outdated))
		clear(g.merging.outdated)
	})
	entryID := c.entryID(g)
	read := c.sourceReader(g)
	for _, m := range members {
		in := c.mergeInputOf(m, read)
		if previous := c.decode(m.key); previous != nil && tenantOf(previous.InputMirror) == g.Tenant() {
			in.Previous, in.Existed = previous, true
		}
		outcome := mirror.Merge(in)
		outcome.EntryID = entryID
		c.locked(func() { c.deliver(m, &outcome) })
	}
}

func (c *Controller) deliver(m *member, outcome *mirror.Outcome) {
	if _, isClaimed := m.group.members[m]; !isClaimed || c.term == 0 || c.termOver() {
		return
	}
	if outcome.Withdraws || m.merged.historyFloor == 0 {
		m.merged.historyFloor = c.mirrors.Version() + 1
		c.historyOutdated = c.historyOutdated || outcome.Withdraws
	}
	if merging := m.group.merging; outcome.Withdraws || merging.historyFloor == 0 {
		merging.historyFloor = c.mirrors.Version() + 1
	}
	m.merged.outcome, m.merged.isFresh = outcome, outcome.EntryID == c.entryID(m.group)
	if c.replanning {
		c.queue.push(m.key)
	} else {
		c.reconcile(m.key)
	}
}

// showsDeletedMerge reports whether an object is a merged mirror that went only because its sources did.
func (c *Controller) showsDeletedMerge(o *store.Object) bool {
	return slices.ContainsFunc(c.merges[o.Label(v1alpha1.LabelDefinition)], func(g *group) bool {
		isDenied := func(s step) bool { return !s.state.DeniedSince.IsZero() }
		return o.Version() >= cmp.Or(g.merging.historyFloor, math.MaxUint64) &&
			g.Pattern.CouldRender(store.SplitKey(o.Key())) && !slices.ContainsFunc(g.steps, isDenied)
	})
}

// sourceReader returns a member's sources on one step, and the step's state at that moment.
type sourceReader func(step int, m *member) ([]source.Observation, source.State)

// sourceReader lists each step once for all members, unless each has one source there.
// It reads only what never changes.
func (c *Controller) sourceReader(g *group) sourceReader {
	isOnePerCluster := (g.SourceResource.Name != "" || g.Pattern.Uses(naming.SourceName)) &&
		(g.SourceResource.Namespace != source.AllNamespaces || g.Pattern.Uses(naming.SourceNamespace))
	if isOnePerCluster {
		return func(step int, m *member) ([]source.Observation, source.State) {
			return c.listSources(g, step, m.source)
		}
	}
	states, sources := make([]source.State, len(g.Steps)),
		make([]map[types.NamespacedName][]source.Observation, len(g.Steps))
	for i := range g.Steps {
		var all []source.Observation
		all, states[i] = c.listSources(g, i)
		sources[i] = map[types.NamespacedName][]source.Observation{}
		for _, s := range all {
			common := g.commonSource(s.Name)
			sources[i][common] = append(sources[i][common], s)
		}
	}
	return func(step int, m *member) ([]source.Observation, source.State) {
		return sources[step][m.source], states[step]
	}
}

func (c *Controller) listSources(
	g *group, step int, only ...types.NamespacedName,
) ([]source.Observation, source.State) {
	sources, state := c.fleet.List(&g.Steps[step], only...)
	for i := range sources {
		c.skipOwnTarget(g, &sources[i])
	}
	return sources, state
}

// commonSource returns what all sources of a merged mirror share with this one.
func (g *group) commonSource(object types.NamespacedName) types.NamespacedName {
	if !g.Pattern.Uses(naming.SourceName) {
		object.Name = g.SourceResource.Name
	}
	if !g.Pattern.Uses(naming.SourceNamespace) {
		object.Namespace = g.SourceResource.Namespace
	}
	return object
}

// mergeInputOf has no answers if read is nil.
func (c *Controller) mergeInputOf(m *member, read sourceReader) *mirror.MergeInput {
	g := m.group
	in := &mirror.MergeInput{
		Input: *c.unobservedInputOf(m), Sources: make([][]source.Observation, len(g.Steps)),
		HasFixedName: g.HasFixedName(), ClustersUnknown: g.ClustersUnknown, MaxBytes: c.options.MaxMergedBytes,
	}
	for i := range in.Steps {
		if in.Steps[i].Fault = source.NoAnswerYet; read != nil {
			in.Sources[i], in.Steps[i].State = read(i, m)
		}
	}
	return in
}
