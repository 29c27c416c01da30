package simulation

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.io/inputmirror/pkg/internal/read/inputs"
)

// tick is how often it is noted who leads.
const tick = 250 * time.Millisecond

// longestFailover is a Lease's expiry, the wait of a replica without a copy, and a start without answers.
const longestFailover = 2*leaseDuration + 15*time.Second

type promise string

const (
	green     promise = "Green is true"
	gone      promise = "Gone means gone"
	hidden    promise = "Hidden means hidden"
	contained promise = "Faults stay where they are"
	harmless  promise = "The host is never harmed"
)

// violation is a broken promise. check names the way, so that shrinking a history keeps to one fault.
type violation struct {
	promise
	check, detail string
}

func (v *violation) kind() string { return string(v.promise) + " (" + v.check + ")" }

// tally counts what has been checked, to show that the checks had something to look at.
type tally struct{ writes, deletions, events, failovers, passes int }

// checker is the part of a simulation that the server's goroutines reach as well.
type checker struct {
	// mu guards the fields below. Only the goroutine that takes the steps changes the timeline.
	mu sync.Mutex
	timeline
	tally
	last    listing
	targets map[place]*targetLog
	// These are the times of the last step that was done to a replica, and to a target.
	disturbedAt, tamperedAt instant
	// violation is the first.
	violation *violation
}

func (c *checker) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// fail needs the lock.
func (c *checker) fail(broken promise, check, format string, args ...any) {
	if c.violation == nil {
		c.violation = &violation{broken, check, fmt.Sprintf("at %v, ", c.now.real) + fmt.Sprintf(format, args...)}
	}
}

// checkReload keeps a mistake in this package's YAML from making a history test nothing.
func (c *checker) checkReload(reload inputs.Reload) {
	if reload.Err != nil && !strings.Contains(reload.Err.Error(), "no-slash") {
		panic(reload.Err)
	}
}

// simulation is one history.
type simulation struct {
	checker
	ctx       context.Context
	host      *hostServer
	remotes   map[string]*apiServer
	processes [2]atomic.Pointer[process]
	started   int
	// budget is that of the replicas that are started.
	budget int64
	// lastLeader is nil while none serves.
	lastLeader *process
	informers  []*informer
	pagers     []*pager
	// versions has some that lists have had.
	versions []string
}

// simulate starts two replicas in the first world, and takes the steps once one of them serves.
func simulate(t *testing.T, steps []string) *simulation {
	return inFirstWorld(t, func(_ *testing.T, s *simulation) {
		s.start()
		s.run(steps...)
	})
}

func inFirstWorld(t *testing.T, work func(*testing.T, *simulation)) (s *simulation) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		defer time.Sleep(time.Minute) // Every goroutine must have ended when the test does.
		defer cancel()
		s = &simulation{ctx: ctx, remotes: map[string]*apiServer{}, budget: 1 << 30}
		s.origins, s.targets = map[int]origin{}, map[place]*targetLog{}
		s.host = &hostServer{apiServer: newAPIServer("host"), onWrite: s.checkWrite, statuses: map[string]string{}}
		s.host.set(objectID{namespaces, "", serverNamespace}, &object{})
		for _, name := range clusterNames {
			s.remotes[name] = newAPIServer(name)
		}
		s.enter(firstWorld())
		work(t, s)
	})
	return s
}

// start replaces both replicas, and returns when one of them serves.
func (s *simulation) start() {
	s.restart(0, false)
	s.restart(1, false)
	for s.wait(0); s.lastLeader == nil; {
		s.wait(tick)
	}
}

// run takes the steps, and checks the promises after each. It stops at the first that is broken.
func (s *simulation) run(steps ...string) {
	for _, step := range steps {
		s.take(step)
		s.wait(0)
		s.check()
		var isBroken bool
		if s.locked(func() { isBroken = s.violation != nil }); isBroken {
			return
		}
	}
}

// leader returns nil if none serves.
func (s *simulation) leader() *process {
	for i := range s.processes {
		if p := s.processes[i].Load(); p.isServing() {
			return p
		}
	}
	return nil
}

func (s *simulation) wait(span time.Duration) {
	for left := span; ; left -= tick {
		synctest.Wait()
		leader, passing := s.leader(), min(max(left, 0), tick)
		s.locked(func() {
			if leader != nil && leader != s.lastLeader {
				s.failovers += min(len(s.terms), 1)
				s.terms = append(s.terms, s.now)
			}
			if s.lastLeader, s.now.real = leader, s.now.real+passing; leader != nil {
				s.now.served += passing
			}
		})
		if passing == 0 {
			return
		}
		time.Sleep(passing)
	}
}

func (s *simulation) targetsOnHost() map[place]*object {
	targets := map[place]*object{}
	s.host.locked(func() {
		for id, o := range s.host.objects {
			if (id.resource == configMaps || id.resource == secrets) && id.namespace != serverNamespace {
				targets[placeOf(o.Kind, id.name)] = o
			}
		}
	})
	return targets
}

func (s *simulation) check() {
	leader := s.lastLeader
	if leader == nil {
		s.locked(func() {
			if s.now.real-s.disturbedAt.real > longestFailover {
				s.fail(harmless, "leader", "no replica serves")
			}
		})
		return
	}
	all, targets := leader.list(s.ctx, "all", nil), s.targetsOnHost()
	const keptVersions = 6
	s.versions = append(s.versions[max(len(s.versions)-keptVersions, 0):], all.ResourceVersion)
	s.locked(func() {
		if all.code != http.StatusOK {
			s.fail(harmless, "list", "a list of everything failed with %d", all.code)
			return
		}
		now := newListing(s.now, all)
		s.checkMirrors(now)
		s.checkTargets(now, targets)
	})
	s.checkSharing()
	s.checkAnswers(leader)
	s.checkReaders(leader)
}
