package status

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/gate"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// counter makes one gate.Tally.
type counter struct {
	*Status
	gate.Tally
	current *plan.Plan
	picks   store.Selection
	wanted  store.Selection
	// byDigest has the groups in the gate's scope, and byOrigin those by a mirror's definition and cluster labels.
	byDigest map[string][]*plan.Group
	byOrigin map[[2]string]*plan.Group
	// digests are those of the picked entries. groups has the fault, if any, of each group with a picked mirror.
	digests sets.Set[string]
	groups  map[*plan.Group]gate.Holdout
	// failures are kept apart from the other holdouts, since they go first.
	failures []gate.Holdout
}

// Tally counts the mirrors that are picked, and have one of the names if there are any.
func (s *Status) Tally(picks store.Selection, names []string, wanted fields.Selector) *gate.Tally {
	c := &counter{
		Status: s, current: s.currentPlan(), picks: picks,
		wanted:   store.Select("", nil, wanted).Within(picks.Job()),
		byDigest: map[string][]*plan.Group{}, byOrigin: map[[2]string]*plan.Group{},
		digests: sets.New[string](), groups: map[*plan.Group]gate.Holdout{},
	}
	for _, g := range groupsIn(c.current, picks) {
		c.byDigest[g.Digest] = append(c.byDigest[g.Digest], g)
		for i := range g.Steps {
			c.byOrigin[[2]string{g.Digest, naming.LabelValue(g.Steps[i].Cluster.Name)}] = g
		}
	}
	snapshot, named, found := s.mirrors.Current(), sets.New(names...), sets.New[string]()
	for o := range snapshot.Objects(picks, "") {
		if _, name := naming.SplitKey(o.Key()); len(names) == 0 || named.Has(name) {
			found.Insert(name)
			c.countMirror(o)
		}
	}
	for _, name := range sets.List(named.Difference(found)) {
		c.hold(gate.Holdout{Name: name, Reason: gate.ReasonNoMirror, Message: "there is no such mirror"})
	}
	if len(names) == 0 {
		c.countMirrorsWithUnknownLabels(snapshot)
		c.countClusters()
		c.findDiscoveryGaps()
	}
	c.findBlockers()
	c.Kind, c.ResourceVersion = gate.TallyKind, strconv.FormatUint(snapshot.Version(), 10)
	c.Holdouts = append(c.failures, c.Holdouts...)
	c.Holdouts = c.Holdouts[:min(len(c.Holdouts), gate.MaxHoldouts)]
	return &c.Tally
}

func (c *counter) hold(h gate.Holdout) {
	if c.Total++; len(c.Holdouts) < gate.MaxHoldouts {
		c.Holdouts = append(c.Holdouts, h)
	}
}

// groupOf returns nil for a mirror of a definition that is no longer in use.
func (c *counter) groupOf(o *store.Object) *plan.Group {
	digest := o.Label(v1alpha1.LabelDefinition)
	if g := c.byOrigin[[2]string{digest, o.Label(v1alpha1.LabelCluster)}]; g != nil {
		return g
	}
	for _, g := range c.byDigest[digest] {
		if g.Pattern.CouldRender(naming.SplitKey(o.Key())) {
			return g
		}
	}
	return nil
}

// pick returns the group's first fault. Its mirrors may not show that yet, as after a failover.
func (c *counter) pick(g *plan.Group) gate.Holdout {
	known, found := c.groups[g]
	for i := 0; i < len(g.Steps) && !found && known.Reason == "" && (len(g.Steps) == 1 || g.Merge != ""); i++ {
		if fault, _ := c.faultOf(&g.Steps[i]); fault != (source.Fault{}) {
			known = gate.Holdout{Reason: fault.Reason, Message: mirror.Message(g.Steps[i].Cluster.Name, fault.Cause)}
		}
	}
	if !found && len(g.Steps) > 1 && g.HasFixedName() && g.Merge == "" {
		for _, verdict := range c.problemVerdicts(g) {
			known = gate.Holdout{Reason: verdict.Reason, Message: verdict.Message}
		}
	}
	c.groups[g] = known
	return known
}

func (c *counter) nameOf(o *store.Object) string {
	if _, name := naming.SplitKey(o.Key()); c.picks.Namespace() != "" {
		return name
	}
	return o.Key()
}

