package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Binaries holds the paths of a control plane's programs.
type Binaries struct {
	Etcd              string
	APIServer         string
	Kubectl           string
	ControllerManager string
}

// LocateBinaries finds the programs in KUBEBUILDER_ASSETS or the cache, and builds those that are missing.
func LocateBinaries(ctx context.Context) (Binaries, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return Binaries{}, err
	}
	cmd := command(ctx, filepath.Join(root, "hack", "controlplane", "locate.sh"))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return Binaries{}, fmt.Errorf("locating the control plane: %w", err)
	}
	paths := strings.Split(strings.TrimSpace(string(out)), "\n")
	if len(paths) != 4 {
		return Binaries{}, fmt.Errorf("locating the control plane: want four paths, got %q", out)
	}
	return Binaries{Etcd: paths[0], APIServer: paths[1], Kubectl: paths[2], ControllerManager: paths[3]}, nil
}

// BuildMirrorServerWithRace builds mirror-apiserver into dir with the race detector, and returns its path.
func BuildMirrorServerWithRace(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "mirror-apiserver")
	// Leaving out the debug information shortens the link, and race reports do not need it.
	cmd := command(ctx, "go", "build", "-race", "-ldflags=-w", "-o", path, "example.io/inputmirror/cmd/mirror-apiserver")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building mirror-apiserver: %w\n%s", err, out)
	}
	return path, nil
}

// BuildCredentialsProgram builds mirror-credentials into dir, which is to be that of the server.
func BuildCredentialsProgram(ctx context.Context, dir string) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	cmd := command(ctx, "go", "-C", filepath.Join(root, "cmd", "mirror-credentials"), "build", "-o", dir, ".")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building mirror-credentials: %w\n%s", err, out)
	}
	return nil
}

func moduleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "example.io/inputmirror").Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository from the working directory: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}
