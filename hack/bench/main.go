// Command bench measures mirror-apiserver on real control planes, through the aggregator and as an ordinary
// RBAC user, beside the stored design and the limit. It prints Markdown tables. It needs Linux, for /proc.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.io/inputmirror/test/testbed"
)

// bench is what all designs share: one remote, and the programs under test.
type bench struct {
	programs string
	dir      string
	rounds   int
	chart    string
	duration time.Duration
	profiles string
	// program is the build of mirror-apiserver to measure, and baseline is another to compare it with.
	program, baseline string
	// fleets are the numbers of mock clusters.
	fleets string
	// deployments is how many the remote part reads, and rest is how long it leaves them alone.
	deployments int
	rest        time.Duration

	side     *side // nil unless compare runs the part
	binaries testbed.Binaries
	remote   *testbed.Cluster
	// relay is in front of the remote only where a part needs an outage, or counts bytes.
	relay   *testbed.Relay
	created map[string]bool
	edits   int
}

var known = map[string]func(*bench, context.Context){
	"peers": (*bench).peers, "large": (*bench).large, "commands": (*bench).commands, "width": (*bench).width,
	"scale": (*bench).scale, "steady": (*bench).steady, "agent": (*bench).agent, "tenants": (*bench).tenants,
	"computed": (*bench).computed, "targets": (*bench).targets, "million": (*bench).million,
	"remote": (*bench).remoteCost, "inventory": (*bench).inventory, "namespaces": (*bench).namespaces,
	"failover": (*bench).failover, "clients": (*bench).clients, "follower": (*bench).follower,
}

func main() {
	b := &bench{}
	parts := flag.String("parts",
		"peers,follower,large,agent,tenants,computed,targets,inventory,namespaces,clients,width,commands,remote,scale,"+
			"million,failover",
		"what to measure, joined by commas; there is also steady")
	flag.StringVar(&b.programs, "programs", "bin", "the directory that holds mirror-apiserver, limit and stored")
	flag.IntVar(&b.rounds, "rounds", 3, "how often to repeat a part's measurements, of which the medians are shown")
	flag.StringVar(&b.chart, "chart", "", "where to write a chart of the peers part, as SVG")
	flag.DurationVar(&b.duration, "duration", 30*time.Minute, "how long the steady part lasts")
	flag.StringVar(&b.profiles, "profiles", "",
		"a directory for profiles of the server, its host and the client, which distort the figures")
	flag.StringVar(&b.baseline, "baseline", "",
		"another build of mirror-apiserver, to measure beside this one where a part allows that")
	flag.StringVar(&b.fleets, "fleets", "100,1000", "the numbers of mock clusters in the parts million and failover")
	flag.IntVar(&b.deployments, "deployments", 3000, "the number of Deployments in the remote part")
	flag.DurationVar(&b.rest, "rest", 3*time.Minute, "how long the remote part measures at rest")
	flag.Parse()
	b.program = filepath.Join(b.programs, "mirror-apiserver")
	if err := b.run(strings.Split(*parts, ",")); err != nil {
		log.Fatal(err)
	}
}

// failure carries an error from anywhere in a measurement to run, since none can go on without the others.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (b *bench) run(parts []string) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause
		default:
			panic(cause)
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.deployments < 2 || b.rest <= 0 {
		return errors.New("-deployments must be at least 2, and -rest must be above 0")
	}
	for _, part := range parts {
		if known[part] == nil {
			return fmt.Errorf("there is no part %q", part)
		}
	}
	if b.baseline != "" {
		must(exec.LookPath(b.baseline))
	}

	b.binaries, b.dir = must(testbed.LocateBinaries(ctx)), must(os.MkdirTemp("", "inputmirror-bench-"))
	defer os.RemoveAll(b.dir)
	for _, part := range parts {
		// Peers and remote have columns for the baseline, steady has no turns to take, and the others need new features.
		if b.baseline == "" || slices.Contains([]string{"peers", "remote", "steady", "inventory", "namespaces"}, part) {
			b.withRemote(ctx, known[part])
		} else {
			b.compare(ctx, known[part])
		}
	}
	return nil
}

// withRemote gives a part a remote of its own, so that its figures do not depend on which parts ran before.
func (b *bench) withRemote(ctx context.Context, part func(*bench, context.Context)) {
	own := b.newRemote(ctx)
	defer own.stopRemote()
	part(own, ctx)
}

// newRemote returns a copy of b with an empty remote.
func (b *bench) newRemote(ctx context.Context) *bench {
	own := *b
	own.remote = must(testbed.StartCluster(ctx, b.binaries, must(os.MkdirTemp(b.dir, "remote-"))))
	own.relay, own.created = must(testbed.StartRelay(own.remote.Address())), map[string]bool{}
	return &own
}

func (b *bench) stopRemote() {
	b.relay.Stop()
	b.remote.Stop()
}
