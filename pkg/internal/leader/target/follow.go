package target

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/plan"
)

// This file decides how a target follows the claim that holds it.

// comparison is a claim beside what the target holds.
type comparison struct {
	*facts
	claim  *claim
	before *record
	// withdrawn has the clusters of the record that may no longer be shown, and hidden the keys.
	withdrawn, hidden []string
	// hasLost is set if a cluster of the record is known to supply nothing now, and hasUnheard if one is not known to.
	hasLost, hasUnheard bool
	// lacksCluster is set if the claim does not read one of them.
	lacksCluster bool
}

func (f *facts) compare(c *claim) *comparison {
	x := &comparison{facts: f, claim: c.withBytes(f.record.Binary), before: f.record.completedFor(c, f.seen.Type)}
	held := x.before.asCopy(f.key)
	for _, cluster := range x.before.Clusters {
		if c.reads(cluster) {
			x.hasLost = x.hasLost || slices.Contains(c.Lacking, cluster)
			x.hasUnheard = x.hasUnheard || slices.Contains(c.Unheard, cluster)
			continue
		}
		switch x.lacksCluster = true; f.plan.StandingOf(c.entry, held, cluster) {
		case plan.Withdrawn:
			x.withdrawn = append(x.withdrawn, cluster)
		case plan.InDoubt:
			x.hasUnheard = true
		default:
			x.hasLost = true
		}
	}
	x.hasUnheard = x.hasUnheard || x.missesItem()
	// It is not known what an object that has been handed over was made from.
	x.hasUnheard = x.hasUnheard || x.before.Version == 0 && len(c.Unheard)+len(c.Partial) > 0
	x.hasLost = x.hasLost || c.IsGone && len(x.before.Clusters) == 0
	switch {
	case x.before.IsKept && c.retains() && !c.IsCurrent:
	case len(x.withdrawn) > 0:
		x.hidden = f.seen.Keys
	default:
		x.hidden = c.hiddenKeys(f.seen.Keys, x.before)
	}
	return x
}

// missesItem reports whether the target may have an item that the claim lacks only because its host cannot say.
func (x *comparison) missesItem() bool {
	c, isPartial := x.claim, func(cluster string) bool { return slices.Contains(x.claim.Partial, cluster) }
	if len(c.Partial) == 0 || x.before.Items == nil {
		return slices.ContainsFunc(x.before.Clusters, isPartial)
	}
	shown := sets.New(c.items()...)
	return slices.ContainsFunc(x.before.Items, func(item string) bool {
		cluster, object, _ := strings.Cut(item, "/")
		namespace, name, _ := strings.Cut(object, "/")
		return isPartial(cluster) && !shown.Has(item) &&
			!x.lacks(c.entry, cluster, types.NamespacedName{Namespace: namespace, Name: name})
	})
}

// isComplete reports whether the claim has a result with all that the target has from each cluster, or later.
func (x *comparison) isComplete() bool {
	c := x.claim
	return c.IsCurrent && !x.hasUnheard && (!c.IsRemembered || x.isInStep) &&
		(!c.HasStaleItems || x.isInStep && !c.HasStaleNews) && (!c.IsAwaited || len(x.hidden) > 0)
}

// hasSameContent holds for last known data too, which can then undo an edit by hand.
func (x *comparison) hasSameContent() bool {
	c := x.claim
	return !c.IsGone && c.digest() != "" && c.digest() == x.before.Content && (!x.before.IsCut || !c.fromFields())
}

