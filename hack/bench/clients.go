package main

import (
	"context"
	"os/exec"
	"runtime"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/client/clientset/versioned"
	"example.io/inputmirror/pkg/client/clientset/versioned/scheme"
	"example.io/inputmirror/pkg/client/informers"
)

var mirrorResource = v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ResourceInputMirrors)

// listers are the programs and libraries with which people list all mirrors.
var listers = []struct {
	name string
	list func(context.Context, *subject)
}{
	{"kubectl get -A", kubectlGet("--chunk-size=500")},
	{"kubectl get -A --chunk-size=0", kubectlGet("--chunk-size=0")},
	{"typed client, list", func(ctx context.Context, s *subject) {
		must(versioned.NewForConfigOrDie(s.user.config).MirrorV1alpha1().InputMirrors("").List(ctx, metav1.ListOptions{}))
	}},
	{"informer, first sync", func(ctx context.Context, s *subject) {
		factory := informers.NewSharedInformerFactory(versioned.NewForConfigOrDie(s.user.config), 0)
		awaitSync(ctx, factory.Mirror().V1alpha1().InputMirrors().Informer())
	}},
	{"stock decoder, list", func(ctx context.Context, s *subject) {
		must(s.stockListWatch().ListWithContext(ctx, metav1.ListOptions{}))
	}},
	{"stock decoder, an informer's first sync", func(ctx context.Context, s *subject) {
		awaitSync(ctx, cache.NewSharedIndexInformer(s.stockListWatch(), &v1alpha1.InputMirror{}, 0, nil))
	}},
	{"dynamic client, list", func(ctx context.Context, s *subject) {
		must(dynamic.NewForConfigOrDie(s.user.config).Resource(mirrorResource).List(ctx, metav1.ListOptions{}))
	}},
	{"metadata client, list", func(ctx context.Context, s *subject) {
		must(metadata.NewForConfigOrDie(s.user.config).Resource(mirrorResource).List(ctx, metav1.ListOptions{}))
	}},
}

// stockListWatch decodes as controller-runtime's client and cache do.
func (s *subject) stockListWatch() *cache.ListWatch {
	config := rest.CopyConfig(s.user.config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.SchemeGroupVersion
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	return cache.NewListWatchFromClient(must(rest.RESTClientFor(config)), mirrorResource.Resource, "", fields.Everything())
}

func awaitSync(ctx context.Context, informer cache.SharedIndexInformer) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	go informer.RunWithContext(ctx)
	select {
	case <-informer.HasSyncedChecker().Done():
	case <-ctx.Done():
		check(ctx.Err())
	}
}

// clients times each of the listers beside the stored design.
func (b *bench) clients(ctx context.Context) {
	var results table
	b.besideStored(ctx, &results, func(c contest) {
		for _, client := range listers {
			c.median(ctx, client.name+" (ms)", 2*b.rounds, func(s *subject) float64 {
				runtime.GC() // Or the garbage of one turn is collected in the next.
				return milliseconds(timed(func() { client.list(ctx, s) }))
			})
		}
	})
	b.print(&results, []string{ours, stored}, ratio{"Times better", ours, stored})
}

func (b *bench) besideStored(ctx context.Context, results *table, measure func(contest)) {
	b.create(ctx, standard, secondCopy)
	b.with(ctx, ours, standard, func(mirror *subject) {
		mirror.registerMirrorServer(ctx)
		mirror.start(ctx, selectorEntry("", standard), standard.objects)
		b.with(ctx, stored, secondCopy, func(copier *subject) {
			copier.installCRD(ctx)
			copier.startStored(ctx)
			measure(contest{[]*subject{mirror, copier}, results})
		})
	})
}

func kubectlGet(flag string) func(context.Context, *subject) {
	return func(ctx context.Context, s *subject) {
		check(exec.CommandContext(ctx, s.binaries.Kubectl, "--kubeconfig="+s.path("reader.kubeconfig"),
			"--cache-dir="+s.path("cache"), "get", "inputmirrors", "-A", flag).Run())
	}
}

// measureClients times each client on the mirrors that are being served.
func (s *subject) measureClients(ctx context.Context, column string, results *table) {
	for _, client := range listers {
		results.add(client.name+" (ms)", column, medianTime(3, func() { client.list(ctx, s) }))
	}
}
