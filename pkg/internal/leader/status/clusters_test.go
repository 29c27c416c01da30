package status

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/mirror"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/store"
)

// describeCluster returns the version, the reason of Connected, and the reason of each problem.
func (x *term) describeCluster(name string) string {
	stored := x.clusters.Get(name)
	if stored == nil {
		return "none"
	}
	status := store.Decode[v1alpha1.MirrorCluster](stored).Status
	words := []string{status.KubernetesVersion, status.Conditions[0].Reason}
	for _, problem := range status.Problems {
		words = append(words, problem.Entry+":"+problem.Reason)
	}
	return strings.Join(words, " ")
}

func TestAMirrorClusterFollowsItsClusterAndItsEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := newTerm(t, "{name: m, namespace: team, clusters: [east, undeclared], "+named+"}",
			"{name: o, namespace: team, clusters: [east], optional: true, "+named+"}")
		x.define("clusters: [east], "+named, "")
		x.status.Open(1)
		go x.status.Run(t.Context())
		expect := func(want string) {
			t.Helper()
			time.Sleep(time.Second)
			synctest.Wait()
			assert.Equal(t, want, x.describeCluster("east"))
		}
		expect("v1.37.2 Connected")
		assert.Equal(t, "none", x.describeCluster("undeclared"))

		absent := mirror.Verdict{Cluster: "east", Reason: v1alpha1.ReasonSourceNotFound, Absent: true}
		for _, name := range []string{"m", "o", "d"} {
			x.status.Counted(x.groupOf(name), absent, 1)
		}
		expect("v1.37.2 Connected team/m:SourceNotFound")
		x.status.Counted(x.groupOf("m"), absent, -1)
		expect("v1.37.2 Connected")

		const unreachable = "v1.37.2 ClusterUnreachable team/m:ClusterUnreachable team/o:ClusterUnreachable"
		x.faults["east"] = down
		x.status.ClusterChanged("east")
		expect(unreachable)
		x.faults["east"] = source.NoAnswerYet // As after a failover, which is no news.
		x.status.ClusterChanged("east")
		expect(unreachable)

		x.input.Clusters = x.input.Clusters[1:]
		x.replan()
		expect("none")
	})
}

func TestAMirrorClusterShowsItsFirstTwentyProblems(t *testing.T) {
	var entries []string
	for i := range 25 {
		entries = append(entries, fmt.Sprintf("{name: m%02d, namespace: team, clusters: [east], %s}", i, named))
	}
	x := newTerm(t, entries...)
	x.faults["east"] = down
	x.status.Counted(x.groupOf("m00"), mirror.Verdict{Cluster: "east", Reason: down.Reason}, 1)
	x.status.Open(1)
	status := store.Decode[v1alpha1.MirrorCluster](x.clusters.Get("east")).Status
	assert.EqualValues(t, 25, status.ProblemCount)
	require.Len(t, status.Problems, 20)
	assert.Equal(t, v1alpha1.Problem{Entry: "team/m19", Reason: down.Reason, Message: "cluster east: it is down"},
		status.Problems[19])
}

// agentWith is a tunnel whose agent has a token.
type agentWith struct {
	cluster.Tunnel
	token cluster.Validity
}

func (a agentWith) Validity() cluster.Validity { return a.token }

func TestAMirrorClusterSaysHowLongAShortTokenLasts(t *testing.T) {
	issued := time.Date(2030, 1, 4, 0, 0, 0, 0, time.UTC)
	var previous *v1alpha1.MirrorCluster
	message := func(lifetime time.Duration, fault source.Fault) string {
		var agent agentWith
		if lifetime > 0 {
			agent.token = cluster.Validity{Issued: issued, Expires: issued.Add(lifetime)}
		}
		previous = describe(&plan.Cluster{Access: cluster.ThroughAgent(agent)}, previous, source.Health{Fault: fault}, nil)
		return previous.Status.Conditions[0].Message
	}
	const day = 24 * time.Hour
	const warning = "it is down; if this lasts past its token's expiry at 2030-01-05T00:00:00Z, run join again"
	assert.Empty(t, message(30*day, source.Fault{}))
	assert.Equal(t, "it is down", message(30*day, down))
	assert.Equal(t, "The token lasts 24h, so after an outage of over 18h join must be run again.",
		message(day, source.Fault{}))
	assert.Equal(t, warning, message(day, down))
	assert.Equal(t, warning, message(0, down), "a new leader has not met the agent")
}
