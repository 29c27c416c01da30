package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "example.io/inputmirror/pkg/apis/config/v1alpha1"
	"example.io/inputmirror/pkg/client/clientset/versioned"
)

const fewOthers, manyOthers = "No others", "10,000 others in 1,000 namespaces"

// tenants times new MirrorDefinitions, on a host that has no others and on one that has many.
func (b *bench) tenants(ctx context.Context) {
	b.create(ctx, modest, spread)
	var results table
	b.with(ctx, fewOthers, modest, func(few *subject) {
		b.with(ctx, manyOthers, modest, func(many *subject) {
			few.serveTenants(ctx)
			many.serveTenants(ctx)
			inParallel(spread.namespaces, 8, func(i int) error { return many.host.EnsureNamespace(ctx, spread.namespace(i)) })
			results.add("creating those until all are served (s)", manyOthers, timed(func() {
				inParallel(spread.objects, 8, func(i int) error { return many.define(ctx, spread, i) })
				many.awaitCount(ctx, spread.objects, 100*time.Millisecond)
			}).Seconds())
			many.awaitVerdicts(ctx)

			c := contest{[]*subject{few, many}, &results}
			times := c.samples(ctx, "apply", 20*b.rounds, func(s *subject) []float64 {
				time.Sleep(300 * time.Millisecond) // One namespace may make four changes a second.
				return []float64{s.timeDefinition(ctx)}
			})
			c.record("from apply to a synced mirror, p50 (ms)", times, 50)
			c.record("from apply to a synced mirror, p90 (ms)", times, 90)
			few.recordMemory(&results)
			many.recordMemory(&results)
			many.profileHeap(ctx)
			for _, s := range []*subject{few, many} {
				results.add("resident memory at rest (MiB)", s.design, s.restingMiB())
				results.add("live heap (MiB)", s.design, sum(ctx, s.direct(), "go_gc_heap_live_bytes")/(1<<20))
			}
		})
	})
	b.print(&results, []string{fewOthers, manyOthers}, ratio{"Times as much", fewOthers, manyOthers})
}

func (s *subject) serveTenants(ctx context.Context) {
	check(s.host.InstallDefinitions(ctx))
	check(s.host.EnsureNamespace(ctx, s.set.name))
	s.registerMirrorServer(ctx)
	s.start(ctx, "grants: [{name: own, namespaceSelector: {}, clusterSelector: {}, "+
		"resources: [{kinds: [ConfigMap], namespaces: [$(mirrorNamespace)]}]}]", 0)
}

func (s *subject) define(ctx context.Context, set sources, object int) error {
	return s.defineIn(ctx, set.namespace(object), set, object)
}

func (s *subject) defineIn(ctx context.Context, namespace string, set sources, object int) error {
	_, err := versioned.NewForConfigOrDie(s.host.Admin).ConfigV1alpha1().MirrorDefinitions(namespace).
		Create(ctx, &configv1alpha1.MirrorDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: objectName(object)},
			Spec: configv1alpha1.Entry{
				Clusters: []configv1alpha1.ClusterRef{{Name: "remote"}},
				SourceResource: configv1alpha1.SourceResource{
					APIVersion: set.kind.apiVersion, Kind: set.kind.name,
					Namespace: set.namespace(object), Name: objectName(object),
				},
			},
		}, metav1.CreateOptions{})
	return err
}

func (s *subject) awaitVerdicts(ctx context.Context) {
	await(ctx, 5*time.Second, func() error {
		all := newClient(s.host.Admin).text(ctx, "/apis/"+configv1alpha1.SchemeGroupVersion.String()+"/mirrordefinitions")
		if waiting := bytes.Count(all, []byte(`"observedGeneration":-1`)); waiting > 0 {
			return fmt.Errorf("%d definitions have no verdict", waiting)
		}
		return nil
	})
}

// timeDefinition returns milliseconds.
func (s *subject) timeDefinition(ctx context.Context) float64 {
	object := s.definitions
	s.definitions++
	query := "&labelSelector=mirror.example.io/synced=true&fieldSelector=metadata.name=o" + strconv.Itoa(object)
	synced := s.user.watchFor(ctx, mirrorsIn(s.set.name)+fromNow+query, asJSON, 1)
	return milliseconds(timed(func() {
		check(s.define(ctx, s.set, object))
		check(<-synced)
	}))
}
