package main

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

// commands times validate, join and leave.
func (b *bench) commands(ctx context.Context) {
	var results table
	for range b.rounds {
		for _, size := range []struct {
			column             string
			entries, inCluster int
		}{{"Small", 10, 1}, {"Large", 10000, 100}} {
			b.with(ctx, size.column, sources{}, func(s *subject) {
				s.measureValidate(ctx, &results, size.entries)
				s.measureJoin(ctx, &results, size.inCluster)
			})
		}
	}
	b.print(&results, []string{"Small", "Large"})
}

// runCommand returns milliseconds.
func (s *subject) runCommand(ctx context.Context, args ...string) float64 {
	s.passTurn()
	return milliseconds(timed(func() {
		if out, err := exec.CommandContext(ctx, s.program, args...).CombinedOutput(); err != nil {
			check(fmt.Errorf("%s: %w: %s", args[0], err, out))
		}
	}))
}

func (s *subject) measureValidate(ctx context.Context, results *table, entries int) {
	s.configure(namedEntries(sources{"named", entries, entries / 10, 0, configMaps}))
	results.add("validate 10 or 10,000 named entries (ms)", s.design,
		s.runCommand(ctx, "validate", "--config="+s.path("config.yaml")))
	var computedEntries string
	for i := range entries / 10 {
		set := sources{"set-" + strconv.Itoa(i), 1, 1, 0, deployments}
		more := fmt.Sprintf(`healthCheck: {expression: "object.status.readyReplicas > %d"}, `+
			`fields: {images: "object.spec.template.spec.containers.map(c, c.image + '%[1]d')"},`, i)
		computedEntries += selectorEntry(more, set)
	}
	s.configure(computedEntries)
	results.add("validate 1 or 1,000 entries with expressions of their own (ms)", s.design,
		s.runCommand(ctx, "validate", "--config="+s.path("config.yaml")))
}

// measureJoin has the entries read so many namespaces, each of which needs a Role.
func (s *subject) measureJoin(ctx context.Context, results *table, namespaces int) {
	const own = testbed.ServiceNamespace
	config := "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\nmirrors:\n"
	for i := range namespaces {
		name := "joined-" + strconv.Itoa(i)
		check(s.remote.EnsureNamespace(ctx, name))
		config += "- {name: $(cluster).$(name), namespace: " + name + ", clusterSelector: {}, " +
			"sourceResource: {apiVersion: v1, kind: Pod, namespace: " + name + ", selector: {}}}\n"
	}
	check(s.host.EnsureNamespace(ctx, own))
	must(s.host.Client.CoreV1().ConfigMaps(own).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "mirrors", Labels: map[string]string{v1alpha1.LabelConfig: "true"}},
		Data:       map[string]string{"mirrors.yaml": config},
	}, metav1.CreateOptions{}))
	check(s.host.Grant(ctx, testbed.ServerUser, own, testbed.ReadRule("", "*")))
	s.serve(ctx, s.program, "--config-namespace="+own)

	check(testbed.WriteContexts(s.path("contexts"), "host",
		map[string]*rest.Config{"host": s.host.Admin, "remote": s.remote.Admin}))
	args := []string{"remote", "--kubeconfig=" + s.path("contexts"), "--context=remote", "--host-context=host"}
	for _, step := range [][2]string{{"join", "join"}, {"join", "join again"}, {"leave", "leave"}} {
		results.add(step[1]+", with entries for 1 or 100 namespaces (ms)", s.design,
			s.runCommand(ctx, append([]string{step[0]}, args...)...))
	}
}
