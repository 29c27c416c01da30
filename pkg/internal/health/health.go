// Package health says whether a source object has done what its spec asks. The answer is one of a few fixed reasons,
// so that it shows nothing that a projection hides.
package health

import (
	"strconv"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/payload"
)

// Source is the parts of an object that its health depends on.
type Source struct {
	kind                   string
	apiVersion             string
	metadata, spec, status payload.Value
}

// Read finds those parts.
func Read(object payload.Value) *Source {
	s := &Source{}
	for name, value := range object.Children() {
		switch string(name) {
		case "apiVersion":
			s.apiVersion = value.Text()
		case "kind":
			s.kind = value.Text()
		case "metadata":
			s.metadata = value
		case "spec":
			s.spec = value
		case "status":
			s.status = value
		}
	}
	return s
}

// IsUnobserved reports whether the status is known to be about an earlier spec. check is the expression, if any.
func (s *Source) IsUnobserved(check string) bool {
	generation := string(s.metadata.At("generation"))
	if observed := s.status.At("observedGeneration"); generation == "" || observed != nil {
		return generation != "" && strings.Trim(string(observed), `"`) != generation && isNumber(observed)
	}
	// Some controllers say it in their conditions only.
	hasOld, hasCurrent := false, false
	for _, condition := range s.status.At("conditions").Children() {
		observed := string(condition.At("observedGeneration"))
		isOld, name := observed != "" && observed != generation, condition.At("type").Text()
		// One that does not decide the health may be left from an earlier spec.
		if isOld && (name == "Ready" || strings.Contains(check, "'"+name+"'") || strings.Contains(check, `"`+name+`"`)) {
			return true
		}
		hasOld, hasCurrent = hasOld || isOld, hasCurrent || observed == generation
	}
	return hasOld && !hasCurrent || s.apiVersion == "apps/v1" || s.kind == "PodDisruptionBudget"
}

// isNumber is false for the hash that a few controllers put there. Some quote the number.
func isNumber(value payload.Value) bool {
	_, err := strconv.ParseInt(strings.Trim(string(value), `"`), 10, 64)
	return err == nil
}

// Reason applies the rules of kstatus, which counts a failed Pod and a running Job as done. Here they are not healthy.
func (s *Source) Reason() string {
	if s.kind == "InputMirror" && s.apiVersion == v1alpha1.SchemeGroupVersion.String() {
		if healthy := s.condition(v1alpha1.ConditionHealthy); healthy != nil {
			return upstreamReason(healthy.At("reason").Text())
		}
	}
	result, err := status.Compute(s.unstructured())
	switch {
	case err != nil:
		return v1alpha1.ReasonUnhealthy
	case result.Status == status.TerminatingStatus:
		return v1alpha1.ReasonTerminating
	case result.Status == status.FailedStatus,
		s.apiVersion == "v1" && s.kind == "Pod" && s.status.At("phase").Text() == "Failed":
		return v1alpha1.ReasonFailed
	case result.Status != status.CurrentStatus, s.apiVersion == "batch/v1" && s.kind == "Job" && !s.has("Complete"):
		return v1alpha1.ReasonInProgress
	default:
		return v1alpha1.ReasonHealthy
	}
}

// upstreamReason repeats the reason of a mirror on another host, if it is one of the fixed ones.
func upstreamReason(reason string) string {
	switch reason {
	case v1alpha1.ReasonHealthy, v1alpha1.ReasonInProgress, v1alpha1.ReasonFailed, v1alpha1.ReasonTerminating,
		v1alpha1.ReasonGenerationNotObserved:
		return reason
	default:
		return v1alpha1.ReasonUnhealthy
	}
}

func (s *Source) has(conditionType string) bool {
	return s.condition(conditionType).At("status").Text() == "True"
}

func (s *Source) condition(conditionType string) payload.Value {
	for _, condition := range s.status.At("conditions").Children() {
		if condition.At("type").Text() == conditionType {
			return condition
		}
	}
	return nil
}

// unstructured leaves out the large parts that kstatus never reads, such as Pod templates.
func (s *Source) unstructured() *unstructured.Unstructured {
	shallow := func(object payload.Value) map[string]any {
		members := map[string]any{}
		for name, value := range object.Children() {
			if kind := value.Kind(); kind != '{' && kind != '[' || string(name) == "updateStrategy" {
				members[string(name)] = decode(value)
			}
		}
		return members
	}
	fields := map[string]any{
		"apiVersion": s.apiVersion, "kind": s.kind, "metadata": shallow(s.metadata), "spec": shallow(s.spec),
	}
	if members, ok := decode(s.status).(map[string]any); ok {
		// IsUnobserved has checked it, and kstatus fails on one that is not a number.
		if _, isNumber := members["observedGeneration"].(int64); !isNumber {
			delete(members, "observedGeneration")
		}
		fields["status"] = members
	}
	return &unstructured.Unstructured{Object: fields}
}

func decode(value payload.Value) any {
	switch value.Kind() {
	case '{':
		members := map[string]any{}
		for name, member := range value.Children() {
			members[string(name)] = decode(member)
		}
		return members
	case '[':
		elements := []any{}
		for _, element := range value.Children() {
			elements = append(elements, decode(element))
		}
		return elements
	case '"':
		return value.Text()
	case 't', 'f':
		return value.Kind() == 't'
	}
	if whole, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return whole
	}
	return nil // kstatus reads no fraction.
}
