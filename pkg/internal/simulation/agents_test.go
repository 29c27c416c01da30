package simulation

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
)

// standIn is an agent without the WebSocket. The hub that it attaches to is the real one.
type standIn struct {
	id, role string
	// told is the role that a server has last given it.
	told    atomic.Value
	cluster *apiServer
	// lacksUID is for one that may not read kube-system, and so cannot be compared by its versions.
	lacksUID bool

	// path ends when it can no longer reach its cluster, and stop has it detach.
	path atomic.Pointer[link]
	stop context.CancelFunc
}

func (a *standIn) mend() {
	next := &link{}
	next.Context, next.cut = context.WithCancel(context.Background())
	a.path.Store(next)
}

func (a *standIn) cut() { a.path.Load().cut() }

// attach keeps a tunnel open, as an agent does, and returns the agent.
func (p *process) attach(name string, a *standIn) *standIn {
	header := http.Header{}
	header.Set("Mirror-Agent-ID", a.id)
	header.Set("Mirror-Agent-Role", a.role)
	header.Set("Mirror-Cluster-UID", when(!a.lacksUID, "uid"))
	var running context.Context
	running, a.stop = context.WithCancel(p.alive)
	a.mend()
	go func() {
		for ; running.Err() == nil; time.Sleep(300 * time.Millisecond) {
			if a.path.Load().Err() != nil {
				continue
			}
			open, closeTunnel := context.WithCancel(running)
			p.hub.Use(open, name, header, p.through(new(transport(func(in *http.Request) (*http.Response, error) {
				path := a.path.Load()
				if path.Err() != nil {
					return nil, errRefused
				}
				if told := in.Header.Get("Mirror-Agent-Role"); told != "" {
					a.told.Store(told)
				}
				ctx, cancel := context.WithCancel(in.Context())
				stopOpen, stopPath := context.AfterFunc(open, cancel), context.AfterFunc(path, cancel)
				context.AfterFunc(ctx, func() { stopOpen(); stopPath() })
				return a.cluster.RoundTrip(in.WithContext(ctx))
			}))))
			closeTunnel()
		}
	}()
	return a
}

// snapshot returns a cluster that was restored from this one, which then goes on.
func (a *apiServer) snapshot() *apiServer {
	restored := newAPIServer(a.name)
	a.locked(func() { restored.objects, restored.log = maps.Clone(a.objects), slices.Clone(a.log) })
	a.tick(1)
	return restored
}

// tick makes writes that no mirror shows, as Leases do.
func (a *apiServer) tick(writes int) {
	for range writes {
		a.set(objectID{secrets, "kube-node-lease", "node"}, &object{})
	}
}

// addAgent changes nothing that the model knows: the first agent's cluster stays the one that is meant.
func (s *simulation) addAgent(name string, isInACopy bool) {
	if s.current().sites[slices.Index(clusterNames, name)].fault != healthy {
		return // A copy that cannot be told from its original may take over.
	}
	cluster := s.remotes[name]
	if isInACopy {
		cluster = cluster.snapshot()
	}
	s.started++
	var added []*standIn
	for i := range s.processes {
		a := &standIn{id: fmt.Sprint(s.started), role: "new", cluster: cluster}
		added = append(added, s.processes[i].Load().attach(name, a))
	}
	if isInACopy { // The cluster is not read for as long as the copy's agent stays.
		s.wait(time.Second)
		for _, a := range added {
			a.stop()
		}
		s.wait(15 * time.Second)
	}
}

// twoAgents has the ConfigMaps of east's namespace "own" in one merged mirror.
type twoAgents struct {
	*simulation
	*testing.T
	east  *apiServer
	first *standIn
}

func withAgents(t *testing.T, work func(x *twoAgents)) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		x := &twoAgents{s, t, s.remotes["east"], s.leader().agents["east"]}
		setValue(x.east, "a", "old")
		s.configureEntries("name: all, clusters: [east], merge: AllClusters, " +
			`fields: {values: "items.map(i, i.object.data.v).join(',')"}, ` +
			"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: own, selector: {}}")
		x.expect(2*time.Second, "Synced old")
		work(x)
	})
}

func setValue(cluster *apiServer, name, value string) {
	var next *object
	if value != "" {
		next = &object{Data: map[string]string{"v": value}}
	}
	cluster.set(objectID{configMaps, "own", name}, next)
}

func (x *twoAgents) add(a *standIn) *standIn {
	defer x.wait(time.Second)
	return x.leader().attach("east", a)
}

// expect takes the reason and the values.
func (x *twoAgents) expect(after time.Duration, want string) {
	x.Helper()
	x.wait(after)
	m := x.mirrorNamed("all")
	values := strings.Trim(string(m.Status.Fields["values"]), `"`)
	assert.Equal(x, want, meta.FindStatusCondition(m.Status.Conditions, "Synced").Reason+" "+values)
}

