package mirror

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/expression"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// MergeInput is all that a merged mirror depends on. Of each Step, only the State counts.
type MergeInput struct {
	Input
	// Sources has the objects of each Step, as they were last seen.
	Sources [][]source.Observation
	// HasFixedName is set if the mirror exists whichever sources there are.
	HasFixedName bool
	// ClustersUnknown is set if discovery may have missed some that match.
	ClustersUnknown bool
	// MaxBytes bounds the data.
	MaxBytes int64
	// Admit says why there is no room for a result of this size, or returns the zero Fault. It may be nil.
	Admit func(bytes int64) source.Fault
	// Job runs the expressions. KeepsLastKnown is for a caller that cannot wait for them, and has no answers.
	Job            *share.Job
	KeepsLastKnown bool
}

// merger computes one version of a merged mirror.
type merger struct {
	*MergeInput
	spec  v1alpha1.InputMirrorSpec
	items []item
	// faults has the causes that keep the mirror from being synced.
	faults []Verdict
	// unhealthy has the worst cause of each cluster that is not healthy, and syncedClusters counts those with no fault.
	unhealthy      []Verdict
	syncedClusters int32
	// sources counts those that clusters have shown.
	sources int
	// hasSources is set if any source exists, or may. isPartial is set if a cluster's items are not known.
	hasSources, isPartial bool
	// previousItems is by cluster. It is nil until it is needed.
	previousItems map[string][]item
	depth         uint8
	// hasDropped is set if the previous data has an item that may have been withdrawn.
	hasDropped bool
	// evidence and isComputed are for the Outcome.
	evidence   Evidence
	isComputed bool
	// unlisted is the fault of a source for which the filter has no answer.
	unlisted Verdict
}

// Merge is Next for an entry with merge. It runs expressions, so it can take long.
func Merge(in *MergeInput) Outcome {
	m := &merger{MergeInput: in, spec: in.spec()}
	for i := range in.Steps {
		faultsBefore := len(m.faults)
		m.addCluster(&in.Steps[i], in.Sources[i])
		m.judgeCluster(&in.Steps[i], in.Sources[i], m.faults[faultsBefore:])
	}
	if !m.hasSources && !in.HasFixedName {
		return Outcome{Verdict: m.unlisted}
	}
	if in.ClustersUnknown {
		m.faults = append(m.faults, Verdict{Reason: v1alpha1.ReasonPending, Message: "discovery has not found every cluster"})
		m.isPartial = m.isPartial || !m.wasComplete()
	}
	shown := m.content()
	verdict := m.verdict()
	shown.health, shown.clusters = m.health(verdict), m.counts()
	outcome := Outcome{Exists: true, Verdict: verdict, Withdraws: m.hasDropped || m.withdraws()}
	outcome.Entry, outcome.Evidence = in.Entry, m.completeEvidence(verdict, shown)
	switch {
	case verdict.Reason == v1alpha1.ReasonPending && in.previousStands(&m.spec, shown) && !m.hasBadNews(shown.health):
		outcome.Object = in.Previous
	case !in.Entry.DataOnly || !shown.data.IsZero() || in.Previous != nil || in.Recorded:
		outcome.Object = in.build(m.spec, verdict, shown)
	}
	return outcome
}

// completeEvidence lets no target be emptied for want of a source that the entry needs, or of an answer.
func (m *merger) completeEvidence(verdict Verdict, shown content) Evidence {
	e := m.evidence
	needsItem := len(m.Steps) == 0 || m.Entry.SourceResource.Name != "" && !m.Entry.Optional
	e.IsGone = needsItem && m.sources+len(m.items)+len(e.Unheard) == 0 && !m.ClustersUnknown
	e.IsCurrent = m.isComputed && (len(m.items) > 0 || !needsItem && len(e.Unheard) == 0)
	e.IsAwaited, e.ByteFields = verdict.Reason == v1alpha1.ReasonPending, shown.byteFields
	return e
}

