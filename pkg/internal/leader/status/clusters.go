package status

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/connect/token"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	maxProblemsShown = 20
	// publishInterval is the least time between two updates of the MirrorClusters.
	publishInterval = 100 * time.Millisecond
)

// Open writes the MirrorClusters from term on, and brings those of an inherited copy in line with the plan.
func (s *Status) Open(term uint64) {
	s.clusters.Advance(term)
	for object := range s.clusters.Current().Objects(store.Selection{}, "") {
		s.ClusterChanged(object.Key())
	}
	s.publish()
}

// Run keeps the MirrorClusters current until ctx ends. It follows Open.
func (s *Status) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		select {
		case <-ctx.Done():
		case <-time.After(publishInterval):
		}
		if ctx.Err() == nil {
			s.publish()
		}
	}
}

func (s *Status) publish() {
	s.mu.Lock()
	outdated, current := s.outdated, s.plan
	s.outdated = sets.New[string]()
	s.mu.Unlock()
	for name := range outdated {
		declared := current.Clusters[name]
		if declared == nil || declared.DeclaredBy == "" {
			s.clusters.Set(name, nil)
			continue
		}
		var previous *v1alpha1.MirrorCluster
		if stored := s.clusters.Get(name); stored != nil {
			previous = store.Decode[v1alpha1.MirrorCluster](stored)
		}
		health, _ := s.fleet.Status(name)
		next := describe(declared, previous, health, s.problemsOn(current, name))
		s.clusters.Set(name, store.NewObject(name, &next.ObjectMeta, &next.Spec, &next.Status, payload.Payload{}))
	}
}

// describe may change previous. Whatever has had no answer yet stays as it is there.
func describe(
	declared *plan.Cluster, previous *v1alpha1.MirrorCluster, health source.Health, problems []v1alpha1.Problem,
) *v1alpha1.MirrorCluster {
	object := previous
	if object == nil {
		object = &v1alpha1.MirrorCluster{ObjectMeta: metav1.ObjectMeta{
			Name: declared.Name, UID: mirror.UID(v1alpha1.ResourceMirrorClusters, "", declared.Name),
			CreationTimestamp: metav1.Now(),
		}}
	}
	if spec := declared.Spec(); !reflect.DeepEqual(object.Spec, spec) {
		object.Spec = spec
		object.Generation++
	}
	object.Labels = declared.Labels

	status := &object.Status
	status.KubernetesVersion = cmp.Or(health.Version, status.KubernetesVersion)
	if previous == nil || health.Fault != source.NoAnswerYet {
		reason := cmp.Or(health.Fault.Reason, v1alpha1.ReasonConnected)
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionConnected, Status: mirror.StatusOf(reason), Reason: reason,
			Message: connectedMessage(declared, health.Fault, status.Conditions), ObservedGeneration: object.Generation,
		})
	}
	isPending := func(p v1alpha1.Problem) bool { return p.Reason == v1alpha1.ReasonPending }
	if previous == nil || !slices.ContainsFunc(problems, isPending) {
		status.ProblemCount, status.Problems = int32(len(problems)), problems[:min(len(problems), maxProblemsShown)]
	}
	return object
}

// expiryNote follows the cause of an outage.
const expiryNote = "; if this lasts past its token's expiry at "

// connectedMessage also says how long an outage may last before the token that join has stored is of no use.
func connectedMessage(declared *plan.Cluster, fault source.Fault, previous []metav1.Condition) string {
	access := cluster.Of(declared)
	validity := access.Validity()
	isShort := (declared.RenewsToken || access.HasAgent()) && token.IsShort(validity.Lifetime())
	switch earlier := meta.FindStatusCondition(previous, v1alpha1.ConditionConnected); {
	case fault == source.Fault{} && isShort:
		return token.Describe(validity.Lifetime())
	case fault.Reason != v1alpha1.ReasonClusterUnreachable:
	case isShort:
		return fault.Cause + expiryNote + validity.Expires.UTC().Format(time.RFC3339) + ", run join again"
	case access.HasAgent() && validity.Expires.IsZero() && earlier != nil: // Only an earlier leader has met the agent.
		if _, rest, found := strings.Cut(earlier.Message, expiryNote); found {
			return fault.Cause + expiryNote + rest
		}
	}
	return fault.Cause
}

// problemsOn has one Problem for each entry and reason, in order.
func (s *Status) problemsOn(current *plan.Plan, cluster string) []v1alpha1.Problem {
	problems := slices.Clone(current.Skipped[cluster])
	add := func(g *plan.Group, reason, message string) {
		problems = append(problems, v1alpha1.Problem{Entry: g.ID(), Reason: reason, Message: message})
	}
	for _, step := range current.Steps[cluster] {
		if step.Query.Tenant != "" {
			continue
		}
		for _, verdict := range s.problemVerdicts(step.Group) {
			if verdict.Cluster == cluster {
				add(step.Group, verdict.Reason, verdict.Message)
			}
		}
		// A watch can fail without any mirror showing it: a selector's may have none, and a lookup may pass it by.
		if state := s.fleet.State(step); !state.Live() && (!state.KindIsAbsent || !step.Group.Optional) {
			add(step.Group, state.Fault.Reason, mirror.Message(cluster, state.Fault.Cause))
		}
	}
	slices.SortFunc(problems, func(a, b v1alpha1.Problem) int {
		return cmp.Or(
			strings.Compare(a.Entry, b.Entry), strings.Compare(a.Reason, b.Reason), strings.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(problems, func(a, b v1alpha1.Problem) bool {
		return a.Entry == b.Entry && a.Reason == b.Reason
	})
}

func (s *Status) problemVerdicts(g *plan.Group) (verdicts []mirror.Verdict) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for verdict := range s.counts[g] {
		if isProblem(g, verdict) {
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts
}
