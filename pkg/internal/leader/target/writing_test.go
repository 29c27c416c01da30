package target_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

var fromSecret = "allowSecret: true, " + sourceOf("Secret", "a") + ", "

func TestWhatATargetHolds(t *testing.T) {
	for name, c := range map[string]struct{ entry, source, at, data, binary, secretType string }{
		"the projected data": {
			entry: "projection: {include: [/data/a]}", source: `"data":{"a":"1","b":"2"}`, at: configMap, data: "a=1",
		},
		"binaryData stays binary": {
			source: `"data":{"a":"1"},"binaryData":{"b":"aGk="}`, at: configMap, data: "a=1", binary: "aGk=",
		},
		"a Secret's values that are not UTF-8 go to binaryData": {
			entry: fromSecret + "projection: {include: [/data/a, /data/b]}", source: `"data":{"a":"aGk=","b":"/w=="}`,
			at: configMap, data: "a=hi", binary: "/w==",
		},
		"a whole Secret keeps its type": {
			entry: fromSecret + "target: {kind: Secret, name: t}", source: `"type":"x/y","data":{"a":"aGk="}`,
			at: secret, data: "a=aGk=", secretType: "x/y",
		},
		"a token does not": {
			entry:  fromSecret + "target: {kind: Secret, name: t}",
			source: `"type":"kubernetes.io/service-account-token","data":{"a":"aGk="}`,
			at:     secret, data: "a=aGk=", secretType: "Opaque",
		},
		"fields are strings, bytes or JSON": {
			entry: "target: {kind: ConfigMap, name: t, from: Fields}, " +
				`fields: {s: object.data.a, y1: "base64.decode('aGk=')", j: "[1, object.data.a]"}`,
			source: `"data":{"a":"x"}`, at: configMap, data: `j=[1,"x"] s=x y1=hi`,
		},
	} {
		run(t, name, func(w *world) {
			w.setSource("east", c.source)
			w.configure(c.entry)
			w.expect(promptly, c.at, c.data)
			w.expectVerdict("m", v1alpha1.ReasonWritten, "is written")
			o := w.get(c.at)
			assert.Equal(w, c.binary, o.BinaryData["b"])
			assert.Equal(w, c.secretType, o.Type)
			assert.Equal(w, "true", o.Labels[v1alpha1.LabelTarget])
			assert.Equal(w, "m", o.Annotations[v1alpha1.AnnotationTargetOf])
		})
	}
}

func TestATargetIsKeptCurrent(t *testing.T) {
	run(t, "unchanged content is not written again", func(w *world) {
		w.written("", whole)
		w.setSource("east", `"data":{"c":"5"}`)
		w.expect(promptly, configMap, "c=5")
		w.restart(func() {})
		w.expect(long, configMap, "c=5")
		w.expectVerdict("m", v1alpha1.ReasonWritten, "")
		assert.Equal(w, 2, w.changesOf(configMap))
	})
	for _, state := range []string{"live", "last known"} {
		run(t, "an edit or a deletion is undone from data that is "+state, func(w *world) {
			w.written("", whole)
			if state != "live" {
				w.cutOff("east")
			}
			w.edit(configMap, func(o *object) { o.Data["a"], o.Labels["theirs"], o.Annotations["theirs"] = "x", "l", "a" })
			w.expect(promptly, configMap, whole)
			assert.Equal(w, "l", w.get(configMap).Labels["theirs"])
			assert.Equal(w, "a", w.get(configMap).Annotations["theirs"])
			w.delete(configMap)
			w.expect(promptly, configMap, whole)
		})
	}
	run(t, "a label that the entry drops goes", func(w *world) {
		w.written("target: {kind: ConfigMap, name: t, labels: {first: x}}", whole)
		w.written("target: {kind: ConfigMap, name: t, labels: {second: x}}", whole)
		assert.Equal(w, map[string]string{v1alpha1.LabelTarget: "true", "second": "x"}, w.get(configMap).Labels)
	})
	run(t, "it is written twice a second after a burst of ten", func(w *world) {
		w.written("", whole)
		for i := range 1000 {
			w.setSource("east", fmt.Sprintf(`"data":{"a":"%d"}`, i))
			time.Sleep(10 * time.Millisecond)
		}
		w.expect(time.Second, configMap, "a=999")
		assert.InDelta(w, 1+10+2*10, w.changesOf(configMap), 2)
	})
	run(t, "a new type makes a new Secret, once the host accepts that", func(w *world) {
		w.configure("target: {kind: Secret, name: t}")
		w.expect(promptly, secret, "a=MQ== b=Mg==")
		w.edit(secret, func(o *object) { o.Labels["theirs"] = "x" })
		first := w.get(secret).UID
		w.setRefusal(refusing(invalid("it lacks a key"), "create"))
		w.configure("target: {kind: Secret, name: t, type: x/y}")
		w.expect(long, secret, "a=MQ== b=Mg==")
		w.expectVerdict("m", v1alpha1.ReasonInvalid, "it lacks a key")
		assert.Equal(w, first, w.get(secret).UID)

		w.setRefusal(nil)
		w.expect(grace, secret, "a=MQ== b=Mg==")
		assert.Equal(w, "x/y", w.get(secret).Type)
		assert.Equal(w, "x", w.get(secret).Labels["theirs"])
	})
}

func TestAnObjectOfSomeoneElseIsTakenOnlyOnceItIsHandedOver(t *testing.T) {
	run(t, "adoption", func(w *world) {
		w.edit(configMap, func(o *object) {
			o.Data, o.OwnerReferences = map[string]string{"mine": "x"}, []metav1.OwnerReference{{Name: "owner"}}
			o.Labels = map[string]string{"kapp.k14s.io/app": "x", "kustomize.toolkit.fluxcd.io/name": "x", "app": "x"}
			o.Annotations = map[string]string{"meta.helm.sh/release-name": "x"}
		})
		w.configure("")
		w.expect(long, configMap, "mine=x")
		w.expectVerdict("m", v1alpha1.ReasonConflict, "exists and is no target")

		w.edit(configMap, func(o *object) { o.Annotations[v1alpha1.AnnotationTargetOf] = "m" })
		w.expect(grace, configMap, whole)
		adopted := w.get(configMap)
		assert.Empty(w, adopted.OwnerReferences)
		assert.Equal(w, map[string]string{v1alpha1.LabelTarget: "true", "app": "x"}, adopted.Labels)
		assert.NotContains(w, adopted.Annotations, "meta.helm.sh/release-name")
		assert.Equal(w, "keep", adopted.Annotations["helm.sh/resource-policy"])
	})
	run(t, "a second mirror gets it when the first goes", func(w *world) {
		const second = "name: second, clusters: [west]"
		w.written("", whole)
		w.configure("", second)
		w.expect(long, configMap, whole)
		w.expectVerdict("second", v1alpha1.ReasonConflict, `belongs to the platform's mirror "m"`)
		first := w.get(configMap).UID
		w.configure(second)
		w.expect(promptly, configMap, "a=3 b=4")
		assert.Equal(w, first, w.get(configMap).UID)
	})
}
