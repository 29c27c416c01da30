package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/test/testbed"
)

// reader is something that reads a set of Deployments, ready to be started.
type reader struct {
	// start returns when all is read.
	start func()
	// shows reports whether an edit of the first object has arrived.
	shows func(edit int) bool
	stop  func()
}

// informerReader is client-go's shared informer, with its defaults.
func informerReader(ctx context.Context, remote *rest.Config, set sources) reader {
	ctx, cancel := context.WithCancel(ctx)
	factory := informers.NewSharedInformerFactoryWithOptions(
		kubernetes.NewForConfigOrDie(remote), 0, informers.WithNamespace(set.name))
	cached := factory.Apps().V1().Deployments().Lister().Deployments(set.name)
	return reader{
		start: func() {
			factory.StartWithContext(ctx)
			check(factory.WaitForCacheSyncWithContext(ctx).AsError())
		},
		shows: func(edit int) bool { return must(cached.Get(objectName(0))).Annotations["edit"] == strconv.Itoa(edit) },
		stop:  cancel,
	}
}

// entriesReader has so many selector entries for the same objects, each with a field of its own.
func (s *subject) entriesReader(ctx context.Context, remote *rest.Config, count int) reader {
	var entries string
	for i := range count {
		entries += strings.Replace(selectorEntry(fmt.Sprintf(`fields: {f: "object.spec.replicas + %d"}, `+
			`projection: {include: [/metadata/annotations, /spec/replicas]},`, i), s.set),
			"namespace: "+s.set.name, "namespace: "+viewNamespace(i), 1)
	}
	return s.serverReader(ctx, remote, entries, count, s.set.objects)
}

// tenantsReader has a MirrorDefinition for the first object in each of so many namespaces.
func (s *subject) tenantsReader(ctx context.Context, remote *rest.Config, count int) reader {
	check(s.host.InstallDefinitions(ctx))
	inParallel(count, 8, func(i int) error { return s.host.EnsureNamespace(ctx, viewNamespace(i)) })
	inParallel(count, 8, func(i int) error { return s.defineIn(ctx, viewNamespace(i), s.set, 0) })
	return s.serverReader(ctx, remote, "grants: [{name: all, namespaceSelector: {}, clusterSelector: {}, "+
		"resources: [{group: apps, kinds: [Deployment], namespaces: ["+s.set.name+"]}]}]", count, 1)
}

func viewNamespace(view int) string { return "view-" + strconv.Itoa(view) }

// serverReader is the server with a configuration that gives so many namespaces of so many mirrors each.
func (s *subject) serverReader(ctx context.Context, remote *rest.Config, entries string, views, mirrors int) reader {
	check(testbed.WriteKubeconfig(s.path("remote.kubeconfig"), remote))
	s.registerMirrorServer(ctx)
	return reader{
		start: func() {
			s.process.Kill() // No sooner, or the host would mark the APIService unavailable and be slow to try again.
			s.configure(entries)
			s.launch()
			s.awaitCount(ctx, views*mirrors, 100*time.Millisecond)
			await(ctx, 100*time.Millisecond, func() error { return s.allSynced(ctx) })
		},
		shows: func(edit int) bool {
			for view := range views {
				mirror := s.user.text(ctx, mirrorsIn(viewNamespace(view))+"/"+objectName(0))
				if !bytes.Contains(mirror, fmt.Appendf(nil, `%s%d"`, editMark, edit)) {
					return false
				}
			}
			return true
		},
		stop: s.stop,
	}
}
