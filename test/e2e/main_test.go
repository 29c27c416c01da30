// Package e2e tests mirror-apiserver from outside, through real control planes.
//
// A test calls newEnv, creates sources on env.remote("east"), then calls env.start with the mirrors it wants.
// Tests run in parallel and share control planes, so each keeps to its own namespaces and users,
// and disturbs a remote only through its own relay. The helpers are in the helper_*_test.go files.
package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	"example.io/inputmirror/test/testbed"
)

// Set once by TestMain.
var (
	serverBinary string
	clusters     *clusterPool
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	// Tests mostly wait, so the pool of hosts should limit them, not the number of cores.
	if err := flag.Set("test.parallel", "1000"); err != nil {
		return err
	}
	flag.StringVar(&serverBinary, "server", "",
		"the absolute path of a server to test, in place of a build with the race detector")
	hostAPIServer := flag.String("host-apiserver", "",
		"the absolute path of the hosts' kube-apiserver, in place of the pinned one")
	remoteAPIServer := flag.String("remote-apiserver", "",
		"the absolute path of the remotes' kube-apiserver, in place of the pinned one")
	flag.Parse()
	rest.SetDefaultWarningHandler(rest.NoWarnings{}) // The tests that care read the headers.
	// The race detector's pause at exit would count against the server's time to shut down.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		return err
	}

	dir, err := os.MkdirTemp("", "inputmirror-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binaries, err := testbed.LocateBinaries(context.Background())
	if err != nil {
		return err
	}
	if serverBinary == "" {
		if serverBinary, err = testbed.BuildMirrorServerWithRace(context.Background(), dir); err != nil {
			return err
		}
	}
	if err := testbed.BuildCredentialsProgram(context.Background(), filepath.Dir(serverBinary)); err != nil {
		return err
	}
	// With these, that program signs a token for AWS without asking anyone.
	if err := errors.Join(os.Setenv("AWS_ACCESS_KEY_ID", "e2e"), os.Setenv("AWS_SECRET_ACCESS_KEY", "e2e"),
		os.Setenv("AWS_REGION", "ap-south-1")); err != nil {
		return err
	}
	host, remote := binaries, binaries
	host.APIServer = cmp.Or(*hostAPIServer, binaries.APIServer)
	remote.APIServer = cmp.Or(*remoteAPIServer, binaries.APIServer)
	clusters = newClusterPool(host, remote, dir)
	defer clusters.stop()
	m.Run()
	return nil
}