func (m *merger) markUnheard(cluster string) {
	m.evidence.Unheard = appendOnce(m.evidence.Unheard, cluster)
}

// appendOnce relies on the clusters being added one after the other.
func appendOnce(clusters []string, cluster string) []string {
	if len(clusters) > 0 && clusters[len(clusters)-1] == cluster {
		return clusters
	}
	return append(clusters, cluster)
}

func isUnsyncedMirror(s source.Observation) bool {
	return s.Source != nil && !s.Source.Upstream.IsSynced()
}

func (m *merger) addCluster(step *Step, sources []source.Observation) {
	cluster, itemsBefore, unheardBefore := step.Cluster.Name, len(m.items), len(m.evidence.Unheard)
	if !step.Live() && (!step.KindIsAbsent || !m.Entry.Optional) {
		m.faults = append(m.faults, faultOf(step))
	}
	switch {
	case step.KindIsAbsent:
		return
	case m.denialHasLasted(step), step.Fault.Reason == v1alpha1.ReasonScopeMismatch:
		// A cluster that has only ever refused has not said what it holds.
		m.isPartial = m.isPartial || !step.Complete() && !step.EverListed() && !m.wasComplete()
	case !step.EverListed():
		m.items = append(m.items, m.lastKnownOf(cluster)...)
		m.evidence.IsRemembered = m.evidence.IsRemembered || len(m.items) > itemsBefore
		m.hasSources = m.hasSources || m.Existed
		m.isPartial = m.isPartial || !m.wasComplete()
	default:
		m.addSources(cluster, sources)
		if step.MayLackObjects && (m.Source.Name == "" || m.Source.Namespace == source.AllNamespaces) {
			m.addUnlisted(cluster)
		}
	}
	switch {
	case len(m.items) > itemsBefore || len(m.evidence.Unheard) > unheardBefore:
	case slices.ContainsFunc(sources, isUnsyncedMirror):
		m.markUnheard(cluster)
	case step.Live():
		m.evidence.Lacking = append(m.evidence.Lacking, cluster)
	default:
		m.markUnheard(cluster)
	}
}

// addUnlisted is for a host that may have sources which it has not listed, and whose names are not known.
func (m *merger) addUnlisted(cluster string) {
	m.faults = append(m.faults, verdictOf(cluster, source.Unlisted.Upstream.Fault()))
	m.evidence.Partial = appendOnce(m.evidence.Partial, cluster)
	m.hasSources, m.isPartial = m.hasSources || m.Existed, m.isPartial || !m.wasComplete()
}

// noteSource makes no new mirror for a source that may be meant to be hidden, since the mirror may have its name.
func (m *merger) noteSource(cluster string, s *source.Observation) {
	m.sources++
	m.hasSources, m.depth = m.hasSources || m.Existed || m.isPicked(s), max(m.depth, s.Source.Depth)
	if m.filterHasNoAnswer(s) && s.Source.Upstream.IsSynced() {
		m.unlisted = m.faultAt(cluster, s)
		m.unlisted.Unlisted = true
	}
}

func (m *merger) addSources(cluster string, sources []source.Observation) {
	for i := range sources {
		s := &sources[i]
		if s.Source == nil { // It is filtered out.
			continue
		}
		m.noteSource(cluster, s)
		if !s.Source.Upstream.IsSynced() {
			m.faults = append(m.faults, verdictOf(cluster, s.Source.Upstream.Fault()))
			m.evidence.Partial = appendOnce(m.evidence.Partial, cluster)
		}
		if s.Source.Upstream == source.Stale && m.Entry.Target != nil {
			m.noteStale(cluster, s)
		}
		switch {
		case s.Source.Upstream == source.Empty:
			m.dropItem(cluster, s)
		case s.View.Remarks().Missing != "":
		case s.View.Data.IsZero():
			m.addFailed(cluster, s)
		default:
			m.items = append(m.items, item{cluster, s.Name.Namespace, s.Name.Name, s.View.Data.Text()})
		}
	}
}

