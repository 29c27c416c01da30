package soak

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	namespace = "soak"
	serialKey = "serial"
	// mergedName is never deleted, so its mirror has an item for each cluster, or no data.
	mergedName   = "merged"
	editInterval = 50 * time.Millisecond

	unitHeader = "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\n"
	// mainUnit needs the paths of two kubeconfigs. Both are for one remote, and only the first has outages.
	mainUnit = `
clusters: [{name: east, kubeconfig: %q}, {name: west, kubeconfig: %q}]
mirrors:
- {name: merged, namespace: soak, clusters: [east, west], merge: AllClusters,
   fields: {serial: "string(items.map(i, int(i.object.data.serial)).min())"},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: merged}}
- {name: named-0, namespace: soak, clusters: [east],
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: named-0}}
- {name: named-1, namespace: soak, clusters: [east],
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: named-1}}
- {name: named-still, namespace: soak, clusters: [east],
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: named-still}}
- name: $(name)
  namespace: soak
  clusters: [east]
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, selector: {matchLabels: {member: "true"}}}
- {name: merged, namespace: targets, clusters: [east, west], merge: AvailableClusters,
   target: {kind: ConfigMap, from: Fields},
   fields: {serial: "size(items) == 2 ? items.map(i, int(i.object.data.serial)).min() : 0"},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: merged}}
- {name: named-0, namespace: targets, clusters: [east], target: {kind: ConfigMap},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: named-0}}
- {name: $(name), namespace: targets, clusters: [east], target: {kind: ConfigMap},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, selector: {matchLabels: {member: "true"}}}}
`
	// teamUnit is the one that gets a typo.
	teamUnit = `
mirrors:
- {name: team-still, namespace: soak, clusters: [east], dataOnly: true,
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: team-still}}
- {name: team-still, namespace: targets, clusters: [east], target: {kind: ConfigMap},
   sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: soak, name: team-still}}
`
)

// A mirror has its source's name. The still ones are never edited, so no later edit can hide a loss of them.
var (
	namedMirrors = []string{"named-0", "named-1", "named-still", "team-still", mergedName}
	editedNames  = []string{
		mergedName, "named-0", "named-1", "member-0", "member-1", "member-2", "member-3", "member-4", "member-5",
	}
	sourceNames = slices.Concat(editedNames, []string{"named-still", "member-still", "team-still"})
)

// editor is the only writer of the sources. It reaches the remote directly, so it goes on through an outage.
type editor struct {
	client   typedcorev1.ConfigMapInterface
	recorder *recorder
	exists   map[string]bool
}

// run edits until stop is closed. It never abandons a request, whose outcome would be unknown.
func (e *editor) run(ctx context.Context, stop <-chan struct{}, random *rand.Rand) error {
	pace := time.NewTicker(editInterval)
	defer pace.Stop()
	for {
		select {
		case <-stop:
			return nil
		case <-pace.C:
		}
		name, remove := editedNames[random.IntN(len(editedNames))], random.IntN(5) == 0
		if err := e.edit(ctx, name, remove && e.exists[name] && name != mergedName); err != nil {
			return err
		}
	}
}

func (e *editor) edit(ctx context.Context, name string, remove bool) (err error) {
	e.recorder.mu.Lock()
	serial := len(e.recorder.history.Edits) + 1
	e.recorder.history.Edits = append(e.recorder.history.Edits, Edit{name, serial, remove, time.Now()})
	e.recorder.mu.Unlock()

	source := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: map[string]string{"member": strconv.FormatBool(!slices.Contains(namedMirrors, name))},
		},
		Data: map[string]string{serialKey: strconv.Itoa(serial)},
	}
	switch {
	case remove:
		err = e.client.Delete(ctx, name, metav1.DeleteOptions{})
	case e.exists[name]:
		_, err = e.client.Update(ctx, source, metav1.UpdateOptions{})
	default:
		_, err = e.client.Create(ctx, source, metav1.CreateOptions{})
	}
	e.exists[name] = !remove
	return err
}
