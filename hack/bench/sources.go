package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"log"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// sources is a set of objects on the remote, each with content that depends on its number.
type sources struct {
	name                string
	objects, namespaces int
	// bytes is the size of a ConfigMap.
	bytes int
	kind  kind
}

var (
	standard = sources{"standard", 10000, 1, 2 << 10, configMaps}
	// The copies differ from standard only in their name, which is as long.
	secondCopy = sources{"replica2", 10000, 1, 2 << 10, configMaps}
	thirdCopy  = sources{"replica3", 10000, 1, 2 << 10, configMaps}
	fourthCopy = sources{"replica4", 10000, 1, 2 << 10, configMaps}
	fifthCopy  = sources{"replica5", 10000, 1, 2 << 10, configMaps}

	spread = sources{"spread", 10000, 1000, 2 << 10, configMaps}
	bulk   = sources{"bulk", 80000, 8, 2 << 10, configMaps}
	modest = sources{"modest", 200, 1, 2 << 10, configMaps}
	tiny   = sources{"tiny", 10000, 1, 200, configMaps}
	huge   = sources{"huge", 100, 1, 1<<20 - 100, configMaps}
)

func (s sources) namespace(object int) string {
	if s.namespaces == 1 {
		return s.name
	}
	return s.name + "-" + strconv.Itoa(object%s.namespaces)
}

func objectName(object int) string { return "o" + strconv.Itoa(object) }

// inParallel runs work for 0 to count-1.
func inParallel(count, workers int, work func(i int) error) {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	check(group.Wait())
}

func (b *bench) create(ctx context.Context, sets ...sources) {
	for _, s := range sets {
		if b.created[s.name] {
			continue
		}
		b.created[s.name] = true
		log.Printf("creating %d %ss", s.objects, s.kind.name)
		inParallel(s.namespaces, 16, func(i int) error { return b.remote.EnsureNamespace(ctx, s.namespace(i)) })
		if s.kind != configMaps {
			must(b.remote.ServiceAccountConfig(ctx, s.name, "default"))
			inParallel(s.objects, 16, func(i int) error { return b.createWorkload(ctx, s, i) })
			continue
		}
		inParallel(s.objects, 32, func(i int) error {
			random := make([]byte, s.bytes/2)
			_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8), byte(i >> 16)}).Read(random) // It cannot fail.
			_, err := b.remote.Client.CoreV1().ConfigMaps(s.namespace(i)).Create(ctx, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{
					Name:   objectName(i),
					Labels: map[string]string{"set": s.name, "shard": strconv.Itoa(i % 1000)},
				},
				Data: map[string]string{"value": hex.EncodeToString(random)},
			}, metav1.CreateOptions{})
			return err
		})
	}
}

// editMark precedes the number of an edit in an event, so that a watcher finds it without decoding.
const editMark = `"edit":"`

// reserveEdits returns the first of count numbers that no edit has had.
func (b *bench) reserveEdits(count int) int {
	b.edits += count
	return b.edits - count
}

func (b *bench) edit(ctx context.Context, s sources, object, number int) error {
	patch := fmt.Appendf(nil, `{"data":{%s%d"}}`, editMark, number)
	if s.kind != configMaps {
		patch = fmt.Appendf(nil, `{"metadata":{"annotations":{%s%d"}}}`, editMark, number)
	}
	path := []string{s.kind.path(s.namespace(object)), objectName(object)}
	if s.kind == deployments {
		path = append(path, "status") // Otherwise the generation would rise, and no controller observes it.
	}
	return b.remote.Client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath(path...).Body(patch).Do(ctx).Error()
}

// selectorEntry mirrors whole sets under their own names. more is further fields of the entry.
func selectorEntry(more string, sets ...sources) string {
	namespace, source, names := sets[0].name, sets[0].name, sets[0].name
	if len(sets) > 1 || sets[0].namespaces > 1 {
		namespace, source = "$(namespace)", `"*"`
	}
	for _, s := range sets[1:] {
		names += ", " + s.name
	}
	return fmt.Sprintf("- {name: $(name), namespace: %s, clusters: [remote], copyLabels: [shard], %s sourceResource: "+
		"{apiVersion: %s, kind: %s, namespace: %s, "+
		"selector: {matchExpressions: [{key: set, operator: In, values: [%s]}]}}}\n",
		namespace, more, sets[0].kind.apiVersion, sets[0].kind.name, source, names)
}

func namedEntries(s sources) string {
	var entries []byte
	for i := range s.objects {
		entries = fmt.Appendf(entries, "- {name: %s, namespace: %s, clusters: [remote], copyLabels: [shard], "+
			"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: %[2]s, name: %[1]s}}\n", objectName(i), s.namespace(i))
	}
	return string(entries)
}