func (m *merger) noteStale(cluster string, s *source.Observation) {
	last, _ := m.lastKnownItem(cluster, s)
	before, now := payload.Value(last.object).At("status"), s.View.Data.Value().At("status")
	m.evidence.HasStaleItems = true
	m.evidence.HasStaleNews = m.evidence.HasStaleNews ||
		!bytes.Equal(before.At("data"), now.At("data")) || !bytes.Equal(before.At("fields"), now.At("fields"))
}

// addFailed keeps the last item of a source that is over a limit, or whose expression has failed.
func (m *merger) addFailed(cluster string, s *source.Observation) {
	if !s.Live() {
		m.faults = append(m.faults, m.faultAt(cluster, s))
	}
	switch last, found := m.lastKnownItem(cluster, s); {
	case dropsData(s) && s.Source.Limit != source.OverBudget:
		m.dropItem(cluster, s)
	case found && s.Source.Limit != source.OverBudget:
		m.items, m.evidence.IsRemembered = append(m.items, last), true
	default:
		m.markUnheard(cluster)
		m.isPartial = m.isPartial || found || !m.wasComplete()
	}
}

// dropItem treats a source whose data another host may have withdrawn like one whose cluster refuses.
func (m *merger) dropItem(cluster string, s *source.Observation) {
	_, found := m.lastKnownItem(cluster, s)
	m.hasDropped = m.hasDropped || found
	m.isPartial = m.isPartial || !m.wasComplete()
}

func (m *merger) lastKnownItem(cluster string, s *source.Observation) (item, bool) {
	known := m.lastKnownOf(cluster)
	at, found := slices.BinarySearchFunc(known, item{cluster: cluster, namespace: s.Name.Namespace, name: s.Name.Name},
		inOrder)
	if !found {
		return item{}, false
	}
	return known[at], true
}

// canKeepItems reports whether the previous items are still ones that the entry would show.
func (m *merger) canKeepItems() bool {
	previous := m.Previous
	if previous == nil || previous.Data.IsZero() || previous.Spec.Merge == "" {
		return false
	}
	before, now := &previous.Spec.SourceResource, &m.spec.SourceResource
	return picksAllOf(now, before) && before.APIVersion == now.APIVersion &&
		m.Entry.Viewer.CanNarrow(previous.Spec.Projection)
}

// wasComplete reports whether each cluster has answered once, so that a cluster without an answer has joined since.
func (m *merger) wasComplete() bool {
	return m.canKeepItems() && m.Previous.Spec.Merge == v1alpha1.MergeAllClusters
}

// lastKnownOf returns a cluster's previous items, in order, with only what the entry shows now.
func (m *merger) lastKnownOf(cluster string) []item {
	if m.previousItems == nil && m.canKeepItems() {
		m.previousItems = map[string][]item{}
		for _, element := range m.Previous.Data.Value().At("items").Children() {
			object := element.At("object")
			kept := item{
				element.At("cluster").Text(), object.At("metadata", "namespace").Text(), object.At("metadata", "name").Text(),
				string(object),
			}
			if !sameProjection(m.spec.Projection, m.Previous.Spec.Projection) {
				kept.object = m.Entry.Viewer.Narrow(payload.New(object), m.Previous.Spec.Projection).Text()
			}
			if kept.object != "" {
				m.previousItems[kept.cluster] = append(m.previousItems[kept.cluster], kept)
			}
		}
	}
	return m.previousItems[cluster]
}

// withdraws reports whether the previous data has items of a cluster that now refuses.
func (m *merger) withdraws() bool {
	return m.Previous != nil && slices.ContainsFunc(m.Steps, func(s Step) bool {
		return !s.DeniedSince.IsZero() &&
			strings.Contains(m.Previous.Data.Text(), `{"cluster":"`+s.Cluster.Name+`","object":`)
	})
}

