package target

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
)

// absentee is what is known of a target's mirror that makes no claim to it. That follows from the record and the plan
// alone, so it is the same for a leader that never saw the mirror. The zero value means that nothing is known.
type absentee struct {
	// standIn is the claim that the mirror would make, if some definition still gives a target this name.
	standIn *claim
	// isWithdrawn is set if the mirror is known to want the target no more.
	isWithdrawn bool
	// isWanted is set with isWithdrawn if only some of its clusters are. The target is then emptied, and stays.
	isWanted bool
}

// absenteeOf takes the mirror's claim to another target, or nil.
func (w *Writer) absenteeOf(f *facts, elsewhere *claimant) *absentee {
	if elsewhere != nil {
		return renamed(f, elsewhere)
	}
	name, held := types.NamespacedName{Namespace: f.key.namespace, Name: f.owner.Mirror}, f.record.asCopy(f.key)
	object := types.NamespacedName{Namespace: held.Source.Namespace, Name: held.Source.Name}
	d, hasMirror := writerOf(f, held)
	outcome := cmp.Or(f.plan.OutcomeOf(held.Tenant, held.DeclaredBy), &plan.Outcome{Declaration: &plan.Declaration{}})
	// Such a definition has no mirror that could say that it has renamed its target.
	if d == nil && outcome.IsLeftOut() && outcome.Accepted.Target != nil && held.CouldBeFrom(outcome.Accepted) {
		d, hasMirror = outcome.Accepted, true
	}
	why := w.mirrors.WhyMissing(name, d, object, f.record.Clusters)
	switch {
	case why.IsQueued || why.IsOrphan:
		return &absentee{}
	case d == nil:
		isGranted := func(cluster string) bool { return f.plan.IsGranted(held, cluster) }
		return &absentee{
			isWithdrawn: isKnownUnwanted(f, held),
			isWanted: outcome.InUse == nil && outcome.Invalid != "" && outcome.UID == f.record.Definition &&
				slices.ContainsFunc(f.record.Clusters, isGranted),
		}
	}
	c := standIn(f, d)
	held = f.record.completedFor(c, "").asCopy(f.key)
	standings := map[plan.Standing]int{}
	for _, cluster := range f.record.Clusters {
		standing := f.plan.StandingOf(d, held, cluster)
		if standings[standing]++; standing == plan.Read {
			c.spec.Clusters = append(c.spec.Clusters, v1alpha1.ClusterReference{Name: cluster})
		}
	}
	c.Lacking = why.Lacking
	c.Unheard = slices.DeleteFunc(why.Unheard, func(cluster string) bool { return !c.reads(cluster) })
	refusal := refusalOf(f.plan, d, held)
	if refusal == plan.Lost {
		c.Lacking, c.Unheard = f.record.Clusters, nil
	}
	c.IsGone = len(c.Unheard) == 0 && refusal != plan.InDoubt
	if why.IsNameLost || refusal == plan.Withdrawn || standings[plan.Withdrawn] == max(len(f.record.Clusters), 1) {
		return &absentee{isWithdrawn: true}
	}
	return &absentee{standIn: c, isWithdrawn: !hasMirror}
}

// renamed keeps the old target until the new one is written or another mirror has data for it, and takes
// from it what the entry hides meanwhile.
func renamed(f *facts, who *claimant) *absentee {
	kindIsGranted := f.plan.IsGranted(f.record.asCopy(f.key), "")
	becomesSecret := f.key.kind == v1alpha1.TargetConfigMap && who.claim.key.kind == v1alpha1.TargetSecret
	if who.verdict.Reason == v1alpha1.ReasonWritten || !kindIsGranted || becomesSecret {
		return &absentee{isWithdrawn: true}
	}
	c := who.claim.withoutData()
	c.key, c.IsGone, c.spec = f.key, c.IsGone && !c.retains(), new(*c.spec)
	c.spec.Target = new(*c.spec.Target)
	c.spec.Target.DeletionPolicy = v1alpha1.DeletionDelete
	return &absentee{standIn: c, isWithdrawn: slices.ContainsFunc(f.claims, func(c *claim) bool { return c.IsCurrent })}
}

