package mirror

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/labelset"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// answer is what a cluster says about the source object.
type answer int

const (
	cannotAnswer answer = iota
	hasObject
	lacksObject
	lacksKind
	wrongScope
)

func (in *Input) answerOf(step *Step) answer {
	switch {
	case step.Live() && step.Source != nil:
		return hasObject
	case step.Live():
		return lacksObject
	case step.Fault.Reason == v1alpha1.ReasonScopeMismatch:
		return wrongScope
	case step.Fault.Reason != v1alpha1.ReasonKindNotServed:
		return cannotAnswer
	case (step.EverListed() || in.isOrigin(step) || in.isUnconfirmed()) && !step.KindIsAbsent:
		return cannotAnswer // An API server that is starting says so of kinds that it has.
	default:
		return lacksKind
	}
}

// isUnconfirmed reports whether the mirror is listed only because an earlier leader had it, from an unknown cluster.
func (in *Input) isUnconfirmed() bool {
	isListed := in.Recorded || in.Previous != nil && in.Previous.Data.IsZero()
	return isListed && !in.SourceSeen && (in.Entry.SelectsMany() || in.Entry.DataOnly)
}

func (in *Input) denialHasLasted(step *Step) bool {
	return step.KindIsAbsent || !step.DeniedSince.IsZero() && in.Now.Sub(step.DeniedSince) >= in.DenialGrace
}

// isOrigin reports whether the data that is being served came from the step's cluster.
func (in *Input) isOrigin(step *Step) bool {
	return in.Previous != nil && in.Previous.Status.Origin != nil && in.Previous.Status.Origin.Cluster == step.Cluster.Name
}

// origin returns the step for which isOrigin holds, or nil.
func (in *Input) origin() *Step {
	for i := range in.Steps {
		if in.isOrigin(&in.Steps[i]) {
			return &in.Steps[i]
		}
	}
	return nil
}

// hasSource reports whether a mirror that only a remote object gives rise to exists.
// It stays while a cluster that had the object cannot answer.
func (in *Input) hasSource() bool {
	for i := range in.Steps {
		step := &in.Steps[i]
		switch in.answerOf(step) {
		case hasObject:
			return true
		case cannotAnswer:
			isOriginUnknown := !in.SourceSeen && (in.origin() == nil || in.Previous.IsBehind)
			mayBeFromHere := !step.EverListed() && (in.isOrigin(step) || isOriginUnknown)
			isUnviewable := step.limit() != source.WithinLimits || step.View.Remarks().Failure != ""
			if isUnviewable && in.isPicked(&step.Observation) || in.Existed && (step.Source != nil || mayBeFromHere) {
				return true
			}
		default:
		}
	}
	return false
}

// isPicked is false for a source that the selector or the filter may be meant to hide, name and all.
func (in *Input) isPicked(seen *source.Observation) bool {
	return !seen.Source.MayNotMatch && !seen.View.Remarks().IsFiltered && !in.filterHasNoAnswer(seen)
}

// filterHasNoAnswer reports whether the filter has failed on a source, or has not been able to run.
func (in *Input) filterHasNoAnswer(seen *source.Observation) bool {
	return seen.Source != nil && in.Entry.SourceResource.Filter != "" &&
		(seen.View.Remarks().FilterFailed || seen.Source.Limit != source.WithinLimits)
}

func (in *Input) faultAt(cluster string, seen *source.Observation) Verdict {
	verdict := verdictOf(cluster, seen.Fault)
	verdict.Undecided = in.filterHasNoAnswer(seen)
	return verdict
}

// content is the data of a mirror, and all that comes and goes with it.
type content struct {
	data, fields payload.Payload
	// byteFields is source.Remarks.ByteFields, if the fields have just been computed.
	byteFields string
	health     health.Verdict
	// depth and clusters are those of a merged mirror.
	depth    uint8
	clusters *v1alpha1.ClusterCounts
	origin   v1alpha1.Origin
	copied   definition.Copied
	// copiedText is set if the content is live.
	copiedText payload.Payload
}

func (in *Input) lookUp() (Verdict, content) {
	var blocked *Step
	var lacking []string
	absence := "the source does not exist"
	for i := range in.Steps {
		switch step := &in.Steps[i]; in.answerOf(step) {
		case hasObject:
			verdict, shown := read(step)
			if fault := step.upstream().Fault(); fault != (source.Fault{}) {
				verdict = verdictOf(step.Cluster.Name, fault)
			}
			return verdict, shown
		case wrongScope:
			return faultOf(step), content{}
		case lacksObject:
			lacking = append(lacking, step.Cluster.Name)
			if step.View.Remarks().IsFiltered {
				absence = "the source does not pass the filter"
			}
		case lacksKind:
		case cannotAnswer:
			aboutToAnswer := step.Fault.Reason == v1alpha1.ReasonPending && !step.Overdue && in.isOrigin(step)
			if in.Entry.FallbackPolicy != v1alpha1.FallbackIfUnavailable || aboutToAnswer {
				return in.faultAt(step.Cluster.Name, &step.Observation), content{}
			}
			if blocked == nil {
				blocked = step
			}
		}
	}
	switch {
	case blocked != nil:
		return in.faultAt(blocked.Cluster.Name, &blocked.Observation), content{}
	case len(lacking) > 0:
		return Verdict{
			Cluster: lacking[0], Reason: v1alpha1.ReasonSourceNotFound, Absent: true,
			Message: Message(strings.Join(lacking, ", "), absence),
		}, content{}
	default:
		verdict := faultOf(&in.Steps[0])
		verdict.Absent = true
		return verdict, content{}
	}
}

