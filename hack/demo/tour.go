package main

import (
	"context"
	"fmt"
	"strings"

	"example.io/inputmirror/test/testbed"
)

// step is a kubectl command on the named cluster.
type step struct {
	cluster string
	args    []string
}

func on(cluster string, args ...string) step { return step{cluster, args} }

func waitFor(mirror, condition string) step {
	return on("host", "wait", "inputmirror/"+mirror, "--for="+condition, "--timeout=60s")
}

var showMirrors = on("host", "get", "inputmirrors")

func (d *demo) createSources(ctx context.Context) error {
	return d.play(ctx, "Creating sources on the remotes",
		on("east", "create", "configmap", "settings", "--from-literal=color=blue"),
		on("west", "create", "configmap", "settings", "--from-literal=color=red"),
		on("west", "create", "configmap", "flags", "--from-literal=beta=off"),
		on("east", "create", "deployment", "web", "--image=web:1"),
		on("west", "create", "deployment", "web", "--image=web:1"))
}

func (d *demo) showEdits(ctx context.Context) error {
	showData := on("host", "get", "inputmirror", "settings.east", "-o", "jsonpath={.status.data.data}")
	if err := d.play(
		ctx,
		"Fan-out: one entry gives a mirror of settings for each cluster",
		on("host", "get", "apiservice", testbed.APIServiceName),
		waitFor("settings.east", "condition=Synced"),
		showMirrors,
		showData,
	); err != nil {
		return err
	}
	if err := d.play(ctx, "A mirror follows its source",
		on("east", "patch", "configmap", "settings", "-p", `{"data":{"color":"green"}}`),
		waitFor("settings.east", "jsonpath={.status.data.data.color}=green"), showData); err != nil {
		return err
	}
	return d.play(ctx, "Fallback: flags came from west, until east has its own",
		on("east", "create", "configmap", "flags", "--from-literal=beta=on"),
		waitFor("flags", "jsonpath={.status.origin.cluster}=east"), showMirrors)
}

func (d *demo) showFleet(ctx context.Context) error {
	if err := d.play(ctx, "Search: which cluster is still red?",
		on("host", "get", "inputmirrors", "--field-selector", "status.data.data.color=red")); err != nil {
		return err
	}
	return d.play(ctx, "Merge: one mirror has the colors of all clusters",
		on("host", "get", "inputmirror", "colors", "-o", "jsonpath={.status.fields}"))
}

func (d *demo) showOutage(ctx context.Context) error {
	d.west.KillAPIServer()
	if err := d.play(
		ctx,
		"Outage: west's API server has been killed, so its mirror keeps its data and says that it is stale",
		waitFor("settings.west", "condition=Synced=false"),
		on("host", "wait", "mirrorcluster/west", "--for=condition=Connected=false"),
		showMirrors,
		on("host", "get", "mirrorclusters"),
	); err != nil {
		return err
	}
	if err := d.west.StartAPIServer(ctx); err != nil {
		return err
	}
	return d.play(ctx,
		"West is back, and its mirror recovers alone", waitFor("settings.west", "condition=Synced"), showMirrors)
}

func (d *demo) play(ctx context.Context, title string, steps ...step) error {
	heading(title)
	for _, step := range steps {
		fmt.Printf("%s$ kubectl %s\n", step.cluster, shellWords(step.args))
		out, err := (*d.clusters()[step.cluster]).Kubectl(ctx, step.args...)
		if err != nil {
			return err
		}
		fmt.Println(strings.TrimSpace(out))
	}
	return nil
}

func (d *demo) printUsage() {
	heading("The clusters stay up until you press Ctrl-C. In another terminal:")
	fmt.Printf(`
  alias host='%[1]s --kubeconfig %[2]s'
  alias east='%[1]s --kubeconfig %[3]s'
  alias west='%[1]s --kubeconfig %[4]s'

  host get inputmirrors -o wide
  east patch configmap settings -p '{"data":{"color":"yellow"}}'
  host get inputmirror settings.east -o yaml

The server follows edits of %[5]s/mirrors.yaml, and its log is in %[5]s/server.
`, d.binaries.Kubectl, d.host.Kubeconfig, d.east.Kubeconfig, d.west.Kubeconfig, d.dir)
}

func heading(title string) {
	fmt.Printf("\n==> %s\n", title)
}

// shellWords quotes the arguments that need it, so that a printed command can be pasted.
func shellWords(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if strings.ContainsAny(arg, `{}" `) {
			words[i] = "'" + arg + "'"
		}
	}
	return strings.Join(words, " ")
}