// writerOf returns a definition that could give the target, or nil, and whether it could give the owner too.
func writerOf(f *facts, held *plan.Copy) (writer *definition.Definition, hasMirror bool) {
	values := naming.Values{SourceName: held.Source.Name}
	if held.Source.Namespace != config.AllNamespaces {
		values.SourceNamespace = held.Source.Namespace
	}
	for _, d := range f.plan.WritersOf(held, types.NamespacedName{Namespace: f.key.namespace, Name: f.key.name}) {
		switch {
		case d.Target.Kind != f.key.kind || !d.TargetNames.Bind(values).CouldRender(f.key.namespace, f.key.name):
		case d.Names.Bind(values).CouldRender(f.key.namespace, f.owner.Mirror):
			return d, true
		default:
			writer = d
		}
	}
	return writer, false
}

// isKnownUnwanted is for a target that no definition gives. One that cannot be read might still want it, if granted.
func isKnownUnwanted(f *facts, held *plan.Copy) bool {
	isRefused := func(cluster string) bool { return !f.plan.IsGranted(held, cluster) }
	switch outcome := f.plan.OutcomeOf(held.Tenant, held.DeclaredBy); {
	case held.Tenant == "":
		return !f.plan.MayLackUnits(held)
	case outcome == nil && !f.plan.TenantsUnknown,
		outcome != nil && (outcome.InUse != nil || outcome.UID != cmp.Or(f.record.Definition, outcome.UID)),
		outcome != nil && outcome.Accepted != nil && outcome.Invalid == "":
		return true
	default:
		return !f.plan.MayLackUnits(held) && (isRefused("") || slices.ContainsFunc(f.record.Clusters, isRefused))
	}
}

// refusalOf says what it means for a target that its MirrorDefinition is refused. It returns plan.Read if that is not.
func refusalOf(p *plan.Plan, d *definition.Definition, held *plan.Copy) plan.Standing {
	outcome := cmp.Or(p.OutcomeOf(d.Tenant(), d.DeclaredBy()), &plan.Outcome{InUse: d})
	isWithdrawn := func(ref config.ClusterRef) bool { return p.StandingOf(d, held, ref.Name) == plan.Withdrawn }
	isInDoubt := func(ref config.ClusterRef) bool { return p.StandingOf(d, held, ref.Name) == plan.InDoubt }
	switch {
	case outcome.RefusedFor == configv1alpha1.ReasonQuotaExceeded && len(held.Clusters) == 0:
		return plan.InDoubt
	case outcome.InUse != nil, outcome.RefusedFor == configv1alpha1.ReasonQuotaExceeded:
		return plan.Read
	case p.MayLackUnits(held):
		return plan.InDoubt
	case outcome.RefusedFor == configv1alpha1.ReasonNameClash, !p.IsGranted(held, ""),
		slices.ContainsFunc(d.Clusters, isWithdrawn):
		return plan.Withdrawn
	case slices.ContainsFunc(d.Clusters, isInDoubt):
		return plan.InDoubt
	default:
		return plan.Lost // A cluster that it lists has left.
	}
}

// standIn returns a claim that reads no cluster yet.
func standIn(f *facts, d *definition.Definition) *claim {
	wanted := &d.SourceResource
	spec := &v1alpha1.InputMirrorSpec{
		SourceResource: v1alpha1.SourceResource{
			APIVersion: wanted.APIVersion, Kind: wanted.Kind, Namespace: wanted.Namespace, Name: wanted.Name,
			Filter: wanted.Filter,
		},
		Projection: d.Projection, Fields: d.Fields, Merge: d.Merge, Target: d.Target,
	}
	if from := f.record.Picked; from != nil {
		spec.SourceResource.Namespace, spec.SourceResource.Name = from.Namespace, from.Name
	}
	c := &claim{key: f.key, Owner: Owner{f.owner.Mirror, d.DeclaredBy()}, entry: d, spec: spec}
	c.isVague = f.record.Picked == nil && d.SelectsMany()
	return c.measured()
}
