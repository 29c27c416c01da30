package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
)

// DefinitionConditions are those that a MirrorDefinition should have. They have no times.
type DefinitionConditions struct {
	*plan.Declaration
	Conditions []metav1.Condition
	// IsProvisional is set while a cluster has yet to answer. An earlier leader's verdict is then the better one.
	IsProvisional bool
}

// OutdatedTenants returns the namespaces whose definitions may have new conditions, since it was last called.
func (s *Status) OutdatedTenants() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	outdated := s.outdatedTenants.UnsortedList()
	clear(s.outdatedTenants)
	return outdated
}

// StepChanged says that the state of a step has.
func (s *Status) StepChanged(step *plan.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markChanged(step.Group, step.Cluster.Name)
}

// Progressed says that a mirror of the tenant is now unfinished for another reason, or no longer.
func (s *Status) Progressed(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outdatedTenants.Insert(tenant)
}

// markChanged needs the lock. A tenant's problems show on its definitions, and not on the MirrorCluster.
func (s *Status) markChanged(g *plan.Group, cluster string) {
	if tenant := g.Tenant(); tenant != "" {
		s.outdatedTenants.Insert(tenant)
	} else {
		s.markOutdated(cluster)
	}
}

// ConditionsIn returns the conditions of a namespace's definitions.
func (s *Status) ConditionsIn(namespace string) (all []DefinitionConditions) {
	s.mu.RLock()
	tenant := s.plan.Tenants[namespace]
	s.mu.RUnlock()
	for i := 0; tenant != nil && i < len(tenant.Outcomes); i++ {
		if tenant.Outcomes[i].Reason != v1alpha1.ReasonPending { // It is about to be compiled.
			all = append(all, s.conditionsOf(&tenant.Outcomes[i]))
		}
	}
	return all
}

func (s *Status) conditionsOf(outcome *plan.Outcome) DefinitionConditions {
	result := DefinitionConditions{Declaration: outcome.Declaration}
	verdict, synced := outcome.Verdict, plan.Verdict{Reason: v1alpha1.ReasonSynced}
	if len(outcome.Groups) == 0 {
		synced = plan.Verdict{Reason: v1alpha1.ReasonDefinitionInvalid, Message: "it has no mirror that is kept current"}
	}
	if outcome.IsUnmatched && verdict.Reason == configv1alpha1.ReasonAccepted {
		verdict.Message = "it matches no granted cluster"
	}
	for _, problem := range s.problemsOf(outcome.Groups) {
		switch {
		case problem.Reason == v1alpha1.ReasonPending:
			result.IsProvisional = true
		case verdict.Reason == configv1alpha1.ReasonAccepted && problem.refusal != "":
			verdict = plan.Verdict{Reason: problem.refusal, Message: problem.Message}
		case verdict.Message == "" && problem.needsAction:
			verdict.Message = problem.Message
		}
		if synced.Reason == v1alpha1.ReasonSynced {
			synced = problem.Verdict
		}
	}
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: verdict.Reason, Message: verdict.Message,
	}
	if verdict.Reason == configv1alpha1.ReasonAccepted {
		ready.Status = metav1.ConditionTrue
	}
	result.Conditions = []metav1.Condition{ready}
	if d := cmp.Or(outcome.InUse, outcome.Accepted); d != nil && d.DataOnly {
		result.Conditions = append(result.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionSynced, Status: mirror.StatusOf(synced.Reason), Reason: synced.Reason,
			Message: synced.Message,
		})
	}
	if !hasReconciled(outcome.Declaration) {
		if ready.Status == metav1.ConditionTrue {
			verdict = s.firstUnfinished(outcome)
		}
		if verdict.Reason != "" {
			result.Conditions = append(result.Conditions, metav1.Condition{
				Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: verdict.Reason,
				Message: verdict.Message,
			})
		}
	}
	return result
}

