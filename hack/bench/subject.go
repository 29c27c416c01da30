package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// subject is one design under test, on a host of its own.
type subject struct {
	*bench
	design string
	set    sources
	// clusters is what the configuration declares, if not the remote by its kubeconfig.
	clusters          string
	gets, definitions int // made so far
	dir               string
	host              *testbed.Cluster
	user              client
	process           *testbed.Process
	server            *testbed.MirrorServer // nil for the stored design
	pair              *testbed.ReplicaSet   // in place of server
}

func (b *bench) newSubject(ctx context.Context, design string, set sources) *subject {
	s := &subject{bench: b, design: design, set: set, dir: must(os.MkdirTemp(b.dir, "subject-"))}
	s.host = must(testbed.StartCluster(ctx, b.binaries, s.path("host")))
	check(s.host.Grant(ctx, "reader", "", testbed.ReadRule(v1alpha1.GroupName, "*")))
	s.user = newClient(must(s.host.UserConfig("reader")))
	check(testbed.WriteKubeconfig(s.path("reader.kubeconfig"), s.user.config))
	check(testbed.WriteKubeconfig(s.path("remote.kubeconfig"), b.remote.Admin))
	return s
}

func (b *bench) with(ctx context.Context, design string, set sources, measure func(*subject)) {
	b.passTurn()
	s := b.newSubject(ctx, design, set)
	defer s.stop()
	measure(s)
}

func (s *subject) path(name string) string { return filepath.Join(s.dir, name) }

// direct reaches the server past the aggregator.
func (s *subject) direct() client { return newClient(s.server.Direct(s.host.Admin)) }

func (s *subject) stop() {
	if s.process != nil {
		s.process.Kill()
	}
	if s.server != nil {
		s.server.Stop()
	}
	if s.pair != nil {
		s.pair.Stop()
	}
	s.host.Stop()
	check(os.RemoveAll(s.dir))
}

func (s *subject) serve(ctx context.Context, binary string, args ...string) {
	if s.design == baseline {
		binary = s.baseline
	}
	s.server = must(testbed.NewMirrorServer(ctx, testbed.MirrorServerOptions{
		Binary: binary, Dir: s.path("server"), Host: s.host, Args: args,
	}))
	check(s.server.Start(ctx))
	s.process = s.server.Process
	check(s.server.Register(ctx))
}

// registerMirrorServer leaves an APIService in place for start, as it is before any restart.
func (s *subject) registerMirrorServer(ctx context.Context) {
	s.configure("")
	s.serve(ctx, s.program, "--config="+s.path("config.yaml"),
		"--profiling="+strconv.FormatBool(s.profiles != ""))
}

func (s *subject) configure(entries string) {
	config := "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\n" +
		"clusters: [" + cmp.Or(s.clusters, "{name: remote, kubeconfig: remote.kubeconfig}") + "]\nmirrors:\n" + entries
	check(os.WriteFile(s.path("config.new"), []byte(config), 0o600))
	check(os.Rename(s.path("config.new"), s.path("config.yaml")))
}

// start times a cold start of mirror-apiserver, until so many mirrors are served. It then checks that all are synced.
func (s *subject) start(ctx context.Context, entries string, mirrors int) time.Duration {
	s.passTurn() // Before the kill, or the host would mark the APIService unavailable meanwhile.
	s.process.Kill()
	s.configure(entries)
	took := timed(func() {
		s.launch()
		s.awaitCount(ctx, mirrors, 10*time.Millisecond)
	})
	check(s.allSynced(ctx))
	return took
}

func (s *subject) launch() {
	check(s.server.Launch())
	s.process = s.server.Process
}

func (s *subject) allSynced(ctx context.Context) error {
	unsynced := s.user.text(ctx, allMirrors+"?limit=1&labelSelector="+v1alpha1.LabelSynced+"!=true")
	if !bytes.Contains(unsynced, []byte(`"items":[]`)) {
		return fmt.Errorf("a mirror is not synced: %s", unsynced)
	}
	return nil
}

const storedCRD = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition",
  "metadata":{"name":"inputmirrors.mirror.example.io"},
  "spec":{"group":"mirror.example.io","scope":"Namespaced","names":{"kind":"InputMirror","plural":"inputmirrors"},
  "versions":[{"name":"v1alpha1","served":true,"storage":true,
    "schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`

func (s *subject) installCRD(ctx context.Context) {
	check(s.host.EnsureNamespace(ctx, s.set.name))
	check(os.WriteFile(s.path("crd.json"), []byte(storedCRD), 0o600))
	must(s.host.Kubectl(ctx, "create", "--validate=false", "--filename="+s.path("crd.json")))
	s.awaitCount(ctx, 0, 100*time.Millisecond)
}

func (s *subject) startStored(ctx context.Context) time.Duration {
	return timed(func() {
		s.process = must(testbed.StartProcess(s.path("stored.log"), filepath.Join(s.programs, "stored"),
			"--kubeconfig="+s.host.Kubeconfig, "--remote-kubeconfig="+s.path("remote.kubeconfig"), "--namespace="+s.set.name))
		s.awaitCount(ctx, s.set.objects, 250*time.Millisecond)
	})
}

func (s *subject) awaitCount(ctx context.Context, want int, interval time.Duration) {
	await(ctx, interval, func() error {
		got, err := s.user.count(ctx, allMirrors)
		if err == nil && got != want {
			return fmt.Errorf("%d mirrors are served, not %d", got, want)
		}
		return err
	})
}

// await fails if problem has not returned nil within patience.
func await(ctx context.Context, interval time.Duration, problem func() error) {
	var last error
	if err := wait.PollUntilContextTimeout(ctx, interval, patience, true, func(context.Context) (bool, error) {
		last = problem()
		return last == nil, nil
	}); err != nil {
		check(errors.Join(err, last))
	}
}
