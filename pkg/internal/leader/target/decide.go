package target

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/plan"
)

// This file decides whose a target is. See follow.go for what is then done to it.

// action is what has to be done to a target.
type action int

const (
	leave action = iota
	// write gives it the holder's content.
	write
	// replace deletes it and writes it again, with another type.
	replace
	// amend keeps its content, less the hidden keys, and gives it the holder's marks.
	amend
	remove
	// poll reads an object that is in the way, which no watch covers.
	poll
)

// facts is all that a decision depends on.
type facts struct {
	key key
	// claims has the platform's first.
	claims []*claim
	// seen is nil if there is no such object. owner is zero if it is no target.
	seen   *summary
	record record
	owner  Owner
	// absentee is what is known of the owner, if the object is ours to delete and the owner makes no claim to it.
	absentee *absentee
	memory
	// isInStep is claimant.isInStep, of the owner.
	isInStep bool
	// lossHasLasted and withdrawalIsDue say that the waits of decision.isLoss and decision.isWithdrawal are over.
	lossHasLasted, withdrawalIsDue bool
	// mayBeWithdrawn is set during a withdrawal, or if a plan has concerned the target since its last attempt.
	mayBeWithdrawn bool

	installation installation
	plan         *plan.Plan
	// refusal says why a claim may not have such a target at all, or returns "".
	refusal func(*claim) string
	// lacks is Mirrors.Lacks.
	lacks func(d *definition.Definition, cluster string, object types.NamespacedName) bool
}

// memory is what this leader knows of a target beyond what the host shows.
type memory struct {
	// last describes the content that it had when it last existed, and replaced is its header while it is being replaced.
	last     lastContent
	replaced *header
	// refused is the action of the last attempt, if the host refused that for a cause that will last.
	refused action
}

// lastContent has those fields of a record.
type lastContent struct {
	digest string
	binary []string
}

// decision is an action, and the verdicts that hold whether or not it succeeds.
type decision struct {
	action action
	// holder is the claim that the action is for, or nil.
	holder *claim
	next   header
	hidden []string
	// empties is set if an amendment is to leave nothing.
	empties bool
	// isLoss is set if data has gone by itself. The target follows once that has lasted for the grace period.
	isLoss bool
	// isWithdrawal is set if the target has data that may no longer be shown. Unless new data takes its place, it goes
	// after withdrawalDelay.
	isWithdrawal bool
	// needsPlan is set if another plan could change the decision without changing a claim.
	needsPlan bool
	// needsRecheck is set if a cluster's answer could.
	needsRecheck bool
	verdicts     map[*claim]mirror.Verdict
}

func newDecision() *decision { return &decision{verdicts: map[*claim]mirror.Verdict{}} }

func (d *decision) say(c *claim, reason, format string, args ...any) {
	d.verdicts[c] = mirror.Verdict{Reason: reason, Message: c.key.String() + " " + fmt.Sprintf(format, args...)}
}

func (f *facts) decide() *decision {
	d, holder := newDecision(), f.holder()
	for _, c := range f.claims {
		switch refusal := f.refusal(c); {
		case refusal != "":
			if c == holder && f.record.Version == recordVersion {
				f.follow(d, c.withoutData()) // This only takes away from a target that was allowed when it was written.
				d.holder = c
			}
			d.say(c, v1alpha1.ReasonInvalid, "%s", refusal)
		case c != holder:
			f.refuseRival(d, c, holder)
		case f.record.Version > recordVersion:
			d.say(c, v1alpha1.ReasonConflict, "was written by a later release; upgrade, or delete it")
		case f.seen != nil && f.seen.UID == c.originUID && c.originUID != "":
			d.say(c, v1alpha1.ReasonInvalid, "is the mirror's own source; choose another name")
		default:
			f.follow(d, c)
		}
	}
	switch {
	case holder != nil || f.seen == nil:
	case f.absentee != nil:
		f.decideUnclaimed(d)
	case f.seen.Labels[v1alpha1.LabelTarget] == "" && len(f.claims) > 0:
		d.action = poll
	}
	return d
}

// withoutData returns a claim that can only take from a target.
func (c *claim) withoutData() *claim {
	return (&claim{
		key: c.key, Owner: c.Owner, entry: c.entry, spec: c.spec,
		Evidence: mirror.Evidence{IsGone: c.IsGone, Unheard: c.Unheard, Lacking: c.Lacking, Partial: c.Partial},
	}).measured()
}

// holder returns the claim that the object belongs to, or would once it is made.
func (f *facts) holder() *claim {
	at := slices.IndexFunc(f.claims, func(c *claim) bool {
		if f.seen == nil {
			return !c.data.IsZero() && !c.IsGone && f.refusal(c) == ""
		}
		isHandedOver := f.seen.Annotations[v1alpha1.AnnotationTargetOf] == c.Mirror && f.record.Version == 0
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

// isOursToDelete is false for what another installation has left, and for what is retained.
func (f *facts) isOursToDelete() bool {
	r := &f.record
	return r.Version == recordVersion && r.Installation != "" && r.Installation == f.installation.of(f.owner) &&
		f.owner.Mirror != "" && !r.Retain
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

// decideUnclaimed gives the object to another mirror that wants it, where it would otherwise be deleted.
func (f *facts) decideUnclaimed(d *decision) {
	a := f.absentee
	at := slices.IndexFunc(f.claims, func(c *claim) bool {
		return c.party().isTenant == f.owner.party().isTenant && f.refusal(c) == ""
	})
	d.needsPlan, d.needsRecheck = true, true
	switch {
	case a.standIn != nil && (!a.isWithdrawn || at < 0):
		f.follow(d, a.standIn)
	case a.isWithdrawn:
		d.withdrawWhole(f)
		if at >= 0 {
			d.say(f.claims[at], v1alpha1.ReasonPending, "is about to pass from the mirror %.253q", f.owner.Mirror)
		}
	}
	if d.action == remove && at >= 0 {
		d.action = leave
		delete(d.verdicts, f.claims[at])
		f.follow(d, f.claims[at])
	}
}

// withdrawWhole empties a target that a finalizer keeps, or that the host will not delete.
func (d *decision) withdrawWhole(f *facts) {
	isWanted := f.absentee != nil && f.absentee.isWanted
	switch d.isWithdrawal = true; {
	case !f.withdrawalIsDue:
	case (isWanted || f.isTerminating() || f.refused == remove) && f.seen.Digest != emptyContent(f.seen.Type).digest():
		d.action, d.next, d.hidden, d.empties = amend, f.seen.header, f.seen.Keys, true
	case !isWanted && !f.isTerminating():
		d.action = remove
	}
}

func (f *facts) isTerminating() bool { return f.seen != nil && f.seen.DeletionTimestamp != nil }
