package health

import (
	"cmp"
	"slices"
	"strings"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// maxDepth is how far below the status its parts are searched for signs.
const maxDepth = 5

var (
	// summaries are the condition types that speak for a whole object.
	summaries = []string{
		"ready", "available", "healthy", "succeeded", "successful", "success", "complete", "completed", "established",
		"synced", "reconciled", "accepted", "admitted", "programmed", "valid", "deployed", "connected", "ok",
	}
	// phaseNames end the name of a member that holds a phase.
	phaseNames = []string{"phase", "state", "status", "health"}
	// pastOrWanted marks a member that is not about the present.
	pastOrWanted = []string{"last", "previous", "history", "timestamps", "transitions", "events", "desired", "spec"}
	// taskNames end the name of a kind that runs to completion.
	taskNames = []string{
		"job", "run", "task", "workflow", "backup", "restore", "build", "test", "migration", "experiment", "analysis",
	}
)

func endsIn(words, endings []string) bool {
	return len(words) > 0 && slices.Contains(endings, words[len(words)-1])
}

func isAboutPresent(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return slices.Contains(pastOrWanted, word) })
}

// isOtherObject holds for a copy of an object, whose status is its own.
func isOtherObject(part payload.Value) bool {
	return part.At("metadata").Kind() == '{' || part.At("generation") != nil
}

// conventions returns the worst sign in the source's status, and in its parts down to depth.
func (s *Source) conventions(depth int) Verdict {
	// A task that has succeeded may have retried some of its steps.
	if depth > 0 && s.isTask() && s.phaseSign(s.status.At("phase").Text()) == healthy {
		depth = 0
	}
	return worst(s.signs(s.status, depth), s.countSigns())
}

// signs returns the worst sign in a status, and in its parts down to depth.
func (s *Source) signs(status payload.Value, depth int) (sign Verdict) {
	for name, value := range status.Children() {
		words := wordsOf(string(name))
		switch kind := value.Kind(); {
		case !isAboutPresent(words):
		case string(name) == "conditions":
			sign = worst(sign, s.conditionSigns(status))
		case len(words) <= 2 && isErrorReport(words, value):
			sign = worst(sign, Verdict{v1alpha1.ReasonUnhealthy, "the status reports an error"})
		case kind == '"' && endsIn(words, phaseNames):
			sign = worst(sign, s.phaseSign(value.Text()))
		case len(words) > 0 && words[0] == "ready" && len(words) <= 2 && kind != 't' && kind != 'f' && kind != '{' &&
			kind != '[':
			sign = worst(sign, readySign(status, words[1:], value))
		case (kind == 't' || kind == 'f') && (len(words) == 1 || string(name) == "readyToUse"):
			sign = worst(sign, flagSign(words[0], kind == 't'))
		case (kind == '{' || kind == '[') && depth > 0:
			sign = worst(sign, s.partSigns(value, depth-1))
		}
	}
	return sign
}

// partSigns lets a part make the whole unhealthy, but not failed. Only its conditions can make the whole healthy,
// and only where the whole has none.
func (s *Source) partSigns(part payload.Value, depth int) (sign Verdict) {
	if part.Kind() == '[' {
		for _, element := range part.Children() {
			if element.Kind() == '{' {
				sign = worst(sign, s.partSigns(element, depth))
			}
		}
		return sign
	}
	if isOtherObject(part) {
		return sign
	}
	switch sign = s.signs(part, depth); {
	case sign.Reason == v1alpha1.ReasonFailed:
		sign.Reason = v1alpha1.ReasonUnhealthy
	case sign == healthy && (s.conditionSigns(part) != healthy || s.status.At("conditions") != nil):
		return Verdict{}
	}
	return sign
}

func (s *Source) conditionSigns(status payload.Value) (sign Verdict) {
	isReady := conditionOf(status, "Ready").isTrue()
	for c := range eachCondition(status.At("conditions")) {
		switch {
		case isReady && (c.kind == "Warning" || c.status == "Unknown" && !isSummary(c.words())): // These only advise.
		case c.isTrue() && (c.kind == "Accepted" || c.kind == "Admitted") && s.isTask():
		default:
			sign = worst(sign, conditionSign(c))
		}
	}
	return sign
}

func isSummary(words []string) bool { return len(words) == 1 && endsIn(words, summaries) }

