package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// profile, with -profiles, repeats work under the CPU profilers of mirror-apiserver, its host and the client.
func (s *subject) profile(ctx context.Context, name string, work func()) {
	if s.profiles == "" || s.design != ours {
		return
	}
	own := s.createProfile(name + " client")
	defer own.Close()
	check(pprof.StartCPUProfile(own))
	defer pprof.StopCPUProfile()

	var fetches errgroup.Group
	for party, c := range map[string]client{"server": s.direct(), "host": newClient(s.host.Admin)} {
		file := s.createProfile(name + " " + party)
		defer file.Close()
		fetches.Go(func() error { return c.copy(ctx, file, "/debug/pprof/profile?seconds=3", "*/*") })
	}
	done := make(chan error, 1)
	go func() { done <- fetches.Wait() }()
	for len(done) == 0 {
		work()
	}
	check(<-done)
}

// profileFor, with -profiles, profiles whatever mirror-apiserver does next.
func (s *subject) profileFor(ctx context.Context, name string, duration time.Duration) {
	if s.profiles != "" {
		file := s.createProfile(name)
		defer file.Close()
		path := fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", duration.Seconds())
		await(ctx, 10*time.Millisecond, func() error { return s.direct().copy(ctx, file, path, "*/*") })
	}
}

func (s *subject) profileHeap(ctx context.Context) {
	if s.profiles != "" {
		file := s.createProfile("heap " + s.design)
		defer file.Close()
		check(s.direct().copy(ctx, file, "/debug/pprof/heap?gc=1", "*/*"))
		check(os.WriteFile(strings.TrimSuffix(file.Name(), "pprof")+"metrics", s.direct().text(ctx, "/metrics"), 0o600))
	}
}

func (b *bench) createProfile(name string) *os.File {
	check(os.MkdirAll(b.profiles, 0o700))
	return must(os.Create(filepath.Join(b.profiles, regexp.MustCompile(`\W+`).ReplaceAllString(name, "-")+".pprof")))
}
