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

// sources is a set of ConfigMaps on the remote, each with random content that depends on its number.
type sources struct {
	name                string
	objects, namespaces int
	bytes               int
}

var (
	standard = sources{"standard", 10000, 1, 2 << 10}
	// The copies differ from standard only in their name, which is as long.
	secondCopy = sources{"replica2", 10000, 1, 2 << 10}
	thirdCopy  = sources{"replica3", 10000, 1, 2 << 10}
	fourthCopy = sources{"replica4", 10000, 1, 2 << 10}

	spread = sources{"spread", 10000, 1000, 2 << 10}
	bulk   = sources{"bulk", 80000, 8, 2 << 10}
	tiny   = sources{"tiny", 10000, 1, 200}
	huge   = sources{"huge", 100, 1, 1<<20 - 100}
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
		log.Printf("creating %d ConfigMaps of %d bytes", s.objects, s.bytes)
		inParallel(s.namespaces, 16, func(i int) error { return b.remote.EnsureNamespace(ctx, s.namespace(i)) })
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
	return b.remote.Client.CoreV1().
		RESTClient().
		Patch(types.MergePatchType).
		Namespace(s.namespace(object)).
		Resource("configmaps").
		Name(objectName(object)).
		Body(fmt.Appendf(nil, `{"data":{%s%d"}}`, editMark, number)).
		Do(ctx).
		Error()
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
		"{apiVersion: v1, kind: ConfigMap, namespace: %s, "+
		"selector: {matchExpressions: [{key: set, operator: In, values: [%s]}]}}}\n",
		namespace, more, source, names)
}

func namedEntries(s sources) string {
	var entries []byte
	for i := range s.objects {
		entries = fmt.Appendf(entries, "- {name: %s, namespace: %s, clusters: [remote], copyLabels: [shard], "+
			"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: %[2]s, name: %[1]s}}\n", objectName(i), s.namespace(i))
	}
	return string(entries)
}
