package mirror

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/source"
)

// maxClustersNamed bounds the message of a merged mirror's Healthy condition.
const maxClustersNamed = 5

// verdict names the first fault that is more than a wait, since the clusters are in a fixed order.
func (m *merger) verdict() Verdict {
	if len(m.faults) == 0 {
		return Verdict{Reason: v1alpha1.ReasonSynced, Message: "every cluster is watched" + m.unmatchedNote()}
	}
	at := slices.IndexFunc(m.faults, func(v Verdict) bool { return v.Reason != v1alpha1.ReasonPending })
	return m.faults[max(at, 0)]
}

// unmatchedNote names an include that no source has.
func (m *merger) unmatchedNote() string {
	var common []string
	isFirst := true
	for _, sources := range m.Sources {
		for i := range sources {
			if sources[i].View.Data.IsZero() {
				continue
			}
			unmatched := "\n" + sources[i].View.Remarks().Unmatched
			if isFirst {
				common, isFirst = slices.Collect(strings.Lines(unmatched[1:])), false
			}
			common = slices.DeleteFunc(common, func(line string) bool { return !strings.Contains(unmatched, "\n"+line) })
			if len(common) == 0 {
				return ""
			}
		}
	}
	return unmatchedNote(strings.Join(common, ""))
}

// judgeCluster takes the faults that the cluster has added. What a source was like before a fault does not count.
func (m *merger) judgeCluster(step *Step, sources []source.Observation, faults []Verdict) {
	cluster, worst := step.Cluster.Name, Verdict{Reason: v1alpha1.ReasonHealthy}
	if len(faults) == 0 {
		m.syncedClusters++
	} else {
		worst = faults[0]
	}
	if m.Entry.HealthCheck == nil {
		return
	}
	consider := func(reason string, cause ...string) {
		if health.Severity(reason) > health.Severity(worst.Reason) {
			worst = Verdict{Reason: reason, Message: Message(cluster, strings.Join(cause, ""))}
		}
	}
	if step.Live() && len(sources) == 0 && m.Entry.SourceResource.Name != "" && !m.Entry.Optional {
		consider(v1alpha1.ReasonSourceNotFound, "the source does not exist")
	}
	for i := range sources {
		switch s, remarks := &sources[i], sources[i].View.Remarks(); {
		case s.Source == nil, !s.Live():
		case !s.Source.Upstream.IsSynced() && remarks.Health.Reason != v1alpha1.ReasonFailed: // A merge may know of that.
		case remarks.Missing != "":
			consider(v1alpha1.ReasonFieldMissing, "a source has no ", remarks.Missing)
		case remarks.Health.Reason != v1alpha1.ReasonHealthy:
			consider(remarks.Health.Reason, path.Join(s.Name.Namespace, s.Name.Name), ": ", remarks.Health.Message)
		}
	}
	if worst.Cluster = cluster; worst.Reason != v1alpha1.ReasonHealthy {
		m.unhealthy = append(m.unhealthy, worst)
	}
}

// health has the worst reason. One that is not known to be False gives way to that of an unsynced mirror.
func (m *merger) health(synced Verdict) health.Verdict {
	slices.SortFunc(m.unhealthy, func(a, b Verdict) int {
		return cmp.Or(health.Severity(b.Reason)-health.Severity(a.Reason), strings.Compare(a.Cluster, b.Cluster))
	})
	worst, isSynced := synced, synced.Reason == v1alpha1.ReasonSynced
	switch {
	case len(m.unhealthy) > 0 && (isSynced || health.StatusOf(m.unhealthy[0].Reason) == metav1.ConditionFalse):
		worst = m.unhealthy[0]
	case isSynced && len(m.items) == 0:
		return health.Verdict{Reason: v1alpha1.ReasonSourceNotFound, Message: "there is no item"}
	case isSynced:
		return health.Verdict{Reason: v1alpha1.ReasonHealthy}
	}
	worst.Message += m.otherUnhealthy(worst.Cluster)
	return worst.asHealth()
}

func (m *merger) otherUnhealthy(named string) string {
	var others []string
	for _, v := range m.unhealthy {
		if v.Cluster != named {
			others = append(others, v.Cluster)
		}
	}
	switch shown := maxClustersNamed - 1; {
	case len(others) == 0:
		return ""
	case len(others) > shown:
		return fmt.Sprintf("; not healthy either: %s and %d more", strings.Join(others[:shown], ", "), len(others)-shown)
	default:
		return "; not healthy either: " + strings.Join(others, ", ")
	}
}

// hasBadNews reports whether a cluster has shown something worse than the previous version says.
func (m *merger) hasBadNews(judged health.Verdict) bool {
	before := m.Previous.condition(v1alpha1.ConditionHealthy)
	return before != nil && health.StatusOf(judged.Reason) == metav1.ConditionFalse &&
		health.Severity(judged.Reason) > health.Severity(before.Reason)
}

func (m *merger) counts() *v1alpha1.ClusterCounts {
	counts := noneOf(&m.spec)
	counts.Synced = m.syncedClusters
	if counts.Healthy != nil && m.sources > 0 {
		*counts.Healthy = counts.Total - int32(len(m.unhealthy))
	}
	return counts
}

// noneOf returns the counts of a mirror none of whose clusters is synced.
func noneOf(spec *v1alpha1.InputMirrorSpec) *v1alpha1.ClusterCounts {
	counts := &v1alpha1.ClusterCounts{Total: int32(len(spec.Clusters))}
	if spec.HealthCheck != nil {
		counts.Healthy = new(int32)
	}
	return counts
}
