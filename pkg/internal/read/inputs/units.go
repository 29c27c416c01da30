package inputs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/plan"
)

const (
	// batchWait is how long units that changed together wait for each other, so that an entry can move between them.
	batchWait = time.Second
	// Units over this size are compiled one at a time, since that takes many times their size. Others pass them.
	largeUnitBytes = 64 << 10
)

// unitText is one version of a file or ConfigMap. An unchanged one is the same pointer.
type unitText struct {
	name   string
	object corev1.ObjectReference
	// modified orders the changes of all units, in the same way on every replica.
	modified int64
	size     int64
	compile  func() (*definition.Unit, error)
}

// listing is the current text of every unit, or why there is none.
type listing struct {
	texts []*unitText
	err   error
}

// noUnitsError is a listing's error that is no rejection if there never were any units.
type noUnitsError string

func (e noUnitsError) Error() string { return string(e) }

// Reload is the outcome of one new version of a unit.
type Reload struct {
	Unit   string
	Object corev1.ObjectReference
	// Err is nil if the version is accepted.
	Err error
}

// batch is the changes that were seen at one time.
type batch struct {
	started   time.Time
	compiling int
}

// version is a unitText, and what compiling it gave.
type version struct {
	*unitText
	batch *batch
	// tooLarge is set if the other units leave no room for its text, which is then not compiled.
	tooLarge bool
	done     bool
	compiled *definition.Unit
	err      error
}

type unit struct {
	// current is the version that was last decided on, and accepted the last good one. next is waiting for a decision.
	accepted, current, next *version
	rejection               error
	// deletion is set once the unit is gone.
	deletion  *batch
	compiling bool
	unknown   bool
}

// unitSet accepts or rejects each unit by itself. It is for one goroutine, and compiles on others.
type unitSet struct {
	maxBytes int64
	report   func(Reload)
	// compiled receives each version when it is done, for finish.
	compiled             chan *version
	smallSlot, largeSlot chan struct{}

	byName map[string]*unit
	// first is the batch of the first listing.
	first      *batch
	listingErr error
}

func newUnitSet(maxBytes int64, report func(Reload)) *unitSet {
	return &unitSet{
		maxBytes: maxBytes, report: report, byName: map[string]*unit{}, compiled: make(chan *version, 2),
		smallSlot: make(chan struct{}, 1), largeSlot: make(chan struct{}, 1),
	}
}

// update starts to compile the units that have changed.
func (s *unitSet) update(current listing) {
	changes := &batch{started: time.Now()}
	s.first = cmp.Or(s.first, changes)
	s.setListingError(current.err)
	present := map[string]bool{}
	left := s.maxBytes
	for _, text := range s.bySeniority(current.texts) {
		present[text.name] = true
		tooLarge := text.size > left
		if !tooLarge {
			left -= text.size
		}
		if s.byName[text.name] == nil {
			s.byName[text.name] = &unit{unknown: !s.hasAccepted()}
		}
		u := s.byName[text.name]
		u.deletion = nil
		if latest := cmp.Or(u.next, u.current); latest != nil && latest.unitText == text && latest.tooLarge == tooLarge {
			continue
		}
		if u.next != nil && !u.next.done {
			u.next.batch.compiling--
		}
		u.next = &version{unitText: text, batch: changes, tooLarge: tooLarge}
		changes.compiling++
		s.startCompiling(u)
	}
	for name, u := range s.byName {
		if !present[name] {
			u.deletion = cmp.Or(u.deletion, changes)
		}
	}
}

// bySeniority puts the texts that are in use first, and then the smallest.
func (s *unitSet) bySeniority(texts []*unitText) []*unitText {
	rank := func(text *unitText) int64 {
		if u := s.byName[text.name]; u != nil && u.accepted != nil && u.accepted.unitText == text {
			return -1
		}
		return text.size
	}
	return slices.SortedFunc(slices.Values(texts), func(a, b *unitText) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.name, b.name))
	})
}

func (s *unitSet) setListingError(err error) {
	if err != nil && fmt.Sprint(s.listingErr) != err.Error() {
		s.report(Reload{Err: s.explain(err)})
	}
	s.listingErr = err
}

// explain adds the cure if the last unit has gone.
func (s *unitSet) explain(err error) error {
	if IsUnconfigured(err) && s.hasAccepted() {
		return fmt.Errorf("%s any more; to serve nothing, apply one with no mirrors", err.Error())
	}
	return err
}

// IsUnconfigured reports whether a Reload's error only says that there is no configuration yet.
func IsUnconfigured(err error) bool {
	_, is := errors.AsType[noUnitsError](err)
	return is
}

