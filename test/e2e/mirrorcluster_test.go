package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

func TestAMirrorClusterShowsItsStateVersionAndProblems(t *testing.T) {
	e := newEnv(t)
	east, west := e.remote("east"), e.remote("west")
	quiet := west.configMapMirror("quiet")
	quiet.DataOnly = true
	west.setValue("quiet", "x")
	mirrors := []mirror{quiet}
	for letter := 'a'; letter <= 'z'; letter++ {
		mirrors = append(mirrors, east.configMapMirror(string(letter)))
	}
	e.start(mirrors...)

	lacking := e.awaitCluster("east", func(c *assert.CollectT, cluster *v1alpha1.MirrorCluster) {
		assert.Equal(c, metav1.ConditionTrue, connected(cluster).Status)
		assert.EqualValues(c, 26, cluster.Status.ProblemCount)
	})
	require.Len(t, lacking.Status.Problems, 20)
	assert.Equal(t, e.namespace+"/a", lacking.Status.Problems[0].Entry)
	assert.Equal(t, v1alpha1.ReasonSourceNotFound, lacking.Status.Problems[0].Reason)
	assert.Equal(t, v1alpha1.MirrorClusterSpec{DeclaredBy: "Configuration", Server: "https://" + east.relay.Address()},
		lacking.Spec)
	served, err := east.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	e.awaitConnected("west", v1alpha1.ReasonConnected)
	assert.Regexp(t,
		`^NAME +CONNECTED +REASON +VERSION +PROBLEMS +AGE\neast +True +Connected +`+served.GitVersion+
			` +26 .*\nwest +True +Connected +\S+ +0 `,
		e.kubectl("get", "mirrorclusters"))

	first, err := e.mirrorClusters().List(t.Context(), metav1.ListOptions{Limit: 1})
	require.NoError(t, err)
	w := openWatch(t, e.mirrorClusters(), listOfOne("west", first.GetResourceVersion()))
	west.relay.Refuse()
	down := &v1alpha1.MirrorCluster{}
	for connected(down).Status != metav1.ConditionFalse || down.Status.ProblemCount == 0 {
		down = typed[v1alpha1.MirrorCluster](t, w.next(watch.Modified).Object)
	}
	assert.Equal(t, v1alpha1.ReasonClusterUnreachable, connected(down).Reason)
	assert.Equal(t, e.namespace+"/quiet", down.Status.Problems[0].Entry, "the health of a dataOnly mirror")
	assert.Equal(t, served.GitVersion, down.Status.KubernetesVersion)

	second, err := e.mirrorClusters().List(t.Context(), metav1.ListOptions{Limit: 1, Continue: first.GetContinue()})
	require.NoError(t, err)
	require.Len(t, second.Items, 1)
	assert.Equal(t, metav1.ConditionTrue, connected(typed[v1alpha1.MirrorCluster](t, &second.Items[0])).Status,
		"the page is of the first one's time")

	e.remotes = []*remote{east}
	e.writeConfig()
	for event, _ := w.receive(); event.Type != watch.Deleted; event, _ = w.receive() {
		require.Equal(t, watch.Modified, event.Type)
	}
	e.restart()
	requireStatus(t, http.StatusGone,
		openWatch(t, e.mirrorClusters(), metav1.ListOptions{ResourceVersion: down.ResourceVersion}).expectError())
	assert.Equal(t, lacking.UID, e.awaitConnected("east", v1alpha1.ReasonConnected).UID)
}
