//go:build cluster

// Package cluster checks the image in real Pods, on the cluster that KUBECONFIG names. That cluster is also its own
// remote. It needs kubectl.
package cluster

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	image      = flag.String("image", "mirror-apiserver:dev", "an image that the nodes have or can pull")
	toolsImage = flag.String("tools-image", "busybox", "an image that has kill, sleep and cat")
)

// namespace holds the sources and the mirrors.
const namespace = "mirror-test"

func run(ctx context.Context, input, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = "../..", strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// try runs kubectl in the test's namespace. It also works while a test is being cleaned up.
func try(input string, args ...string) (string, error) {
	return run(context.Background(), input, "kubectl", append([]string{"--namespace=" + namespace}, args...)...)
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := try("", args...)
	require.NoError(t, err)
	return out
}

// command runs join or leave on the current context.
func command(t *testing.T, args ...string) error {
	_, err := run(t.Context(), "", "bin/mirror-apiserver",
		append(args, "--context="+kubectl(t, "config", "current-context"))...)
	return err
}

func apply(t *testing.T, manifest string, args ...string) {
	t.Helper()
	_, err := try(manifest, append(args, "apply", "--filename=-")...)
	require.NoError(t, err)
}

// awaitOutput repeats a kubectl command until it prints what is wanted.
func awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		out, err := try("", args...)
		require.NoError(c, err)
		assert.Equal(c, want, out)
	}, 3*time.Minute, 200*time.Millisecond)
}
