package mirror

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
)

// What the contract says a lookup does at a cluster in each state.
type effect int

const (
	supplies effect = iota
	stops
	passes
	blocks
)

type clusterCase struct {
	name   string
	step   func(cluster string) Step
	reason string
	effect effect
	// keeps is whether data that came from this cluster may still be shown.
	keeps bool
}

func clusterCases() []clusterCase {
	failing := func(reason string, deniedFor time.Duration, listed bool) func(string) Step {
		return func(cluster string) Step { return failed(cluster, reason, deniedFor, listed) }
	}
	cases := []clusterCase{
		{"has it", func(c string) Step { return live(c, object(c, "new")) }, v1alpha1.ReasonSynced, supplies, true},
		{
			"lacks the field", func(c string) Step { return live(c, `{"metadata":{"name":"a"}}`) },
			v1alpha1.ReasonFieldMissing, stops, false,
		},
		{"lacks it", func(c string) Step { return live(c, "") }, v1alpha1.ReasonSourceNotFound, passes, false},
		{"wrong scope", failing(v1alpha1.ReasonScopeMismatch, 0, false), v1alpha1.ReasonScopeMismatch, stops, false},
		{"pending", failing(v1alpha1.ReasonPending, 0, false), v1alpha1.ReasonPending, blocks, true},
		{
			"just lost the kind", failing(v1alpha1.ReasonKindNotServed, time.Second, true), v1alpha1.ReasonKindNotServed,
			blocks, true,
		},
		{"lost the kind", failing(v1alpha1.ReasonKindNotServed, grace, true), v1alpha1.ReasonKindNotServed, passes, false},
		{
			"never had the kind", failing(v1alpha1.ReasonKindNotServed, time.Second, false), v1alpha1.ReasonKindNotServed,
			passes, true,
		},
		{
			"just forbidden", failing(v1alpha1.ReasonForbidden, grace-time.Second, true), v1alpha1.ReasonForbidden, blocks,
			true,
		},
		{"forbidden", failing(v1alpha1.ReasonForbidden, grace, true), v1alpha1.ReasonForbidden, blocks, false},
		{
			"forbidden, then down", failing(v1alpha1.ReasonClusterUnreachable, grace, true),
			v1alpha1.ReasonClusterUnreachable, blocks, false,
		},
	}
	for _, reason := range []string{
		v1alpha1.ReasonUnauthorized, v1alpha1.ReasonClusterUnreachable, v1alpha1.ReasonClusterMisconfigured,
		v1alpha1.ReasonLimitExceeded,
	} {
		cases = append(cases, clusterCase{reason, failing(reason, 0, true), reason, blocks, true})
	}
	return cases
}

// combination has the state of each cluster, and the index of the one that the previous data came from, or -1.
type combination struct {
	entry  *definition.Definition
	states []clusterCase
	origin int
}

func (c combination) effectAt(i int) effect {
	if c.states[i].name == "never had the kind" && c.origin == i {
		return blocks // It supplied the data, so it had the kind before this process began.
	}
	return c.states[i].effect
}

// decision returns the index of the deciding cluster, and whether the source is known to be absent.
func (c combination) decision() (decider int, absent bool) {
	firstBlock := -1
	for i := range c.states {
		switch c.effectAt(i) {
		case supplies, stops:
			return i, false
		case blocks:
			if c.entry.FallbackPolicy == "" || c.states[i].reason == v1alpha1.ReasonPending && c.origin == i {
				return i, false
			}
			if firstBlock < 0 {
				firstBlock = i
			}
		case passes:
		}
	}
	if firstBlock >= 0 {
		return firstBlock, false
	}
	return max(0,
		slices.IndexFunc(c.states, func(s clusterCase) bool { return s.reason == v1alpha1.ReasonSourceNotFound })), true
}

