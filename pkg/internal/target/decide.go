package target

import (
	"cmp"
	"fmt"
	"slices"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/mirror"
)

// action is what has to be done to a target.
type action int

const (
	leave action = iota
	// write gives it the holder's content.
	write
	// amend keeps its content, less the hidden keys, and gives it the holder's marks.
	amend
	// remove deletes it, since the holder's source is gone.
	remove
	// abandon deletes it, or gives it to the successor, if the mirror that it names is known to be gone.
	abandon
	// poll reads an object that is in the way, which no watch covers.
	poll
)

// facts is all that a decision depends on.
type facts struct {
	key key
	// claims has the platform's first.
	claims []*claim
	// seen is nil if there is no such object. owner is zero if it is no target.
	seen  *summary
	owner Owner
	// lastContent is what this leader last saw recorded there.
	lastContent string
	// lastFailed is set if the last attempt was a write, and failed.
	lastFailed   bool
	installation installation
	// refusal says why a claim may not have such a target at all, or returns "".
	refusal func(*claim) string
}

// decision is an action, and the verdicts that hold whether or not it succeeds.
type decision struct {
	action action
	// succession is what abandon stands for if another mirror wants the target. It may be nil.
	succession *decision
	// holder is the claim that the action is for, or nil.
	holder   *claim
	next     header
	hidden   []string
	verdicts map[*claim]mirror.Verdict
}

func (d *decision) say(c *claim, reason, format string, args ...any) {
	d.verdicts[c] = mirror.Verdict{Reason: reason, Message: c.key.String() + " " + fmt.Sprintf(format, args...)}
}

func (f *facts) decide() *decision {
	d := &decision{verdicts: map[*claim]mirror.Verdict{}}
	holder := f.holder()
	for _, c := range f.claims {
		switch refusal := f.refusal(c); {
		case refusal != "":
			if c == holder && f.seen != nil && f.seen.record().Version == recordVersion {
				f.decideForRefused(d, c)
			}
			d.say(c, v1alpha1.ReasonInvalid, "%s", refusal)
		case c != holder:
			f.refuseRival(d, c, holder)
		case f.seen != nil && f.seen.record().Version > recordVersion:
			d.say(c, v1alpha1.ReasonConflict, "was written by a later release; upgrade, or delete it")
		case c.knowledge != awaited:
			f.decideFor(d, c)
		}
	}
	if holder == nil && f.seen != nil {
		f.decideUnclaimed(d)
	}
	return d
}

// holder returns the claim that the object belongs to, or would once it is made.
func (f *facts) holder() *claim {
	at := slices.IndexFunc(f.claims, func(c *claim) bool {
		if f.seen == nil {
			return !c.data.IsZero() && f.refusal(c) == ""
		}
		isHandedOver := f.seen.Annotations[v1alpha1.AnnotationTargetOf] == c.Mirror && f.seen.record().Version == 0
		return c.party() == f.owner.party() || isHandedOver
	})
	switch {
	case at >= 0:
		return f.claims[at]
	case f.seen == nil && len(f.claims) > 0:
		return f.claims[0]
	default:
		return nil
	}
}

func (f *facts) refuseRival(d *decision, c, holder *claim) {
	owner := f.owner
	if holder != nil {
		owner = holder.Owner
	}
	switch {
	case owner.Mirror == "":
		d.say(c, v1alpha1.ReasonConflict, "exists and is no target; delete it, or hand it over with the annotation %s=%s",
			v1alpha1.AnnotationTargetOf, c.Mirror)
	case owner.DeclaredBy != "":
		d.say(c, v1alpha1.ReasonConflict, "belongs to a tenant's mirror %.253q; choose another name, or delete it",
			owner.Mirror)
	default:
		d.say(c, v1alpha1.ReasonConflict, "belongs to the platform's mirror %.253q; choose another name, or delete it",
			owner.Mirror)
	}
}

func (f *facts) decideUnclaimed(d *decision) {
	before := f.seen.record()
	isOurs := before.Version == recordVersion && before.Installation != "" &&
		before.Installation == f.installation.of(f.owner)
	switch {
	case isOurs && f.owner.Mirror != "" && !before.Retain && f.seen.DeletionTimestamp == nil:
		d.action = abandon
		isSuccessor := func(c *claim) bool { return c.party().isTenant == f.owner.party().isTenant && f.refusal(c) == "" }
		if at := slices.IndexFunc(f.claims, isSuccessor); at >= 0 {
			d.succession = &decision{verdicts: map[*claim]mirror.Verdict{}}
			if f.claims[at].knowledge != awaited {
				f.decideFor(d.succession, f.claims[at])
			}
		}
	case f.seen.Labels[v1alpha1.LabelTarget] == "" && len(f.claims) > 0:
		d.action = poll
	}
}