func read(step *Step) (Verdict, content) {
	cluster, view := step.Cluster.Name, step.View
	if view.Remarks().Missing != "" {
		message := Message(cluster, "the source has no "+view.Remarks().Missing)
		return Verdict{Cluster: cluster, Reason: v1alpha1.ReasonFieldMissing, Message: message}, content{}
	}
	return syncedAt(step), content{
		data: view.Data, fields: view.Fields, health: view.Remarks().Health, origin: originAt(step),
		copied: definition.CopiedOf(view), copiedText: view.Copied, byteFields: view.Remarks().ByteFields,
	}
}

func syncedAt(step *Step) Verdict {
	message := Message(step.Cluster.Name, "watched"+unmatchedNote(step.View.Remarks().Unmatched))
	return Verdict{Cluster: step.Cluster.Name, Reason: v1alpha1.ReasonSynced, Message: message}
}

// unmatchedNote names the first of some lines.
func unmatchedNote(pointers string) string {
	pointer, _, _ := strings.Cut(pointers, "\n")
	if pointer == "" {
		return ""
	}
	return "; the included path " + pointer + " matches nothing"
}

func originAt(step *Step) v1alpha1.Origin {
	return v1alpha1.Origin{
		Cluster: step.Cluster.Name, APIVersion: step.APIVersion,
		UID: step.Source.UID, Generation: step.Source.Generation, ResourceVersion: step.Source.ResourceVersion,
	}
}

func faultOf(step *Step) Verdict { return verdictOf(step.Cluster.Name, step.Fault) }

func verdictOf(cluster string, fault source.Fault) Verdict {
	return Verdict{Cluster: cluster, Reason: fault.Reason, Message: Message(cluster, fault.Cause)}
}

// Message says what a cluster answered.
func Message(cluster, cause string) string { return "cluster " + cluster + ": " + cause }

// keepsLastKnown is false for the reasons that are themselves a current answer.
func keepsLastKnown(reason string) bool { return !source.IsAnswer(reason) }

// lastKnown returns what may still be shown of the previous data. That depends on the cluster that
// it came from, which need not be the one that holds the lookup up.
func (in *Input) lastKnown(spec *v1alpha1.InputMirrorSpec) content {
	previous, origin := in.Previous, in.origin()
	if origin == nil || in.denialHasLasted(origin) || origin.limit() == source.OverBudget ||
		dropsData(&origin.Observation) {
		return content{}
	}
	if !picksAllOf(&spec.SourceResource, &previous.Spec.SourceResource) ||
		!slices.Contains(in.Entry.QueryOn(origin.Cluster).Kind.APIVersions(), previous.Status.Origin.APIVersion) {
		return content{}
	}
	switch in.answerOf(origin) {
	case cannotAnswer:
	case hasObject:
		if origin.View.Remarks().Missing != "" {
			return content{}
		}
	default:
		return content{}
	}
	data := previous.Data
	if !origin.EverListed() {
		data = in.Entry.Viewer.Redact(data)
	}
	if !sameProjection(spec.Projection, previous.Spec.Projection) {
		data = in.Entry.Viewer.Narrow(data, previous.Spec.Projection)
	}
	if data.IsZero() {
		return content{}
	}
	return content{data: data, fields: in.lastKnownFields(), origin: *previous.Status.Origin, copied: definition.Copied{
		Labels:      labelset.Pick(in.Entry.CopyLabels, labels.Set(previous.Labels).Lookup),
		Annotations: labelset.Pick(in.Entry.CopyAnnotations, labels.Set(previous.Annotations).Lookup),
	}}
}

// Tests returns what a source must pass to be picked: each term of the selector, and the filter.
func Tests(wanted *v1alpha1.SourceResource) (tests []string) {
	terms, _ := labels.ParseToRequirements(wanted.Selector) // It was written from a valid selector.
	for _, term := range terms {
		tests = append(tests, term.String())
	}
	if wanted.Filter != "" {
		tests = append(tests, "filter "+wanted.Filter)
	}
	return tests
}

// picksAllOf reports whether each source that was picked before is sure to be picked now.
func picksAllOf(now, before *v1alpha1.SourceResource) bool {
	isSame := now.Selector == before.Selector && now.Filter == before.Filter
	return sameObject(now, before) && (isSame || sets.New(Tests(before)...).HasAll(Tests(now)...))
}

// lastKnownFields returns those of the previous fields whose expressions have not changed.
func (in *Input) lastKnownFields() payload.Payload {
	before, now := in.Previous.Spec.Fields, in.Entry.Fields
	if maps.Equal(before, now) {
		return in.Previous.Fields
	}
	return in.Previous.Fields.Keep(func(name string) bool { return before[name] == now[name] })
}
