package main

import (
	"context"
	"os/exec"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/client/clientset/versioned"
)

var mirrorResource = v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ResourceInputMirrors)

// clients are the programs and libraries with which people list all mirrors.
var clients = []struct {
	name string
	list func(context.Context, *subject)
}{
	{"kubectl get -A", kubectlGet("--chunk-size=500")},
	{"kubectl get -A --chunk-size=0", kubectlGet("--chunk-size=0")},
	{"typed client, list", func(ctx context.Context, s *subject) {
		must(versioned.NewForConfigOrDie(s.user.config).MirrorV1alpha1().InputMirrors("").List(ctx, metav1.ListOptions{}))
	}},
	{"dynamic client, list", func(ctx context.Context, s *subject) {
		must(dynamic.NewForConfigOrDie(s.user.config).Resource(mirrorResource).List(ctx, metav1.ListOptions{}))
	}},
	{"metadata client, list", func(ctx context.Context, s *subject) {
		must(metadata.NewForConfigOrDie(s.user.config).Resource(mirrorResource).List(ctx, metav1.ListOptions{}))
	}},
}

func kubectlGet(flag string) func(context.Context, *subject) {
	return func(ctx context.Context, s *subject) {
		check(exec.CommandContext(ctx, s.binaries.Kubectl, "--kubeconfig="+s.path("reader.kubeconfig"),
			"--cache-dir="+s.path("cache"), "get", "inputmirrors", "-A", flag).Run())
	}
}

// measureClients times each client on the mirrors that are being served.
func (s *subject) measureClients(ctx context.Context, column string, results *table) {
	for _, client := range clients {
		results.add(client.name+" (ms)", column, medianTime(3, func() { client.list(ctx, s) }))
	}
}