func (f *facts) follow(d *decision, c *claim) {
	if d.holder = c; f.seen == nil {
		f.decideCreation(d, c.withBytes(f.last.binary))
		return
	}
	x := f.compare(c)
	d.isLoss, d.isWithdrawal, d.needsPlan = x.hasLost, len(x.hidden) > 0, d.needsPlan || x.lacksCluster
	d.needsRecheck = d.needsRecheck || x.hasUnheard && len(c.Partial) > 0
	isHeld, isGone := x.hasLost && !f.lossHasLasted, c.IsGone && !x.hasUnheard
	switch {
	case isGone && c.retains():
		x.decideRetention(d)
	case isGone && d.isWithdrawal && len(x.hidden) == len(f.seen.Keys):
		d.withdrawWhole(f)
		d.say(c, v1alpha1.ReasonPending, "is about to be deleted, since its source does not exist")
	case isGone && !isHeld && !f.isTerminating():
		d.action = remove
	case x.claim.digest() != "" && x.isComplete() && (!isHeld || d.isWithdrawal):
		x.decideWrite(d, x.claim.record())
	case x.hasSameContent():
		x.decideWrite(d, x.amendedRecord())
	default:
		x.decideAmendment(d)
		x.sayWhyUnwritten(d, isHeld)
	}
}

func (x *comparison) sayWhyUnwritten(d *decision, isHeld bool) {
	switch c := d.holder; {
	case x.isComplete() && x.claim.digest() == "":
		sayUnwritable(d, x.claim)
	case x.before.IsCut || len(x.hidden) > 0:
		d.say(c, v1alpha1.ReasonPending, "lacks the keys that its entry has hidden or redefined, until there is live data")
	case isHeld:
		d.say(c, v1alpha1.ReasonPending, "is left as it is for the grace period, in case what has gone comes back")
	case c.IsCurrent:
		d.say(c, v1alpha1.ReasonPending, "is left as it is until each of its clusters has answered")
	default:
		d.say(c, v1alpha1.ReasonPending, "is left as it is until there is live data")
	}
}

func sayUnwritable(d *decision, c *claim) {
	if _, err := c.content(); err != nil {
		d.say(d.holder, v1alpha1.ReasonInvalid, "cannot be written: %v", err)
	}
}

func (f *facts) decideCreation(d *decision, c *claim) {
	isComplete := c.IsCurrent && !c.IsAwaited && (!c.IsRemembered || f.isInStep) &&
		(len(c.Unheard)+len(c.Partial) == 0 || c.spec.Merge != v1alpha1.MergeAllClusters) &&
		(len(c.Partial) == 0 || len(c.suppliers()) > 0)
	switch {
	case f.installation.isAwaited(): // Without that in its record, it would never be deleted.
		if !f.installation.readAt.IsZero() {
			d.say(d.holder, v1alpha1.ReasonPending, "is not written yet: %v", f.installation.obstacle)
		}
	case c.IsGone && len(c.Partial) == 0:
		d.say(d.holder, v1alpha1.ReasonSourceNotFound, "is not written, since its source does not exist")
	case !isComplete && (c.digest() == "" || c.digest() != f.last.digest):
		// An earlier leader may have deleted it, knowing more than this one.
		d.say(d.holder, v1alpha1.ReasonPending, "is not written until there is live data")
	case c.digest() == "":
		sayUnwritable(d, c)
	default:
		h := cmp.Or(f.replaced, &header{}).withoutIdentity()
		h.Namespace, h.Name, h.Type = f.key.namespace, f.key.name, c.secretType()
		next := c.record()
		next.Type = c.entry.Target.Type
		d.action, d.next = write, f.marked(h, c, next)
	}
}

// decideRetention notes on the target that nothing more is to be taken from it, in case its cluster fails later.
func (x *comparison) decideRetention(d *decision) {
	x.before.IsKept, x.hidden, x.withdrawn, d.isWithdrawal = x.before.IsKept || len(x.hidden) > 0, nil, nil, false
	x.decideAmendment(d)
	d.say(d.holder, v1alpha1.ReasonSourceNotFound, "is retained, though its source does not exist")
}

