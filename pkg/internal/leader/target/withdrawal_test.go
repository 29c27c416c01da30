package target_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/model/plan"
)

const (
	hidesB  = "projection: {exclude: [/data/b]}"
	renamed = "target: {kind: ConfigMap, name: new}"
)

// withEachLeader has the change seen by the leader that wrote the target, and by one that has only its record.
func withEachLeader(t *testing.T, name string, prepare, change, check func(w *world)) {
	run(t, name+"/same leader", func(w *world) { prepare(w); change(w); check(w) })
	run(t, name+"/new leader", func(w *world) {
		prepare(w)
		w.restart(func() { change(w) })
		check(w)
	})
}

func TestAnEditHidesKeysWithoutLiveData(t *testing.T) {
	const fields = "target: {kind: ConfigMap, name: t, from: Fields}, fields: {a: object.data.a, b: "
	for name, c := range map[string]struct{ before, after, want string }{
		"a narrower projection": {"", hidesB, "a=1"},
		"a changed expression":  {fields + "object.data.b}", fields + "object.data.a}", "a=1"},
		"another source":        {"", sourceOf("ConfigMap", "other"), ""},
		"a new filter":          {"", sourceOf("ConfigMap", "a, filter: has(object.data)"), ""},
		"another cluster":       {"", "clusters: [west]", ""},
		"a rename as well":      {"", renamed + ", " + hidesB, "a=1"},
		"nothing hidden":        {"", "labels: {app: x}", whole},
	} {
		withEachLeader(t, name,
			func(w *world) { w.written(c.before, whole); w.cutOff("east"); w.cutOff("west") },
			func(w *world) { w.configure(c.after) },
			func(w *world) { w.expect(promptly, configMap, c.want); w.expect(long, configMap, c.want) })
	}
}

func TestARemovedEntryTakesItsTargetWithIt(t *testing.T) {
	terminate := func(at string) func(*world) {
		return func(w *world) { w.edit(at, func(o *object) { o.DeletionTimestamp = new(metav1.Now()) }) }
	}
	for name, c := range map[string]struct {
		entry string
		with  func(w *world)
		want  string
	}{
		"by default":                            {"", func(*world) {}, gone},
		"unless it is retained":                 {retained, func(*world) {}, whole},
		"unless the namespace is being deleted": {"", terminate(ownNamespace), whole},
		"unless the CRD is being deleted":       {"", terminate(crd), whole},
		"unless the APIService has gone":        {"", func(w *world) { w.delete(apiService) }, whole},
		"unless the server is installed again": {"", func(w *world) {
			w.delete(ownNamespace)
			w.edit(ownNamespace, func(*object) {})
		}, whole},
	} {
		withEachLeader(t, name,
			func(w *world) { w.written(c.entry, whole) },
			func(w *world) { c.with(w); w.configure() },
			func(w *world) { w.expect(promptly, configMap, c.want); w.expect(long, configMap, c.want) })
	}
}

func TestANewLeaderFindsLeftovers(t *testing.T) {
	const index = "configmaps/system/index"
	run(t, "the index names the places in use", func(w *world) {
		w.written("", whole)
		w.expect(0, index, "team.ConfigMap=")
		w.configure()
		w.expect(long, index, "")
	})
	run(t, "without the index, by listing all namespaces", func(w *world) {
		w.written("", whole)
		w.restart(func() { w.locked(func() { w.mayListAll = true }); w.delete(index); w.configure() })
		w.expect(promptly, configMap, gone)
	})
	run(t, "and spares those of a unit that it cannot read", func(w *world) {
		w.written("", whole)
		w.restart(func() { w.input.Units = []plan.Unit{{Name: "u", Rejected: true, Unknown: true}} })
		w.expect(long, configMap, whole)
		w.configure()
		w.expect(promptly, configMap, gone)
	})
}

func TestARenamedTargetGoesOnceTheNewOneIsWritten(t *testing.T) {
	run(t, "another name", func(w *world) {
		w.written("", whole)
		w.setRefusal(refusing(unbound, "create"))
		w.configure(renamed)
		w.expect(long, configMap, whole)
		w.setRefusal(nil)
		w.expect(grace, "configmaps/team/new", whole)
		w.expect(2*promptly, configMap, gone)
	})
	run(t, "but a ConfigMap that becomes a Secret goes at once", func(w *world) {
		w.written("", whole)
		w.setRefusal(refusing(unbound, "create"))
		w.configure("target: {kind: Secret, name: t}")
		w.expect(promptly, configMap, gone)
	})
}