func TestACopyOfAClusterNeverDisplacesIt(t *testing.T) {
	for name, test := range map[string]struct {
		change func(east *apiServer)
		shown  string
	}{
		"an edit":    {func(east *apiServer) { setValue(east, "a", "live") }, "live"},
		"a creation": {func(east *apiServer) { setValue(east, "b", "new") }, "old,new"},
		"a deletion": {func(east *apiServer) { setValue(east, "gone", "") }, "old"},
	} {
		for _, way := range []string{"beside it", "without a uid", "in its outage"} {
			for _, ownWrites := range []int{0, 100} {
				t.Run(fmt.Sprint(name, ", ", way, ", after writes: ", ownWrites), func(t *testing.T) {
					withAgents(t, func(x *twoAgents) {
						if name == "a deletion" {
							setValue(x.east, "gone", "x")
						}
						restored := x.east.snapshot()
						restored.tick(ownWrites)
						test.change(x.east)
						x.wait(time.Second)
						if way == "in its outage" {
							x.first.cut()
						}
						copied := x.add(&standIn{id: "copy", role: "new", cluster: restored, lacksUID: way == "without a uid"})
						if way == "without a uid" {
							x.expect(90*time.Second, "Synced "+test.shown)
							x.first.cut()
						}
						x.expect(30*time.Second, "ClusterMisconfigured "+test.shown)
						x.expect(5*time.Minute, "ClusterMisconfigured "+test.shown)
						assert.Equal(x, "copy", copied.told.Load())
						x.first.mend()
						x.expect(15*time.Second, "ClusterMisconfigured "+test.shown)
						copied.stop()
						x.expect(15*time.Second, "Synced "+test.shown)
					})
				})
			}
		}
	}
}

func TestACopyIsToldApartEvenIfNoMirroredObjectDiffers(t *testing.T) {
	withAgents(t, func(x *twoAgents) {
		restored := x.east.snapshot()
		restored.tick(100)
		copied := x.add(&standIn{id: "copy", role: "new", cluster: restored})
		x.first.stop()
		x.expect(5*time.Minute, "ClusterMisconfigured old")

		x.Log("The operator has it replace the original, by restarting its agent.")
		copied.stop()
		setValue(restored, "a", "restored")
		x.add(&standIn{id: "restarted", role: "new", cluster: restored})
		x.expect(15*time.Second, "Synced restored")

		x.Log("If the original then comes back, nothing says which is meant.")
		original := x.add(&standIn{id: "back", role: "new", cluster: x.east})
		x.expect(15*time.Second, "ClusterMisconfigured restored")
		original.stop()
		x.expect(15*time.Second, "Synced restored")
	})
}

func TestAHealthyAgentTakesOverFromABrokenOne(t *testing.T) {
	for _, way := range []string{"beside it", "without a uid", "in its outage"} {
		t.Run(way, func(t *testing.T) {
			withAgents(t, func(x *twoAgents) {
				setValue(x.east, "b", "deleted meanwhile")
				second := &standIn{id: "second", role: "new", cluster: x.east, lacksUID: way == "without a uid"}
				if way != "in its outage" {
					x.add(second)
				}
				x.wait(time.Second)
				x.first.cut()
				setValue(x.east, "a", "edited")
				setValue(x.east, "b", "")
				setValue(x.east, "c", "new")
				if way == "in its outage" {
					x.wait(time.Minute)
					x.add(second)
				}
				x.expect(12*time.Second, "Synced edited,new")
			})
		})
	}
}

func TestANewLeaderWaitsForTheAgentThatHasServed(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		live := newAPIServer("plant")
		setValue(live, "a", "old")
		restored := live.snapshot()
		setValue(live, "a", "live")
		s.configure("own", "clusters: [{name: plant, agent: true}]\nmirrors: [{name: a, namespace: platform, "+
			"clusters: [plant], sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: own, name: a}}]")
		copied := s.leader().attach("plant", &standIn{id: "copy", role: "standby", cluster: restored})
		s.wait(4 * time.Second)
		s.leader().attach("plant", &standIn{id: "live", cluster: live})
		s.wait(10 * time.Second)
		assert.NotContains(t, s.textOfMirrors(), `"v":"old"`)
		copied.stop()
		s.wait(15 * time.Second)
		assert.Contains(t, s.textOfMirrors(), `"v":"live"`)
	})
}

func TestANewLeaderDoesNotUseAnAgentThatWasFoundToBeInACopy(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		restored := newAPIServer("plant")
		setValue(restored, "a", "old")
		s.configure("own", "clusters: [{name: plant, agent: true}]\nmirrors: [{name: a, namespace: platform, "+
			"clusters: [plant], sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: own, name: a}}]")
		s.leader().attach("plant", &standIn{id: "copy", role: "copy", cluster: restored})
		s.wait(5 * time.Minute)
		assert.NotContains(t, s.textOfMirrors(), `"v":"old"`)
		assert.Contains(t, s.textOfMirrors(), "ClusterMisconfigured")
	})
}
