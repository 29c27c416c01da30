package store

import (
	"slices"
	"strings"

	"example.io/inputmirror/pkg/internal/model/naming"
)

// HideHistory sets the rule for which replaced objects may no longer be shown. They lose their content: see
// dropped.go. The rule is called with the store locked. SweepHistory applies it to the history so far.
func (s *Store) HideHistory(hidden func(*Object) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hidden, s.sweepBefore = hidden, 0
	if hidden != nil {
		s.sweepBefore = s.log.latest() + 1
	}
}

// SweepHistory does a short part of the work that HideHistory has left, and reports whether any remains.
func (s *Store) SweepHistory() (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweepBefore == 0 {
		return false
	}
	end, _ := slices.BinarySearchFunc(s.log.changes, s.sweepBefore, compareVersion)
	start := max(end-readBatch, 0)
	for i := end - 1; i >= start; i-- {
		s.sweepChange(i)
	}
	if start > 0 {
		s.sweepBefore = s.log.changes[start].version
		return true
	}
	if s.mustNotifyFollowers {
		s.mustNotifyFollowers = false
		s.commit(change{version: s.log.latest() + 1, withdraws: true})
	}
	s.sweepBefore = 0
	return false
}

func (s *Store) sweepChange(at int) {
	replaced := s.log.changes[at].previous
	if replaced == nil || !s.hidden(replaced) {
		return
	}
	if current, _ := s.objects.Get(replaced); s.isWithdrawn(replaced, current) {
		s.log.edit(at, s.withdraw)
		s.mustNotifyFollowers = true
	}
}

// isWithdrawn reports whether a replaced object must be hidden from the history. It need not be if the current
// object shows everything that it did.
func (s *Store) isWithdrawn(replaced, current *Object) bool {
	return replaced != nil && !replaced.data.IsZero() && s.hidden != nil && s.hidden(replaced) &&
		(current == nil || !current.showsAllOf(replaced))
}

// withdraw hides what c replaces, and all earlier versions of that object.
func (s *Store) withdraw(c *change) {
	if s.floors == nil {
		s.floors = map[string]uint64{}
	}
	if s.log.withdrawn == nil {
		s.log.withdrawn = map[string]uint64{}
	}
	namespace, _ := naming.SplitKey(c.previous.key)
	for _, affected := range [...]string{namespace, ""} {
		s.floors[affected] = max(s.floors[affected], c.version)
	}
	s.log.withdrawn[c.previous.key] = max(s.log.withdrawn[c.previous.key], c.previous.version)
	c.previous = c.previous.withoutContent()
}

func (l *log) isWithdrawn(o *Object) bool { return o != nil && o.version <= l.withdrawn[o.key] }

// shown returns a change as readers may see it.
func (l *log) shown(c change) change {
	if l.isWithdrawn(c.previous) && !c.previous.lacksContent {
		c.previous = c.previous.withoutContent()
	}
	if l.isWithdrawn(c.next) {
		c.next, c.isSkipped = c.next.withoutContent(), c.version > l.term
	}
	return c
}

func (o *Object) showsAllOf(other *Object) bool {
	if o.data != other.data || o.fields != other.fields && !other.fields.IsZero() {
		return false
	}
	// The server's own labels and annotations reveal nothing of a source.
	for key, value := range (*objectLabels)(other).all {
		if o.Label(key) != value && !strings.HasPrefix(key, ownLabelPrefix) {
			return false
		}
	}
	if !strings.Contains(other.metadataTemplate(), annotationsOpening) {
		return true
	}
	own := o.Metadata().Annotations
	for key, value := range other.Metadata().Annotations {
		if own[key] != value && !strings.HasPrefix(key, ownLabelPrefix) {
			return false
		}
	}
	return true
}
