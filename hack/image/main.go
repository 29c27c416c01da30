// Command image builds the container image of mirror-apiserver, with no daemon and no base image.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	source, version, architectures string
	archive, push                  string
}

func main() {
	var o options
	flag.StringVar(&o.source, "source", "../..", "the root of the repository")
	flag.StringVar(&o.version, "version", "", "what the server's --version prints")
	flag.StringVar(&o.architectures, "architectures", "amd64,arm64", "the values of GOARCH to build for")
	flag.StringVar(&o.archive, "archive", "", "write an OCI archive to this file")
	flag.StringVar(&o.push, "push", "", "push to this REGISTRY/REPOSITORY:TAG with Docker's credentials")
	flag.Parse()
	if err := o.run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context, out io.Writer) (err error) {
	var tag name.Tag
	if o.push != "" {
		// Lax parsing would send a name without a registry to a public one.
		if tag, err = name.NewTag(o.push, name.StrictValidation); err != nil {
			return fmt.Errorf("%q is not REGISTRY/REPOSITORY:TAG: %w", o.push, err)
		}
	}
	index, err := o.buildIndex(ctx, strings.Split(o.architectures, ","), out)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if o.archive != "" {
		if err := writeArchive(o.archive, index); err != nil {
			return fmt.Errorf("writing %s: %w", o.archive, err)
		}
		_, _ = fmt.Fprintf(out, "Wrote %s (%s)\n", o.archive, digest)
	}
	if o.push != "" {
		credentials := remote.WithAuthFromKeychain(authn.DefaultKeychain)
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), credentials); err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
		_, _ = fmt.Fprintf(out, "Pushed %s@%s\n", tag, digest)
	}
	return nil
}
