// Command demo starts a host and two remotes on loopback, and shows an edit, a fan-out, a fallback, gates and an
// outage.
// On a terminal it then stays up until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"example.io/inputmirror/test/testbed"
)

func main() {
	server := flag.String("server", "bin/mirror-apiserver", "path of the mirror-apiserver binary")
	flag.Parse()
	if err := run(*server); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(serverBinary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	binaries, err := testbed.LocateBinaries(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "inputmirror-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	d := &demo{dir: dir, binaries: binaries, serverBinary: serverBinary}
	defer d.stop()
	steps := []func(context.Context) error{
		d.startClusters, d.createSources, d.startServer, d.showEdits, d.showFleet, d.showGates, d.showOutage,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}

	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		d.printUsage()
		<-ctx.Done()
	}
	heading("Stopping everything")
	return nil
}
