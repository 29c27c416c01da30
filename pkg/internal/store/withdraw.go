package store

import (
	"cmp"
	"slices"
	"strings"

	"example.io/inputmirror/pkg/internal/model/naming"
)

// versionFloor holds the oldest versions that a namespace may be read at. Older ones would show withdrawn data.
type versionFloor struct{ snapshot, resume uint64 }

// sweep is the progress of applying a rule to the history, from its newest change to its oldest.
type sweep struct {
	// before is the version of the last change that has been looked at.
	before uint64
	// An object is in the log twice: as the result of one change, and as what the next one replaced.
	redacted map[*Object]*Object
}

// HideHistory sets the rule for which replaced objects may no longer be shown. A request that would be shown such
// an object gets ErrExpired. The rule is called with the store locked. SweepHistory applies it to the history so far.
func (s *Store) HideHistory(hidden func(*Object) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hidden, s.sweep = hidden, nil
	if hidden != nil {
		s.sweep = &sweep{before: s.log.latest() + 1, redacted: map[*Object]*Object{}}
	}
}

// SweepHistory does a short part of the work that HideHistory has left, and reports whether any remains.
func (s *Store) SweepHistory() (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweep == nil {
		return false
	}
	end, _ := slices.BinarySearchFunc(s.log.changes, s.sweep.before, func(c change, version uint64) int {
		return cmp.Compare(c.version, version)
	})
	start := max(end-readBatch, 0)
	for i := end - 1; i >= start; i-- {
		s.sweepChange(&s.log.changes[i])
	}
	if start > 0 {
		s.sweep.before = s.log.changes[start].version
		return true
	}
	if s.mustNotifyFollowers {
		s.mustNotifyFollowers = false
		s.commit(change{version: s.log.latest() + 1, withdraws: true})
	}
	s.sweep = nil
	return false
}

func (s *Store) sweepChange(c *change) {
	var current *Object
	if c.previous != nil && s.hidden(c.previous) {
		current, _ = s.objects.Get(c.previous)
	} else if s.sweep.redacted[c.next] == nil {
		return
	}
	s.log.account(*c, -1)
	if without := s.sweep.redacted[c.next]; without != nil {
		c.next = without
	}
	if original := c.previous; s.isWithdrawn(original, current) {
		s.withdraw(c)
		s.sweep.redacted[original], s.mustNotifyFollowers = c.previous, true
	}
	s.log.account(*c, 1)
}

// isWithdrawn reports whether a replaced object must be hidden from the history. It need not be if the current
// object shows everything that it did.
func (s *Store) isWithdrawn(replaced, current *Object) bool {
	return replaced != nil && !replaced.data.IsZero() && s.hidden != nil && s.hidden(replaced) &&
		(current == nil || !current.showsAllOf(replaced))
}

// withdraw keeps requests from being shown what c replaces. A watcher that has seen that object may still read on,
// unless it selects by content, and gets it without its data if the change is a deletion.
func (s *Store) withdraw(c *change) {
	if s.floors == nil {
		s.floors = map[string]versionFloor{}
	}
	namespace, _ := naming.SplitKey(c.previous.key)
	for _, affected := range [...]string{namespace, ""} {
		old := s.floors[affected]
		s.floors[affected] = versionFloor{max(old.snapshot, c.version), max(old.resume, c.previous.version)}
	}
	c.previous = c.previous.withoutContent()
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
