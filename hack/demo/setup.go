package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/test/testbed"
)

//go:embed mirrors.yaml
var configuration []byte

type demo struct {
	dir          string
	binaries     testbed.Binaries
	serverBinary string

	host, east, west *testbed.Cluster
	server           *testbed.MirrorServer
}

func (d *demo) startClusters(ctx context.Context) error {
	heading("Starting three clusters on loopback: the host, and the remotes east and west")
	var group errgroup.Group
	for name, cluster := range d.clusters() {
		group.Go(func() (err error) {
			if *cluster, err = testbed.StartCluster(ctx, d.binaries, filepath.Join(d.dir, name)); err != nil {
				return err
			}
			return (*cluster).EnsureNamespace(ctx, metav1.NamespaceDefault)
		})
	}
	return group.Wait()
}

func (d *demo) clusters() map[string]**testbed.Cluster {
	return map[string]**testbed.Cluster{"host": &d.host, "east": &d.east, "west": &d.west}
}

func (d *demo) startServer(ctx context.Context) (err error) {
	heading("Starting mirror-apiserver with this configuration, and registering it with the host")
	fmt.Printf("%s", configuration)
	configPath := filepath.Join(d.dir, "mirrors.yaml")
	if err := os.WriteFile(configPath, configuration, 0o600); err != nil {
		return err
	}
	if err := errors.Join(d.writeKubeconfig(ctx, "east", d.east), d.writeKubeconfig(ctx, "west", d.west)); err != nil {
		return err
	}
	d.server, err = testbed.NewMirrorServer(ctx, testbed.MirrorServerOptions{
		Binary: d.serverBinary,
		Dir:    filepath.Join(d.dir, "server"),
		Host:   d.host,
		Args:   []string{"--config=" + configPath},
	})
	if err != nil {
		return err
	}
	if err := d.server.Start(ctx); err != nil {
		return err
	}
	return d.server.Register(ctx)
}

// writeKubeconfig lets the server read the three sources and nothing else.
func (d *demo) writeKubeconfig(ctx context.Context, name string, remote *testbed.Cluster) error {
	const user = "mirror-reader"
	if err := errors.Join(
		remote.Grant(ctx, user, metav1.NamespaceDefault, testbed.ReadRule("", "configmaps", "settings", "flags")),
		remote.Grant(ctx, user, metav1.NamespaceDefault, testbed.ReadRule("apps", "deployments", "web")),
	); err != nil {
		return err
	}
	config, err := remote.UserConfig(user)
	if err != nil {
		return err
	}
	return testbed.WriteKubeconfig(filepath.Join(d.dir, name+".kubeconfig"), config)
}

func (d *demo) stop() {
	if d.server != nil {
		d.server.Stop()
	}
	for _, cluster := range []*testbed.Cluster{d.host, d.east, d.west} {
		if cluster != nil {
			cluster.Stop()
		}
	}
}