func conditionOf(o *store.Object, kind string) gate.Holdout {
	if found := meta.FindStatusCondition(conditionsOf(o), kind); found != nil {
		return gate.Holdout{Reason: found.Reason, Message: found.Message}
	}
	return gate.Holdout{Reason: v1alpha1.ReasonPending}
}

func conditionsOf(o *store.Object) []metav1.Condition {
	type conditions struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	return store.Decode[conditions](o).Status.Conditions
}

func (c *counter) countMirror(o *store.Object) {
	g, name := c.groupOf(o), c.nameOf(o)
	why := gate.Holdout{Reason: v1alpha1.ReasonPending, Message: "its entry has changed"}
	c.digests.Insert(o.Label(v1alpha1.LabelDefinition))
	if g != nil {
		if why = c.pick(g); g.Merge != "" {
			c.Merged = name
		}
		if g.DataOnly {
			c.DataOnly = name
		}
	}
	isSynced, matches := o.Label(v1alpha1.LabelSynced) == "true", c.wanted.Matches(o)
	switch isUnhealthy := o.Label(v1alpha1.LabelHealthy) == "false"; {
	// A merged mirror's health may be known to be bad while it is not synced.
	case matches && isUnhealthy && g != nil && (why.Reason == "" || g.Merge != ""):
		why = conditionOf(o, v1alpha1.ConditionHealthy)
	case !isSynced:
		why = conditionOf(o, v1alpha1.ConditionSynced)
	case why.Reason != "":
	case !matches:
		why = gate.Holdout{Reason: gate.ReasonNoMatch, Message: c.wanted.DescribeMismatch(o)}
	default:
		c.Total, c.Done = c.Total+1, c.Done+1
		return
	}
	if why.Name = name; why.Reason != v1alpha1.ReasonFailed {
		c.hold(why)
	} else if c.Total, c.Failed = c.Total+1, c.Failed+1; len(c.failures) < gate.MaxHoldouts {
		c.failures = append(c.failures, why)
	}
}

// countMirrorsWithUnknownLabels is for a source that a picked entry cannot show, on a cluster that it can read.
func (c *counter) countMirrorsWithUnknownLabels(snapshot *store.Snapshot) {
	for o := range snapshot.Objects(c.picks.WithUnknownLabels(), "") {
		if !o.Data().IsZero() || c.picks.Matches(o) || !c.digests.Has(o.Label(v1alpha1.LabelDefinition)) {
			continue
		}
		if g := c.groupOf(o); g != nil && !slices.ContainsFunc(g.Steps, c.isDown) {
			c.countMirror(o)
		}
	}
}

func (c *counter) isDown(step plan.Step) bool {
	fault, _ := c.faultOf(&step)
	return fault != source.Fault{}
}

// pickedGroups also picks each entry that the selector matches by its own labels, even if it has no mirror.
func (c *counter) pickedGroups(terms labels.Requirements) (picked []*plan.Group) {
	for digest, groups := range c.byDigest {
		isSure := func(g *plan.Group) bool {
			return slices.ContainsFunc(g.Steps, func(step plan.Step) bool {
				return fitOf(g.Definition, step.Cluster.Name, step.ClusterLabels, terms) == always
			})
		}
		if c.digests.Has(digest) || slices.ContainsFunc(groups, isSure) {
			c.digests.Insert(digest)
			picked = append(picked, groups...)
		}
	}
	return picked
}

