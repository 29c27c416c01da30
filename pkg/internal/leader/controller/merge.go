package controller

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// A merged mirror can take long to compute. So that is done without the lock, in rounds: a change marks a member dirty
// and adds its group to a workqueue, which runs a group again if it is added during its round. reconcile takes the
// last result.

// mergePause is the least time between two rounds of one group. It pauses for as long as a round took, but never so
// long that the next would be late.
const mergePause, maxMergePause = 20 * time.Millisecond, source.MaxLag / 4

// merger schedules the rounds of all groups.
type merger struct {
	queue workqueue.TypedInterface[*group]
	// unmerged has the groups that have dirty members and have never had a round.
	unmerged sets.Set[*group]
	// waiting has the time of each member's oldest change that its result does not show.
	waiting map[*member]time.Time
	// short has the size of each result for which there was no room.
	short     map[*member]int64
	checkedAt time.Time
}

func newMerger() *merger {
	return &merger{
		queue: workqueue.NewTyped[*group](), unmerged: sets.New[*group](),
		waiting: map[*member]time.Time{}, short: map[*member]int64{},
	}
}

// merging is the state of a group with merge.
type merging struct {
	*merger
	account   *share.Account
	dirty     sets.Set[*member]
	hasMerged bool
	stopRound context.CancelFunc
	// historyFloor is that of the members that have gone. It is 0 until the first result.
	historyFloor uint64
}

// merged is the state of one of its members.
type merged struct {
	// outcome is nil until the first round has ended.
	outcome *mirror.Outcome
	// lateFor is the fault that the outcome shows in place of a result, or zero.
	lateFor source.Fault
	charge  share.Charge
	// historyFloor is the first version that the history may show. It is 0 until then too.
	historyFloor uint64
}

// markDirty has a merged member computed again, even if a round is running. It does nothing for any other.
func (m *member) markDirty() *member {
	if merging := m.group.merging; merging != nil {
		merging.dirty.Insert(m)
		merging.queue.Add(m.group)
		if merging.waiting[m].IsZero() {
			merging.waiting[m] = time.Now()
		}
		if !merging.hasMerged {
			merging.unmerged.Insert(m.group)
		}
	}
	return m
}

func (g *merging) forget(m *member) {
	g.dirty.Delete(m)
	delete(g.waiting, m)
	delete(g.short, m)
	m.merged.charge.Set(share.Usage{})
}

// mergedOutcome returns the last result. It runs no expression, since it has the lock.
func (c *Controller) mergedOutcome(m *member, previous *mirror.Object, recorded bool) mirror.Outcome {
	if fault, isNew := c.newLateness(m); isNew {
		c.showLate(m, previous, fault)
	}
	outcome := m.merged.outcome
	if outcome != nil && outcome.EntryID != c.entryID(m.group) {
		m.markDirty() // The entry's own targets can now be told from others.
	}
	switch {
	case outcome != nil && (outcome.Exists || c.merger.waiting[m].IsZero()): // A new source may have come since.
		return *outcome
	case recorded && len(m.group.Steps) > 0:
		in := c.mergeInputOf(m, nil)
		in.Recorded, in.Existed = true, true
		return mirror.Merge(in) // While no cluster has answered, there is nothing to compute.
	default:
		return mirror.Outcome{Exists: true, Object: previous, Verdict: mirror.BeingComputed, IsDeferred: true}
	}
}

// runMerges gives each round a goroutine, so that a slow group delays no other.
func (c *Controller) runMerges(ctx context.Context) {
	for {
		g, isShutDown := c.merger.queue.Get()
		if isShutDown {
			return
		}
		go func() {
			defer c.merger.queue.Done(g)
			took := c.mergeRound(ctx, g)
			time.Sleep(min(max(mergePause, took), maxMergePause))
		}()
	}
}

// mergeRound returns how long it has worked, without its waits for a turn.
func (c *Controller) mergeRound(ctx context.Context, g *group) (took time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer c.wake.Send()
	defer c.locked(func() {
		g.merging.hasMerged = true
		c.merger.unmerged.Delete(g)
	})
	var members []*member
	var read sourceReader
	var readAt time.Time
	inTurn := func(work func(*share.Job)) {
		job := c.options.Processor.Start(ctx, g.party)
		defer job.End()
		if began := time.Now(); job.Err() == nil {
			work(job)
			took += time.Since(began)
		}
	}
	c.locked(func() { g.merging.stopRound = cancel })
	inTurn(func(*share.Job) {
		c.locked(func() {
			if readAt = time.Now(); c.term != 0 {
				members = g.merging.dirty.UnsortedList()
			}
			clear(g.merging.dirty)
		})
		if len(members) > 0 {
			read = c.sourceReader(g)
		}
	})
	for _, m := range members {
		inTurn(func(job *share.Job) { c.mergeMember(m, read, readAt, job) })
	}
	return took
}

func (c *Controller) mergeMember(m *member, read sourceReader, readAt time.Time, job *share.Job) {
	entryID, in := c.entryID(m.group), c.mergeInputOf(m, read)
	if previous := c.decode(m.key); previous != nil && tenantOf(previous.InputMirror) == m.group.Tenant() {
		in.Previous, in.Existed = previous, true
	}
	var refusedBytes int64
	in.Job, in.Admit = job, func(bytes int64) (fault source.Fault) {
		if c.locked(func() { fault = c.refusalOfResult(m, bytes) }); fault != (source.Fault{}) {
			refusedBytes = bytes
		}
		return fault
	}
	outcome := mirror.Merge(in)
	outcome.EntryID = entryID
	c.locked(func() {
		_, isClaimed := m.group.members[m]
		if !isClaimed || m.group.isLeaving || c.term == 0 || c.termOver() || job.Err() != nil {
			return
		}
		c.noteRound(m, readAt, refusedBytes)
		if c.setResult(m, &outcome); c.replanning {
			c.enqueueMember(m)
		} else {
			c.reconcile(m.key)
		}
	})
}

func (c *Controller) setResult(m *member, outcome *mirror.Outcome) {
	if outcome.Withdraws || m.merged.historyFloor == 0 {
		m.merged.historyFloor = c.mirrors.Version() + 1
		c.historyOutdated = c.historyOutdated || outcome.Withdraws
	}
	if merging := m.group.merging; outcome.Withdraws || merging.historyFloor == 0 {
		merging.historyFloor = c.mirrors.Version() + 1
	}
	var bytes int
	if o := outcome.Object; o != nil {
		bytes = len(o.Data.Text()) + len(o.Fields.Text())
	}
	m.merged.charge.Set(usageOfResult(int64(bytes)))
	m.merged.outcome, m.merged.lateFor = outcome, source.Fault{}
}

// showsDeletedMerge reports whether an object is a merged mirror that went only because its sources did.
func (c *Controller) showsDeletedMerge(o *store.Object) bool {
	return slices.ContainsFunc(c.merges[o.Label(v1alpha1.LabelDefinition)], func(g *group) bool {
		isDenied := func(s step) bool { return !s.state.DeniedSince.IsZero() }
		return o.Version() >= cmp.Or(g.merging.historyFloor, math.MaxUint64) &&
			g.Pattern.CouldRender(naming.SplitKey(o.Key())) && !slices.ContainsFunc(g.steps, isDenied)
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
