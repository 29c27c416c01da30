// Package mirror decides what one InputMirror shows.
//
// Next is a pure function of the entry, what each cluster has been seen to hold, the previous object
// and the time. Everything that the API promises about data, staleness and fallback is decided here.
package mirror

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Object is an InputMirror with its status.data and status.fields held apart, to be shared.
type Object struct {
	*v1alpha1.InputMirror
	Data, Fields payload.Payload
	// IsBehind is set for one from a copy that has missed changes, so that nothing it says is known to hold.
	IsBehind bool
}

func revisionOf(data, fields payload.Payload) string {
	return payload.Digest(payload.Bytes(data.Text()), payload.Bytes(fields.Text()))
}

// Step is one cluster of a lookup, and what is known of the source object there.
type Step struct {
	Cluster config.ClusterRef
	// ClusterLabels are those to copy.
	ClusterLabels map[string]string
	source.Observation
}

func (s *Step) limit() source.Limit {
	if s.Source == nil {
		return source.WithinLimits
	}
	return s.Source.Limit
}

func (s *Step) upstream() source.Upstream {
	if s.Source == nil {
		return source.Current
	}
	return s.Source.Upstream
}

// dropsData reports whether the source is a mirror of which nothing can be shown now. Its host decides what is
// kept through a fault, and may have withdrawn what was shown before.
func dropsData(seen *source.Observation) bool {
	return seen.Source != nil && seen.Source.Depth > 0 && seen.View.Data.IsZero()
}

// Input is all that a mirror depends on.
type Input struct {
	Entry        *definition.Definition
	Name, Source types.NamespacedName
	// TargetName is that of the entry's target, if it has one.
	TargetName string
	Steps      []Step
	// Previous is what is being served, if anything is.
	Previous *Object
	// Existed is whether the mirror existed, which a dataOnly one can without being served.
	Existed bool
	// Recorded is set if there is no Previous, and yet the roster says that the mirror was listed.
	Recorded bool
	// SourceSeen is false if the mirror was inherited, and no cluster has shown its source since.
	SourceSeen bool
	Now        time.Time
	// DenialGrace is how long a cluster's Forbidden or KindNotServed is doubted.
	DenialGrace time.Duration
}

// Outcome is what becomes of a mirror.
type Outcome struct {
	// Exists is false if the source that gave rise to the mirror is gone.
	Exists bool
	// Object is what to serve. It is nil for a dataOnly mirror without data.
	Object *Object
	Verdict
	// Copied stands for the labels and annotations that a Synced mirror has from its source.
	Copied payload.Payload
	// Health is that of its source, whatever the Verdict.
	Health health.Verdict
	// Withdraws is set if the history must no longer show the mirror's earlier versions.
	Withdraws bool
	// IsDeferred is set if Object is only the previous one, while the next is being computed.
	IsDeferred bool
	// Entry is nil unless the mirror exists and has a definition.
	Entry *definition.Definition
	Evidence
}

// Verdict is the Synced condition, which a dataOnly mirror has without showing it.
type Verdict struct {
	// Cluster is the one that decided the lookup.
	Cluster, Reason, Message string
	// Absent is set if the mirror is known to have no source.
	Absent bool
	// Undecided is set if the filter has no answer for a source, and Unlisted if that source therefore has no mirror.
	Undecided, Unlisted bool
	// IsOverridden is set with a NameClash that is meant.
	IsOverridden bool
}

// BeingComputed is the Verdict of a merged mirror that has no result yet.
var BeingComputed = Verdict{Reason: v1alpha1.ReasonPending, Message: "it is being computed"}

func (v Verdict) asHealth() health.Verdict {
	return health.Verdict{Reason: v.Reason, Message: v.Message}
}

// Next returns the mirror as it should be now.
func Next(in *Input) Outcome {
	if in.Entry.SelectsMany() && !in.hasSource() {
		return in.withoutSource()
	}
	spec := in.spec()
	verdict, shown := in.lookUp()
	if shown.data.IsZero() && keepsLastKnown(verdict.Reason) {
		shown = in.lastKnown(&spec)
	}
	outcome := Outcome{Exists: true, Verdict: verdict, Copied: shown.copiedText, Health: shown.health}
	outcome.Entry, outcome.Evidence = in.Entry, in.evidence(verdict, shown)
	outcome.Withdraws = slices.ContainsFunc(in.Steps, func(s Step) bool {
		return s.Cluster.Name == verdict.Cluster &&
			(s.upstream() == source.Empty || dropsData(&s.Observation) && keepsLastKnown(verdict.Reason))
	})
	switch {
	case verdict.Reason == v1alpha1.ReasonPending && in.previousStands(&spec, shown):
		outcome.Object = in.Previous
	case in.wouldExtendLoop(shown):
		outcome.Absent = true
	case !in.Entry.DataOnly || !shown.data.IsZero() || in.staysListed(verdict):
		if verdict.Reason != v1alpha1.ReasonSynced {
			shown.health = verdict.asHealth()
		}
		outcome.Object = in.build(spec, verdict, shown)
	}
	return outcome
}

// withoutSource has a Verdict if a filter has no answer, since that failure has no mirror to show on.
func (in *Input) withoutSource() (outcome Outcome) {
	for i := range in.Steps {
		if step := &in.Steps[i]; in.filterHasNoAnswer(&step.Observation) && step.upstream().IsSynced() {
			outcome.Verdict = in.faultAt(step.Cluster.Name, &step.Observation)
			outcome.Unlisted = true
			break
		}
	}
	return outcome
}