func (s *unitSet) startCompiling(u *unit) {
	if u.compiling {
		return // finish starts the next.
	}
	u.compiling = true
	v, slot := u.next, s.smallSlot
	if v.size > largeUnitBytes && !v.tooLarge {
		slot = s.largeSlot
	}
	go func() {
		slot <- struct{}{}
		v.err = config.TooLargeError{Name: v.name, MaxBytes: s.maxBytes}
		if !v.tooLarge {
			v.compiled, v.err = v.compile()
		}
		<-slot
		s.compiled <- v
	}()
}

func (s *unitSet) finish(v *version) {
	u := s.byName[v.name]
	u.compiling = false
	if u.next != v {
		s.startCompiling(u)
		return
	}
	v.done = true
	v.batch.compiling--
}

func (s *unitSet) hasAccepted() bool {
	for _, u := range s.byName {
		if u.accepted != nil {
			return true
		}
	}
	return false
}

// decide applies the changes that are ready. It reports false until all of the first listing's are.
func (s *unitSet) decide() bool {
	if s.first == nil || s.first.compiling > 0 {
		return false
	}
	var candidates []*unit
	for _, u := range s.byName {
		if v := u.next; v != nil && v.done && (v.batch.compiling == 0 || time.Since(v.batch.started) > batchWait) {
			u.current, u.next = v, nil
		}
		if u.current != nil && u.deletion == nil {
			candidates = append(candidates, u)
		}
	}
	// If aliases make them too large together, the largest are rejected.
	slices.SortFunc(candidates, func(a, b *unit) int {
		return cmp.Or(cmp.Compare(a.current.compiledSize(), b.current.compiledSize()), byName(a, b))
	})
	hasDocuments := slices.ContainsFunc(candidates, func(u *unit) bool { return hasDocument(u.current) })
	left := s.maxBytes
	for _, u := range candidates {
		left -= u.current.compiledSize()
		switch err := u.current.err; {
		case err != nil:
			s.setVerdict(u, err)
		case left < 0:
			s.setVerdict(u, config.TooLargeError{Name: u.current.name, MaxBytes: s.maxBytes})
		case !hasDocuments && u.accepted != u.current:
			s.setVerdict(u, fmt.Errorf("%s: there is no document, only comments", u.current.name))
		default:
			s.setVerdict(u, nil)
		}
	}
	// Losing the last unit is taken for an accident, so deleted ones stay until another is in use.
	if slices.ContainsFunc(candidates, func(u *unit) bool { return hasDocument(u.accepted) }) {
		maps.DeleteFunc(s.byName, func(_ string, u *unit) bool { return u.isGone() })
	} else {
		maps.DeleteFunc(s.byName, func(_ string, u *unit) bool { return u.isGone() && u.accepted == nil })
	}
	return true
}

func byName(a, b *unit) int { return strings.Compare(a.current.name, b.current.name) }

func hasDocument(v *version) bool { return v != nil && v.err == nil && !v.compiled.Blank }

func (v *version) compiledSize() int64 {
	if v.err != nil {
		return 0
	}
	return v.compiled.Size
}

func (u *unit) isGone() bool { return u.deletion != nil && u.deletion.compiling == 0 && !u.compiling }

// setVerdict reports each version once, and again if its verdict changes.
func (s *unitSet) setVerdict(u *unit, rejection error) {
	v := u.current
	if v.batch != nil || (u.rejection == nil) != (rejection == nil) {
		s.report(Reload{Unit: v.name, Object: v.object, Err: rejection})
	}
	u.rejection, v.batch = rejection, nil
	if rejection == nil {
		u.accepted, u.unknown = v, false
	}
}

// describe fills in the units.
func (s *unitSet) describe(in *plan.Input) {
	decided := slices.DeleteFunc(slices.Collect(maps.Values(s.byName)), func(u *unit) bool { return u.current == nil })
	slices.SortFunc(decided, func(a, b *unit) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.accepted, a.current).modified, cmp.Or(b.accepted, b.current).modified),
			byName(a, b))
	})
	for _, u := range decided {
		described := plan.Unit{
			Name: u.current.name, Object: u.current.object, Rejected: u.rejection != nil || u.isGone(), Unknown: u.unknown,
		}
		if u.accepted != nil {
			described.Accepted = u.accepted.compiled
		}
		in.Units = append(in.Units, described)
	}
	switch {
	case s.hasAccepted():
	case s.listingErr == nil:
		in.Unconfigured = "no configuration has been accepted; the Events of its ConfigMaps say why"
	case IsUnconfigured(s.listingErr):
		in.Unconfigured = s.listingErr.Error()
	default:
		in.Unconfigured = s.listingErr.Error()
		in.Units = append(in.Units, plan.Unit{Name: "the configuration", Rejected: true, Unknown: true})
	}
}
