package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	program = "mirror-apiserver"
	plugin  = "mirror-credentials"
	// The kubelet can check runAsNonRoot only against a number.
	user = "65532:65532"
)

func (o options) buildIndex(ctx context.Context, architectures []string, out io.Writer) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, architecture := range architectures {
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		_, _ = fmt.Fprintf(out, "Building for %s; the first time takes a few minutes.\n", platform)
		server, err := o.compile(ctx, platform, program)
		if err != nil {
			return nil, err
		}
		credentials, err := o.compile(ctx, platform, plugin)
		if err != nil {
			return nil, err
		}
		image, err := o.assemble(platform, server, credentials)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index,
			mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return index, nil
}

// compile leaves -trimpath to GOFLAGS, since it would make the build share no cache with any other.
func (o options) compile(ctx context.Context, platform v1.Platform, command string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "inputmirror-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, command)
	ldflags := "-ldflags=-s -w -X example.io/inputmirror/pkg/cli.linkedVersion=" + o.version
	cmd := exec.CommandContext(ctx, "go", "build", ldflags, "-o", path, ".")
	cmd.Dir = filepath.Join(o.source, "cmd", command) // The plugin is a module of its own.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building %s for %s: %w\n%s", command, platform, err, output)
	}
	return os.ReadFile(path)
}

func (o options) assemble(platform v1.Platform, server, credentials []byte) (v1.Image, error) {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       user,
			Entrypoint: []string{"/" + program},
			Labels: map[string]string{
				"org.opencontainers.image.title":   program,
				"org.opencontainers.image.version": o.version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	layer, err := newLayer(server, credentials)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