func (m *merger) content() (shown content) {
	shown.depth = m.depth
	isUnasked := !slices.ContainsFunc(m.Steps, func(s Step) bool { return s.Fault != source.NoAnswerYet })
	if m.isPartial && (m.Entry.Merge == v1alpha1.MergeAllClusters || isUnasked && len(m.items) == 0) {
		return shown
	}
	if m.KeepsLastKnown {
		if len(m.faults) == 0 { // It has no cluster.
			m.faults = []Verdict{BeingComputed}
		}
		shown.data, shown.fields = m.lastKnown()
		return shown
	}
	fault := m.compute(&shown)
	if fault.Reason == "" {
		fault = m.admit(int64(len(shown.data.Text()) + len(shown.fields.Text())))
	}
	if fault.Reason != "" {
		m.faults = slices.Insert(m.faults, 0, fault)
		shown.data, shown.fields = m.lastKnown()
	}
	m.isComputed = fault.Reason == ""
	return shown
}

func (m *merger) admit(bytes int64) Verdict {
	if m.Admit == nil {
		return Verdict{}
	}
	fault := m.Admit(bytes)
	return Verdict{Reason: fault.Reason, Message: fault.Cause}
}

// compute sets the data and the fields, or returns why it cannot.
func (m *merger) compute(shown *content) (fault Verdict) {
	if size(m.items) > m.MaxBytes {
		return Verdict{
			Reason:  v1alpha1.ReasonLimitExceeded,
			Message: fmt.Sprintf("the items are larger than %d bytes (--max-object-bytes); project more narrowly", m.MaxBytes),
		}
	}
	if fault = m.admit(size(m.items)); fault.Reason != "" {
		return fault
	}
	shown.data = encode(m.items)
	// Only running the expressions shows which fields are bytes, and a target has to know.
	if previous := m.Previous; previous != nil && previous.Data == shown.data && !previous.Fields.IsZero() &&
		previous.Labels[v1alpha1.LabelDefinition] == m.Entry.Digest && previous.Labels[v1alpha1.LabelSynced] == "true" &&
		m.Entry.Target == nil {
		shown.fields = previous.Fields
		return fault
	}
	var err error
	if shown.fields, shown.byteFields, err = m.Entry.MergedFields(shown.data, m.Job); err != nil {
		fault = Verdict{Reason: v1alpha1.ReasonExpressionFailed, Message: m.blame(err.Error())}
	}
	return fault
}

// blame names an item on which the fields fail in this way by itself, if halving the list finds one.
func (m *merger) blame(failure string) string {
	failsAlike := func(items []item) bool {
		_, _, err := m.Entry.MergedFields(encode(items), m.Job)
		return err != nil && err.Error() == failure
	}
	suspects := m.items
	if len(suspects) == 0 || m.Job.Err() != nil || strings.HasSuffix(failure, expression.ErrTooCostly.Error()) ||
		failsAlike(nil) {
		return failure
	}
	for len(suspects) > 1 {
		switch first, second := suspects[:len(suspects)/2], suspects[len(suspects)/2:]; {
		case failsAlike(first):
			suspects = first
		case failsAlike(second):
			suspects = second
		default:
			return failure
		}
	}
	return Message(suspects[0].cluster, "for "+path.Join(suspects[0].namespace, suspects[0].name)+", "+failure)
}

// lastKnown keeps the fields only with all the items that they were computed from.
func (m *merger) lastKnown() (data, fields payload.Payload) {
	if !m.canKeepItems() {
		return data, fields
	}
	var items []item
	for i := range m.Steps {
		if !m.denialHasLasted(&m.Steps[i]) {
			items = append(items, m.lastKnownOf(m.Steps[i].Cluster.Name)...)
		}
	}
	// Other hosts may have withdrawn a part of the items that are their mirrors.
	if m.depth > 0 || m.Previous.Labels[v1alpha1.LabelDepth] != "" {
		if items = m.items; size(items) > m.MaxBytes {
			return data, fields
		}
	}
	if data = encode(items); data == m.Previous.Data {
		fields = m.lastKnownFields()
	}
	return data, fields
}