func conditionSign(c condition) Verdict {
	words := c.words()
	means, hasFailed := meaningOf(words), meaningOf(wordsOf(c.reason)) == broken
	if endsIn(words, []string{"running", "active", "serving"}) { // Being idle is no fault.
		means = neutral
	}
	switch {
	case c.kind == "Progressing":
		return progressSign(c)
	case c.kind != "Ready" && c.object.At("severity").Text() == "Info":
		return Verdict{}
	case c.kind == "Succeeded" && c.isFalse(), c.isTrue() && (c.kind == "Stalled" || c.kind == "Failed"),
		c.isTrue() && hasFailed && slices.Contains([]string{"Complete", "Completed", "Finished"}, c.kind):
		return c.explain(v1alpha1.ReasonFailed)
	case c.isTrue() && isSummary(words):
		return healthy
	case means == good && !c.isTrue(),
		c.isFalse() && (means == neutral && hasFailed || c.object.At("severity").Text() == "Error"):
		return unmet(c)
	case means == busy && c.isTrue():
		return c.explain(v1alpha1.ReasonInProgress)
	case means >= troubled && c.isTrue():
		return c.explain(v1alpha1.ReasonUnhealthy)
	default:
		return Verdict{}
	}
}

// unmet is the Verdict on a condition that should be True and is not.
func unmet(c condition) Verdict {
	if meaningOf(wordsOf(c.reason)) == broken {
		return c.explain(v1alpha1.ReasonUnhealthy)
	}
	return c.explain(v1alpha1.ReasonInProgress)
}

// progressSign reads both uses of Progressing: True until the work is done, or True unless it has been given up.
func progressSign(c condition) Verdict {
	switch means := meaningOf(wordsOf(c.reason)); {
	case c.isFalse() && means == broken:
		return c.explain(v1alpha1.ReasonFailed)
	case c.isFalse(), c.isTrue() && means == good:
		return Verdict{}
	default:
		return c.explain(v1alpha1.ReasonInProgress)
	}
}

func (s *Source) phaseSign(phase string) Verdict {
	words := wordsOf(phase)
	switch means := meaningOf(words); {
	case means == broken:
		return because(v1alpha1.ReasonFailed, phase, "the phase is a failure")
	case means == troubled:
		return because(v1alpha1.ReasonUnhealthy, phase, "the phase is not a healthy one")
	case phase == "Accepted": // Other phases usually follow.
		return Verdict{}
	case means == good && (!s.isTask() || !endsIn(words, []string{"running", "active"})):
		if slices.ContainsFunc(words, isUnderWay) { // As in WaitingForReady.
			break
		}
		return healthy
	case means == neutral && !slices.ContainsFunc(words, isUnderWay):
		return Verdict{}
	}
	return because(v1alpha1.ReasonInProgress, phase, "the phase is not a final one")
}

func isUnderWay(word string) bool {
	return vocabulary[word] > good || vocabulary[word] == neutral && strings.HasSuffix(word, "ing")
}

func (s *Source) isTask() bool {
	return endsIn(wordsOf(s.kind), taskNames) || s.status.At("startTime") != nil || s.status.At("startedAt") != nil
}

// flagSign reads a member such as ready: true.
func flagSign(word string, isSet bool) Verdict {
	switch sumsUp := slices.Contains(summaries, word) || word == "pass" || word == "passed"; {
	case sumsUp && isSet:
		return healthy
	case sumsUp:
		return inProgress(word + " is false")
	case isSet && vocabulary[word] >= troubled:
		return Verdict{v1alpha1.ReasonUnhealthy, word + " is true"}
	default:
		return Verdict{}
	}
}

// readySign reads ready: "1/3", and a count such as readyMembers beside members, or ready beside size.
func readySign(status payload.Value, counted []string, value payload.Value) Verdict {
	all := status.At(cmp.Or(strings.Join(counted, ""), "size"))
	if ready, total, found := strings.Cut(value.Text(), "/"); found {
		value, all = payload.Value(ready), payload.Value(total)
	}
	want := numberOr(all, 0)
	return short(numberOr(value, want), want, "ready")
}

// isErrorReport holds for a member such as error or failureMessage that has content.
func isErrorReport(words []string, value payload.Value) bool {
	const emptyLength = len(`""`)
	kind := value.Kind()
	return len(words) > 0 && slices.Contains([]string{"error", "errors", "failure"}, words[0]) &&
		(len(words) == 1 || endsIn(words, []string{"message", "reason"})) &&
		(kind == '"' || kind == '[' || kind == '{') && len(value) > emptyLength
}

// countSigns compares only the counts that a status has, since some kinds keep none.
func (s *Source) countSigns() Verdict {
	status := s.status
	want := numberOr(s.spec.At("replicas"), numberOr(status.At("replicas"), 0))
	all := max(want, s.count("replicas"))
	return worst(
		short(numberOr(status.At("readyReplicas"), want), want, "ready"),
		short(numberOr(status.At("updatedReplicas"), all), all, "updated"),
		short(numberOr(status.At("availableReplicas"), want), want, "available"),
		short(max(all-s.count("unavailableReplicas"), 0), all, "available"),
	)
}