func (c combination) check(t *testing.T, steps []Step, previous *Object) {
	in := input(c.entry, previous, steps...)
	got := Next(in)
	decider, absent := c.decision()
	reason := c.states[decider].reason
	require.True(t, got.Exists)
	require.Equal(t, Verdict{Cluster: clusterNames[decider], Reason: reason, Message: got.Message, Absent: absent},
		got.Verdict)
	require.Contains(t, got.Message, clusterNames[decider])

	wantData, wantCluster := "", ""
	if c.effectAt(decider) == supplies {
		wantData, wantCluster = shown(clusterNames[decider], "new"), clusterNames[decider]
	} else if c.effectAt(decider) == blocks && c.origin >= 0 && c.states[c.origin].keeps {
		wantData, wantCluster = previous.Data.Text(), clusterNames[c.origin]
	}
	if c.entry.DataOnly && wantData == "" {
		require.Nil(t, got.Object)
		return
	}
	if len(c.states) == 1 {
		wantCluster = clusterNames[0]
	}
	require.Equal(t, wantData, got.Object.Data.Text())
	require.Equal(t, wantCluster, got.Object.Labels[v1alpha1.LabelCluster])
	require.Equal(t, got.Object.Status.Revision, got.Object.Labels[v1alpha1.LabelRevision])
	require.Equal(t, wantData != "", got.Object.Status.Origin != nil)

	switch kept := previous != nil && wantData == previous.Data.Text(); {
	case kept && (c.entry.DataOnly || reason == v1alpha1.ReasonPending && c.states[c.origin].reason == reason):
		require.Equal(t, previous, got.Object, "no event")
	case c.entry.DataOnly:
		require.Empty(t, got.Object.Status.Conditions)
		require.NotContains(t, got.Object.Labels, v1alpha1.LabelSynced)
	default:
		c.checkConditions(t, got.Object, reason, absent)
	}

	// The same answers, a moment later, must change nothing.
	in.Previous, in.Now = got.Object, in.Now.Add(time.Millisecond)
	if again := Next(in); again.Verdict == got.Verdict {
		require.Equal(t, in.Previous, again.Object)
	} else {
		require.NotEqual(t, wantCluster, clusterNames[c.origin], "only a new origin can change the verdict")
	}
}

func (c combination) checkConditions(t *testing.T, got *Object, reason string, absent bool) {
	synced := meta.FindStatusCondition(got.Status.Conditions, v1alpha1.ConditionSynced)
	ready := meta.FindStatusCondition(got.Status.Conditions, v1alpha1.ConditionReady)
	wantStatus := map[string]metav1.ConditionStatus{
		v1alpha1.ReasonSynced: "True", v1alpha1.ReasonPending: "Unknown",
	}[reason]
	if wantStatus == "" {
		wantStatus = "False"
	}
	require.Equal(t, [2]string{string(wantStatus), reason}, [2]string{string(synced.Status), synced.Reason})
	require.Equal(t, fmt.Sprint(wantStatus == "True"), got.Labels[v1alpha1.LabelSynced])
	wantReady := [2]string{string(wantStatus), reason}
	switch {
	case wantStatus == "True":
		wantReady = [2]string{"True", v1alpha1.ReasonLive}
	case !got.Data.IsZero():
		wantReady = [2]string{"True", v1alpha1.ReasonStale}
	case absent && c.entry.Optional:
		wantReady = [2]string{"True", v1alpha1.ReasonOptionalAbsent}
	}
	require.Equal(t, wantReady, [2]string{string(ready.Status), ready.Reason})
}

func TestEveryCombinationOfStatesPoliciesAndPreviousData(t *testing.T) {
	cases := clusterCases()
	for _, policy := range []v1alpha1.FallbackPolicy{"", v1alpha1.FallbackIfUnavailable} {
		for _, mode := range []string{"plain", "optional", "dataOnly"} {
			entry := newEntry(func(m *config.Mirror) {
				m.FallbackPolicy, m.Optional, m.DataOnly = policy, mode == "optional", mode == "dataOnly"
			})
			for clusters, total := 1, len(cases); clusters <= len(clusterNames); clusters, total = clusters+1, total*len(cases) {
				for origin := -1; origin < clusters; origin++ {
					t.Run(fmt.Sprintf("%s %s clusters=%d origin=%d", policy, mode, clusters, origin), func(t *testing.T) {
						previous, c := syncedFrom(entry, clusters, origin), combination{entry, make([]clusterCase, clusters), origin}
						defer func() { t.Logf("the last states tried: %+v", c.states) }()
						for number := range total {
							steps := make([]Step, clusters)
							for i := range steps {
								c.states[i], number = cases[number%len(cases)], number/len(cases)
								steps[i] = c.states[i].step(clusterNames[i])
							}
							c.check(t, steps, previous)
						}
					})
				}
			}
		}
	}
}