func (f *facts) decideFor(d *decision, c *claim) {
	d.holder = c
	if f.seen == nil {
		f.decideCreation(d, c)
		return
	}
	before := f.seen.record()
	isFresh := c.knowledge == current && !c.lacksItemsOf(&before)
	switch {
	case c.knowledge == absent && !c.retains():
		if f.seen.DeletionTimestamp == nil {
			d.action = remove
		}
	case c.digest() != "" && (isFresh || c.digest() == before.Content && (!before.IsCut || !c.fromFields())):
		f.decideWrite(d, c, &before)
	default:
		f.decideAmendment(d, c, &before)
		switch {
		case isFresh:
			f.sayUnwritable(d, c)
		case before.IsCut || len(d.hidden) > 0:
			d.say(c, v1alpha1.ReasonPending, "lacks the keys that its entry has hidden or redefined, until there is live data")
		case c.knowledge == current || f.seen.Digest != before.Content:
			d.say(c, v1alpha1.ReasonPending, "is left as it is until each of its clusters has answered")
		case d.action == leave:
			d.say(c, v1alpha1.ReasonWritten, "is written")
		}
	}
}

// decideForRefused only ever takes away from a target that was allowed when it was written.
func (f *facts) decideForRefused(d *decision, c *claim) {
	d.holder, d.next, d.hidden = c, f.seen.header, c.redefinedKeys(f.seen.Keys, new(f.seen.record()))
	switch {
	case c.knowledge == absent && !c.retains() && f.seen.DeletionTimestamp == nil:
		d.action = remove
	case c.knowledge != awaited && len(d.hidden) > 0:
		d.action = amend
	}
}

func (f *facts) decideCreation(d *decision, c *claim) {
	switch {
	case c.knowledge == absent:
		d.say(c, v1alpha1.ReasonSourceNotFound, "is not written, since its source does not exist")
	case c.knowledge != current && (c.digest() == "" || c.digest() != f.lastContent):
		// An earlier leader may have deleted it, knowing more than this one.
		d.say(c, v1alpha1.ReasonPending, "is not written until there is live data")
	case c.digest() == "":
		f.sayUnwritable(d, c)
	default:
		d.action, d.next = write, f.written(c)
	}
}

func (f *facts) sayUnwritable(d *decision, c *claim) {
	if _, err := c.content(); err != nil {
		d.say(c, v1alpha1.ReasonInvalid, "cannot be written: %v", err)
	}
}

func (f *facts) decideWrite(d *decision, c *claim, before *record) {
	next := f.written(c)
	d.hidden = c.hiddenKeys(f.seen.Keys, before)
	switch {
	case f.seen.Digest == c.digest() && f.seen.Type == next.Type && f.seen.hasMarksOf(&next):
		d.say(c, v1alpha1.ReasonWritten, "is written")
	case f.lastFailed && (len(d.hidden) > 0 || before.Retain != c.retains()):
		f.decideAmendment(d, c, before) // A refusal of the new content must not keep the old on show.
	default:
		d.action, d.next = write, next
	}
}

func (f *facts) decideAmendment(d *decision, c *claim, before *record) {
	d.hidden = c.hiddenKeys(f.seen.Keys, before)
	if before.Version == 0 && len(d.hidden) == 0 {
		return // What was handed over becomes a target with its first data.
	}
	d.next = f.seen.marked(c, *before, f.installation.of(c.Owner))
	if len(d.hidden) > 0 || !f.seen.hasMarksOf(&d.next) {
		d.action = amend
	}
}

// written returns the header that goes with the claim's content.
func (f *facts) written(c *claim) header {
	h := cmp.Or(f.seen, &summary{}).header
	h.Namespace, h.Name, h.Type = f.key.namespace, f.key.name, c.spec.Target.Type
	return h.marked(c, c.record(new(h.record())), f.installation.of(c.Owner))
}

// amended takes the hidden keys out of the object as the host has it.
func (d *decision) amended(found *object) *object {
	next := d.next.record()
	isUnedited := found.digest() == next.Content
	for _, name := range d.hidden {
		delete(found.Text, name)
		delete(found.Binary, name)
	}
	if isUnedited {
		next.Content = found.digest()
	}
	isWhole := !d.holder.fromFields() && next.Content == d.holder.digest() // A redefined field is still to come.
	next.IsCut = (next.IsCut || len(d.hidden) > 0) && !isWhole
	return &object{d.next.withRecord(next), found.content}
}
