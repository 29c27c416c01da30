package mirror

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/definition"
	"example.io/inputmirror/pkg/internal/payload"
	"example.io/inputmirror/pkg/internal/source"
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
			mayBeFromHere := !step.EverListed() && (in.isOrigin(step) || in.origin() == nil && !in.SourceSeen)
			isUnviewable := step.limit() != source.WithinLimits || step.View.Remarks().Failure != ""
			if isUnviewable || in.Existed && (step.Source != nil || mayBeFromHere) {
				return true
			}
		default:
		}
	}
	return false
}

// content is the data of a mirror, and all that comes and goes with it.
type content struct {
	data, fields payload.Payload
	// health has a reason and a message. They count only while the mirror is synced.
	health Verdict
	// depth is that of a merged mirror.
	depth  uint8
	origin v1alpha1.Origin
	copied definition.Copied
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
				return faultOf(step), content{}
			}
			if blocked == nil {
				blocked = step
			}
		}
	}
	switch {
	case blocked != nil:
		return faultOf(blocked), content{}
	case len(lacking) > 0:
		return Verdict{
			lacking[0], v1alpha1.ReasonSourceNotFound, Message(strings.Join(lacking, ", "), absence), true,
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
		data: view.Data, fields: view.Fields, health: Verdict{Reason: view.Remarks().Health}, origin: originAt(step),
		copied: definition.CopiedOf(view), copiedText: view.Copied,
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
	filter := spec.SourceResource.Filter
	if !sameObject(&spec.SourceResource, &previous.Spec.SourceResource) ||
		filter != "" && filter != previous.Spec.SourceResource.Filter ||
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
		Labels:      definition.Pick(in.Entry.CopyLabels, labels.Set(previous.Labels).Lookup),
		Annotations: definition.Pick(in.Entry.CopyAnnotations, labels.Set(previous.Annotations).Lookup),
	}}
}

// lastKnownFields returns those of the previous fields whose expressions have not changed.
func (in *Input) lastKnownFields() payload.Payload {
	before, now := in.Previous.Spec.Fields, in.Entry.Fields
	if maps.Equal(before, now) {
		return in.Previous.Fields
	}
	return in.Previous.Fields.Keep(func(name string) bool { return before[name] == now[name] })
}