// hasReconciled goes by the stored status, so that it holds for a new leader too.
func hasReconciled(d *plan.Declaration) bool {
	stored := d.Status.Load()
	return stored.ObservedGeneration == d.Generation &&
		meta.FindStatusCondition(stored.Conditions, v1alpha1.ConditionReconciling) == nil
}

// firstUnfinished says why one of a definition's named mirrors is not Ready and done. It is zero if all are.
func (s *Status) firstUnfinished(outcome *plan.Outcome) plan.Verdict {
	if d := outcome.Accepted; len(outcome.Groups) == 0 && d != nil && !d.SelectsMany() {
		return plan.Verdict{Reason: v1alpha1.ReasonPending, Message: "it has no mirror yet"}
	}
	for _, g := range outcome.Groups {
		if !g.HasFixedName() {
			continue
		}
		namespace, name := g.Pattern.Render(naming.Values{})
		o := s.mirrors.Get(naming.Key(namespace, name))
		switch {
		case o != nil && o.Label(v1alpha1.LabelDefinition) == g.Digest:
			if c := mirror.Unfinished(conditionsOf(o)); c != nil {
				return plan.Verdict{Reason: c.Reason, Message: "the mirror " + name + " is not done: " + c.Message}
			}
		case o != nil || !g.DataOnly || !g.Optional || !s.isAbsent(g):
			return plan.Verdict{Reason: v1alpha1.ReasonPending, Message: "the mirror " + name + " has no data yet"}
		}
	}
	return plan.Verdict{}
}

func (s *Status) isAbsent(g *plan.Group) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.counts[g])), func(v mirror.Verdict) bool { return v.Absent })
}

// definitionProblem is why some mirrors of a definition are not synced.
type definitionProblem struct {
	plan.Verdict
	// refusal is a reason of the Ready condition, if the definition is the cause.
	refusal string
	// needsAction is set for a selector's fault that will not pass, which may have no mirror to show on.
	needsAction bool
}

var lastingReasons = []string{v1alpha1.ReasonScopeMismatch, v1alpha1.ReasonKindNotServed, v1alpha1.ReasonForbidden}

var tenantLimits = []source.Fault{source.TooManyMirrors, source.TooManyBytes, source.NoMemory, source.Behind}

// refusalFor returns the reason of the Ready condition for a fault that the definition causes, or "".
func refusalFor(reason, message string) string {
	isCause := func(limit source.Fault) bool {
		return reason == limit.Reason && strings.HasSuffix(message, limit.Cause)
	}
	switch {
	case reason == v1alpha1.ReasonNameClash:
		return configv1alpha1.ReasonNameClash
	case slices.ContainsFunc(tenantLimits, isCause):
		return configv1alpha1.ReasonQuotaExceeded
	default:
		return ""
	}
}

func (s *Status) problemsOf(groups []*plan.Group) (problems []definitionProblem) {
	for _, g := range groups {
		for i := range g.Steps {
			// A selector without mirrors has no verdicts, and a named entry's own say more than its steps.
			fault := s.fleet.State(&g.Steps[i]).Fault
			problem := definitionProblem{Verdict: plan.Verdict{
				Reason: fault.Reason, Message: mirror.Message(g.Steps[i].Cluster.Name, fault.Cause),
			}, needsAction: slices.Contains(lastingReasons, fault.Reason)}
			problem.refusal = refusalFor(fault.Reason, fault.Cause)
			if fault == source.NoAnswerYet || problem.refusal != "" || fault != (source.Fault{}) && g.SelectsMany() {
				problems = append(problems, problem)
			}
		}
		for _, verdict := range s.problemVerdicts(g) {
			problem := definitionProblem{Verdict: plan.Verdict{Reason: verdict.Reason, Message: verdict.Message}}
			problem.needsAction, problem.refusal = verdict.Undecided, refusalFor(verdict.Reason, verdict.Message)
			problems = append(problems, problem)
		}
	}
	slices.SortFunc(problems, func(a, b definitionProblem) int { return cmp.Compare(a.Message, b.Message) })
	return problems
}
