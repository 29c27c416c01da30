package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

var shortLease = []string{
	"--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=500ms",
}

// replicas is an env whose server is three processes.
type replicas struct {
	*env

	set *testbed.ReplicaSet
}

// startReplicas starts all three at once, with the configuration that is on disk.
func (e *env) startReplicas(partitionable bool, args ...string) *replicas {
	e.t.Helper()
	set, err := testbed.NewReplicaSet(e.t.Context(), testbed.ReplicaSetOptions{
		MirrorServerOptions: testbed.MirrorServerOptions{
			Binary: serverBinary,
			Dir:    filepath.Join(e.dir, "replicas"),
			Host:   e.host,
			Args:   append(e.serverArgs, args...),
		},
		Replicas:      3,
		Partitionable: partitionable,
	})
	require.NoError(e.t, err)
	e.t.Cleanup(func() {
		set.Stop()
		for _, r := range set.Replicas {
			if r.Process != nil {
				assert.Empty(e.t, serverFault.FindString(r.Log()), "see the log of %s", r.Name)
			}
		}
		for _, r := range set.Replicas {
			if r.Process != nil && e.t.Failed() {
				e.t.Logf("log of %s:\n%s", r.Name, r.Log())
			}
		}
	})
	for _, r := range set.Replicas {
		if !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--config-namespace") }) {
			r.SetArgs("--config=" + e.configPath())
		}
	}
	require.NoError(e.t, set.Start(e.t.Context()))
	return &replicas{env: e, set: set}
}

// step runs a subtest on replicas that are all up and settled. Steps share them, so a failure ends the test.
func (s *replicas) step(name string, play func(s *replicas)) {
	if !s.t.Run(name, func(t *testing.T) {
		require.NoError(t, s.set.Start(t.Context()))
		play(&replicas{env: s.in(t), set: s.set})
	}) {
		s.t.FailNow()
	}
}

func (s *replicas) settle() {
	s.t.Helper()
	require.NoError(s.t, s.set.AwaitSettled(s.t.Context()))
}

func (s *replicas) roles() (leader *testbed.Replica, followers []*testbed.Replica) {
	s.t.Helper()
	leader, err := s.set.Leader(s.t.Context())
	require.NoError(s.t, err)
	return leader, s.set.Others(leader)
}

func (s *replicas) lease(t require.TestingT) *coordinationv1.Lease {
	lease, err := s.set.Leases().Get(s.t.Context(), testbed.LeaseName, metav1.GetOptions{})
	require.NoError(t, err)
	return lease
}

func (s *replicas) term() uint64 {
	s.t.Helper()
	return version(s.t, s.lease(s.t).Annotations[v1alpha1.GroupName+"/term"])
}

// mirrorsAt is like mirrors, straight from one replica.
func (s *replicas) mirrorsAt(r *testbed.Replica) dynamic.ResourceInterface {
	return mirrorClient(r.Direct(s.host.Admin)).Namespace(s.namespace)
}

// replace does to one replica what a rolling upgrade does: it goes on as soon as the new process is ready.
func (s *replicas) replace(r *testbed.Replica) {
	s.t.Helper()
	require.NoError(s.t, r.Terminate(s.t.Context()))
	require.NoError(s.t, r.Start(s.t.Context()))
}

// requireSameBytes requires every replica to answer as the aggregator does. Nothing may be changing.
func (s *replicas) requireSameBytes(r request) {
	s.t.Helper()
	want := send(s.t, s.host.Admin, r).require(s.t, http.StatusOK)
	for _, replica := range s.set.Replicas {
		got := send(s.t, replica.Direct(s.host.Admin), r).require(s.t, http.StatusOK)
		require.Equal(s.t, string(want.body), string(got.body), "%s from %s", r.path, replica.Name)
		require.Equal(s.t, want.header["Content-Type"], got.header["Content-Type"])
		require.Equal(s.t, want.header["Warning"], got.header["Warning"])
	}
}

// snapshot returns the named mirrors, which must exist.
func (s *replicas) snapshot(names ...string) map[string]*v1alpha1.InputMirror {
	s.t.Helper()
	mirrors := map[string]*v1alpha1.InputMirror{}
	for _, name := range names {
		mirrors[name] = s.get(name)
	}
	return mirrors
}

func (s *replicas) requireUnchanged(before map[string]*v1alpha1.InputMirror) {
	s.t.Helper()
	for name, want := range before {
		require.Equal(s.t, want, s.get(name))
	}
}