// countClusters adds each cluster of a picked entry whose state no picked mirror stands for.
func (c *counter) countClusters() {
	terms, covered := c.picks.LabelTerms(), sets.New[string]()
	for g := range c.groups {
		for i := range g.Steps {
			covered.Insert(g.Steps[i].Cluster.Name)
		}
	}
	picked, lacking := c.pickedGroups(terms), map[string]gate.Holdout{}
	for cluster, problem := range skippedBy(c.current, picked, c.picks) {
		lacking[cluster] = gate.Holdout{Reason: problem.Reason, Message: problem.Message}
	}
	c.findUnseenSources(terms, lacking)
	for _, g := range picked {
		known, hasMirror := c.groups[g]
		for i := range g.Steps {
			step := &g.Steps[i]
			cluster := step.Cluster.Name
			switch fault, mayLackObjects := c.faultOf(step); {
			case fitOf(g.Definition, cluster, step.ClusterLabels, terms) == never, known.Reason != "":
			case fault != source.Fault{}:
				lacking[cluster] = gate.Holdout{Reason: fault.Reason, Message: fault.Cause}
			case mayLackObjects:
				fault = source.Unlisted.Upstream.Fault()
				lacking[cluster] = gate.Holdout{Reason: fault.Reason, Message: fault.Cause}
			case lacking[cluster].Reason == "" && !covered.Has(cluster) && !hasMirror:
				lacking[cluster] = gate.Holdout{Reason: gate.ReasonNoMirror, Message: "none of its mirrors is picked"}
			}
		}
		for _, verdict := range c.problemVerdicts(g) {
			if verdict.Unlisted || verdict.Reason == v1alpha1.ReasonNameClash {
				lacking[verdict.Cluster] = gate.Holdout{Reason: verdict.Reason, Message: verdict.Message}
			}
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(lacking)) {
		why := lacking[cluster]
		why.Name = "cluster " + cluster
		c.hold(why)
	}
}

// findUnseenSources adds each cluster whose sources might pick their entry by a copied label, and are not known.
func (c *counter) findUnseenSources(terms labels.Requirements, lacking map[string]gate.Holdout) {
	for digest, groups := range c.byDigest {
		isCopied := func(term labels.Requirement) bool { return slices.Contains(groups[0].CopyLabels, term.Key()) }
		if c.digests.Has(digest) || !slices.ContainsFunc(terms, isCopied) {
			continue
		}
		for _, g := range groups {
			for i := range g.Steps {
				step := &g.Steps[i]
				state := c.fleet.State(step)
				if !state.Complete() && (!state.EverListed() || !state.DeniedSince.IsZero()) &&
					fitOf(g.Definition, step.Cluster.Name, step.ClusterLabels, terms) != never {
					lacking[step.Cluster.Name] = gate.Holdout{Reason: state.Fault.Reason, Message: state.Fault.Cause}
				}
			}
		}
	}
}

// findDiscoveryGaps blocks for each that could hide a cluster of a picked entry, or every cluster of one.
func (c *counter) findDiscoveryGaps() {
	for _, gap := range c.current.DiscoveryGaps {
		if gapCouldHide(c.current, gap, c.picks.Namespace(), "", func(d *definition.Definition) bool {
			return c.digests.Has(d.Digest) || len(c.byDigest[d.Digest]) == 0 && fitOf(d, "", nil, c.picks.LabelTerms()) != never
		}) {
			c.Blockers = append(c.Blockers, describeGap(gap))
		}
	}
}

func (c *counter) findBlockers() {
	var groups []*plan.Group
	for digest := range c.digests {
		groups = append(groups, c.byDigest[digest]...)
	}
	if c.current.Unconfigured != "" {
		c.Blockers = append(c.Blockers, c.current.Unconfigured)
	}
	isPicked := func(d *definition.Definition) bool { return fitOf(d, "", nil, c.picks.LabelTerms()) != never }
	if len(c.picks.LabelTerms()) > 0 && slices.ContainsFunc(c.current.AwaitingNamespaces, isPicked) {
		c.Blockers = append(c.Blockers, namespacesUnknown)
	}
	if units := c.rejectedUnitsOf(c.digests); len(units) > 0 {
		c.Blockers = append(c.Blockers, describeRejection(units))
	}
	if len(groups) > 0 { // Such a term with != would pass for every mirror.
		c.Blockers = append(c.Blockers, unknownPaths(groups, c.wanted.ContentPaths())...)
	}
}

// rejectedUnitsOf returns those whose last good versions have one of the definitions.
func (s *Status) rejectedUnitsOf(digests sets.Set[string]) (units []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, unit := range slices.Concat(s.rejected, slices.Concat(slices.Collect(maps.Values(s.rejectedTenants))...)) {
		if slices.ContainsFunc(unit.digests, digests.Has) {
			units = append(units, unit.name)
		}
	}
	slices.Sort(units)
	return units
}
