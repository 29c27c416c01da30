package health

import (
	"slices"
	"strings"
	"unicode"
)

// maxWordLength bounds what a message shows of a source.
const maxWordLength = 64

func isWord(text string) bool {
	isOther := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) }
	return text != "" && len(text) <= maxWordLength && !strings.ContainsFunc(text, isOther)
}

// meaning is what a phase, or the type or reason of a condition, says in English.
type meaning uint8

const (
	neutral meaning = iota
	good
	// busy will pass, troubled may, and broken is a failure.
	busy
	troubled
	broken
)

var vocabulary = index(map[meaning]string{
	good: "ready available healthy succeeded success successful complete completed established synced synchronized " +
		"reconciled accepted admitted programmed resolved bound active running serving valid deployed installed " +
		"provisioned applied approved issued ok green online operational connected stable normal passed passing",
	busy: "pending progressing progress reconciling creating updating upgrading provisioning initializing starting " +
		"installing deploying waiting scaling rolling restarting migrating restoring recovering remediating issuing " +
		"deleting terminating stopping queued",
	troubled: "degraded unhealthy unavailable unreachable unready unschedulable unresolved unsuccessful unknown " +
		"warning warn offline down disconnected red yellow missing mismatch blocked conflict conflicted pressure " +
		"stopped suspended paused disabled inactive terminated expired outdated incomplete insufficient " +
		"unbound recoverable",
	broken: "fail failed failing failure error errored err fatal invalid rejected denied refused " +
		"aborted canceled cancelled stalled crash crashed broken lost exceeded timeout unrecoverable misconfigured " +
		"terminal backoff reverted",
})

func index(lists map[meaning]string) map[string]meaning {
	meanings := map[string]meaning{}
	for means, list := range lists {
		for word := range strings.FieldsSeq(list) {
			meanings[word] = means
			if means >= troubled {
				meanings[word+"s"] = means
			}
		}
	}
	return meanings
}

// phrases are read as one word.
var phrases = strings.NewReplacer(
	"up to date", "ok", "out of sync", "outdated", "in sync", "ok", "resolved refs", "resolved", "timed out", "timeout",
	"scaling down", "scaling", "scaling up", "scaling", "rolling out", "rolling", "rolling update", "rolling",
	"rolled back", "reverted", "back off", "backoff",
)

// wordsOf splits CamelCase and other names into lowercase words. It gives none for text that is too long for a name.
func wordsOf(name string) []string {
	if len(name) > 2*maxWordLength {
		return nil
	}
	var spaced strings.Builder
	runes := []rune(name + " ")
	for i, r := range runes[:len(runes)-1] {
		if i > 0 && unicode.IsUpper(r) && (unicode.IsLower(runes[i-1]) || unicode.IsLower(runes[i+1])) {
			spaced.WriteByte(' ')
		}
		if !unicode.IsLetter(r) {
			r = ' '
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.Fields(phrases.Replace(strings.Join(strings.Fields(spaced.String()), " ")))
}

// meaningOf is good for BackupSucceeded, troubled for NotReady, broken for FailedScale, and neutral for NoErrors.
func meaningOf(words []string) meaning {
	if len(words) == 0 {
		return neutral
	}
	last, strongest := vocabulary[words[len(words)-1]], neutral
	for _, word := range words {
		strongest = max(strongest, vocabulary[word])
	}
	isNegated := slices.ContainsFunc(words, func(word string) bool { return word == "not" || word == "no" })
	switch {
	case isNegated && strongest > good:
		return neutral
	case isNegated, words[0] == "partially" && last != broken:
		return troubled
	case last == good:
		return good
	case strongest >= troubled:
		return strongest
	default:
		return last
	}
}