// wouldExtendLoop reports whether a selector has found a mirror that is too deep. Even without data,
// a mirror of that would be the next source.
func (in *Input) wouldExtendLoop(shown content) bool {
	return in.Entry.SelectsMany() && in.Previous == nil && shown.data.IsZero() &&
		slices.ContainsFunc(in.Steps, func(s Step) bool { return s.limit() == source.TooDeep })
}

// staysListed reports whether a dataOnly mirror without data stays all the same. It does if the server has merely
// lost or dropped the data, since a consumer would take a deletion to mean that the source is gone.
func (in *Input) staysListed(verdict Verdict) bool {
	if in.Previous == nil && !in.Recorded || verdict.Absent || !keepsLastKnown(verdict.Reason) {
		return false
	}
	if origin := in.origin(); origin != nil {
		return (origin.limit() == source.OverBudget || dropsData(&origin.Observation)) && !in.denialHasLasted(origin)
	}
	// It is not known where the data was from, so one cluster's refusal counts only once the others have answered.
	isRefused := func(s Step) bool { return in.denialHasLasted(&s) }
	isSilent := func(s Step) bool { return in.answerOf(&s) == cannotAnswer && !isRefused(s) }
	return !slices.ContainsFunc(in.Steps, isRefused) || slices.ContainsFunc(in.Steps, isSilent)
}

func (in *Input) spec() v1alpha1.InputMirrorSpec {
	e := in.Entry
	spec := v1alpha1.InputMirrorSpec{
		SourceResource: v1alpha1.SourceResource{
			APIVersion: e.SourceResource.APIVersion, Kind: e.SourceResource.Kind,
			Namespace: in.Source.Namespace, Name: in.Source.Name, AlternateVersions: e.SourceResource.AlternateVersions,
			Filter: e.SourceResource.Filter, Selector: e.SourceSelector(),
		},
		Clusters:       make([]v1alpha1.ClusterReference, len(in.Steps)),
		FallbackPolicy: cmp.Or(e.FallbackPolicy, v1alpha1.FallbackIfNotFound),
		Optional:       e.Optional,
		Projection:     e.Projection,
		DataOnly:       e.DataOnly,
		HealthCheck:    e.HealthCheck,
		Fields:         e.Fields,
		Merge:          e.Merge,
	}
	if e.Target != nil {
		spec.Target = new(*e.Target)
		spec.Target.Name, spec.Target.Type = in.TargetName, e.TargetType()
	}
	// Not every release shows the selector, and an upgrade should change no mirror.
	if in.Previous != nil && in.Previous.Labels[v1alpha1.LabelDefinition] == e.Digest {
		spec.SourceResource.Selector = in.Previous.Spec.SourceResource.Selector
	}
	for i := range in.Steps {
		spec.Clusters[i] = v1alpha1.ClusterReference(in.Steps[i].Cluster)
	}
	return spec
}

func sameSpec(a, b *v1alpha1.InputMirrorSpec) bool {
	return sameObject(&a.SourceResource, &b.SourceResource) &&
		a.SourceResource.APIVersion == b.SourceResource.APIVersion &&
		slices.Equal(a.SourceResource.AlternateVersions, b.SourceResource.AlternateVersions) &&
		slices.Equal(a.Clusters, b.Clusters) && sameProjection(a.Projection, b.Projection) &&
		a.FallbackPolicy == b.FallbackPolicy && a.Optional == b.Optional &&
		a.DataOnly == b.DataOnly && a.Merge == b.Merge && ptr.Equal(a.HealthCheck, b.HealthCheck) &&
		maps.Equal(a.Fields, b.Fields) && reflect.DeepEqual(a.Target, b.Target) &&
		a.SourceResource.Filter == b.SourceResource.Filter && a.SourceResource.Selector == b.SourceResource.Selector
}

func sameObject(a, b *v1alpha1.SourceResource) bool {
	return a.Kind == b.Kind && a.Namespace == b.Namespace && a.Name == b.Name
}

func sameProjection(a, b *v1alpha1.Projection) bool {
	x, y := ptr.Deref(a, v1alpha1.Projection{}), ptr.Deref(b, v1alpha1.Projection{})
	return slices.Equal(x.Include, y.Include) && slices.Equal(x.Exclude, y.Exclude) && slices.Equal(x.Require, y.Require)
}

// previousStands reports whether a mirror stays as it is while a watch is being set up, as after a failover.
// That is no news about the mirror, unless it says Synced and the watch is overdue, or its own cluster says otherwise.
func (in *Input) previousStands(spec *v1alpha1.InputMirrorSpec, shown content) bool {
	previous := in.Previous
	if previous == nil || previous.IsBehind || shown.data != previous.Data || !sameSpec(spec, &previous.Spec) ||
		previous.Labels[v1alpha1.LabelDefinition] != in.Entry.Digest || !in.showsClusterLabels(previous, shown) {
		return false
	}
	synced := meta.FindStatusCondition(previous.Status.Conditions, v1alpha1.ConditionSynced)
	saysCurrent := synced != nil && (synced.Status == metav1.ConditionTrue || !keepsLastKnown(synced.Reason))
	return !saysCurrent || !slices.ContainsFunc(in.Steps, func(s Step) bool {
		hasAnswered := in.isOrigin(&s) && s.Fault.Reason != v1alpha1.ReasonPending
		return s.Overdue || hasAnswered && (!s.Live() || s.View.Data != previous.Data)
	})
}