// decideWrite takes the record of the claim's content.
func (x *comparison) decideWrite(d *decision, next record) {
	c, seen := x.claim, x.seen
	isRetyped := x.before.Type != c.entry.Target.Type && c.secretType() != seen.Type
	if next.Type = c.entry.Target.Type; isRetyped {
		next.Type = x.before.Type
	}
	d.next, d.hidden = x.marked(seen.header, c, next), x.hidden
	isWritten := seen.Digest == c.digest() && seen.hasMarksOf(&d.next)
	switch {
	case isRetyped && isWritten && x.isTerminating():
		d.say(d.holder, v1alpha1.ReasonPending, "gets its new type once the finalizers %.253q have let it go",
			seen.Finalizers)
	case isRetyped && !x.isTerminating() && (isWritten || x.refused == leave):
		next.Type = c.entry.Target.Type
		d.action, d.next = replace, x.marked(seen.header, c, next)
		d.next.Type = c.secretType()
	case !isWritten && x.refused == write && (len(x.hidden) > 0 || x.before.Retain != c.retains()):
		x.decideAmendment(d) // A refusal of the new content must not keep the old on show.
	case !isWritten:
		d.action = write
	case c.entry.Target.Type != "" && c.entry.Target.Type != seen.Type:
		d.say(d.holder, v1alpha1.ReasonInvalid, "has the data, but the type %.253q; delete it to have it made anew",
			seen.Type)
	default:
		d.say(d.holder, v1alpha1.ReasonWritten, "is written")
	}
}

func (x *comparison) decideAmendment(d *decision) {
	// What was handed over becomes a target with its first data.
	if x.before.Version == 0 && len(x.hidden) == 0 || len(x.hidden) > 0 && !x.withdrawalIsDue {
		return
	}
	d.next, d.hidden = x.marked(x.seen.header, x.claim, x.amendedRecord()), x.hidden
	if len(d.hidden) > 0 || !x.seen.hasMarksOf(&d.next) {
		d.action = amend
	}
}

// amendedRecord describes the content once it has nothing hidden.
func (x *comparison) amendedRecord() record {
	next := *x.before
	next.Clusters = slices.DeleteFunc(slices.Clone(next.Clusters), func(cluster string) bool {
		return slices.Contains(x.withdrawn, cluster)
	})
	next.Items = slices.DeleteFunc(slices.Clone(next.Items), func(item string) bool {
		cluster, _, _ := strings.Cut(item, "/")
		return slices.Contains(x.withdrawn, cluster)
	})
	if x.claim.isVague {
		next.Picked = nil
	}
	if next.Projection != "" {
		next.Projection = x.claim.projection()
	}
	if x.hasSameContent() { // So the entry gives it as it is now.
		now := x.claim.record()
		next.Source, next.Picked, next.Fields, next.IsCut = now.Source, now.Picked, now.Fields, false
		if next.Items == nil {
			next.Items = now.Items
		}
	}
	return next
}

// marked adds to a record what it says of the entry.
func (f *facts) marked(h header, c *claim, next record) header {
	next.Installation = cmp.Or(f.installation.of(c.Owner), f.record.Installation)
	next.Entry, next.DeclaredBy, next.Retain = f.installation.entryID(c.entry), c.DeclaredBy, c.retains()
	if f.installation.isAwaited() {
		next.Entry = f.record.Entry
	}
	next.ClusterSelector = plan.ClusterSelectorID(c.entry)
	if outcome := f.plan.OutcomeOf(c.entry.Tenant(), c.DeclaredBy); outcome != nil {
		next.Definition = outcome.UID
	}
	if next.Units = f.plan.UnitIDs(c.entry); next.Units == nil {
		next.Units = f.record.Units
	}
	return h.marked(c, next)
}

// amended takes the hidden keys out of the object as the host has it.
func (d *decision) amended(found *object) *object {
	next := d.next.record()
	if d.empties {
		return &object{d.next, emptyContent(found.Type)}
	}
	isUnedited := found.digest() == next.Content
	for _, name := range d.hidden {
		delete(found.Text, name)
		delete(found.Binary, name)
	}
	if isUnedited {
		next.Content = found.digest()
	}
	next.IsCut = next.IsCut || len(d.hidden) > 0
	return &object{d.next.withRecord(next), found.content}
}
