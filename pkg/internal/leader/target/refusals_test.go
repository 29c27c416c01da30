package target_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

// refusing refuses these verbs in the namespace of the targets.
func refusing(err *apierrors.StatusError, verbs ...string) refusal {
	return func(info *request.RequestInfo, _ *object) *apierrors.StatusError {
		if info.Namespace == "team" && slices.Contains(verbs, info.Verb) {
			return err
		}
		return nil
	}
}

func invalid(cause string) *apierrors.StatusError {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Object"}, "t",
		field.ErrorList{field.Forbidden(field.NewPath("data"), cause)})
}

var unbound = apierrors.NewForbidden(anyResource, "t", errors.New(`user "server" cannot do that in API group ""`))

func TestAFailedWriteKeepsTheDataSaysWhyAndIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		err             *apierrors.StatusError
		reason, message string
	}{
		"no role": {unbound, v1alpha1.ReasonForbidden, "bind the ClusterRole mirror-apiserver-targets"},
		"a quota": {
			apierrors.NewForbidden(anyResource, "t", errors.New("exceeded quota")), v1alpha1.ReasonForbidden, "quota",
		},
		"admission": {
			apierrors.NewBadRequest(`admission webhook "x" denied the request`), v1alpha1.ReasonForbidden, "webhook",
		},
		"immutable": {invalid("it is immutable"), v1alpha1.ReasonInvalid, "delete it to have it made anew"},
		"an outage": {apierrors.NewServiceUnavailable("no etcd"), v1alpha1.ReasonPending, "no etcd"},
		"a rival":   {apierrors.NewConflict(anyResource, "t", io.EOF), v1alpha1.ReasonPending, "something else changes it"},
	} {
		run(t, name, func(w *world) {
			w.written("", whole)
			w.setRefusal(refusing(c.err, "update"))
			w.setSource("east", `"data":{"c":"5"}`)
			w.expect(long, configMap, whole)
			w.expectVerdict("m", c.reason, c.message)
			w.setRefusal(nil)
			w.expect(30*time.Second, configMap, "c=5")
			w.expectVerdict("m", v1alpha1.ReasonWritten, "")
		})
	}
}

func TestWhyATargetIsNotCreated(t *testing.T) {
	for name, c := range map[string]struct {
		prepare                    func(w *world)
		entry, at, reason, message string
	}{
		"the server's namespace": {
			func(*world) {}, "namespace: system", "configmaps/system/t", v1alpha1.ReasonInvalid, "server's own namespace",
		},
		"a cluster's credential": {
			func(w *world) {
				w.input.Credentials = sets.New(source.Query{Kind: source.NewKind("v1", "Secret"), Namespace: "team", Name: "t"})
			},
			"target: {kind: Secret, name: t}", secret, v1alpha1.ReasonInvalid, "is named by a secretRef",
		},
		"over 1 MiB": {
			func(w *world) { w.setSource("east", `"data":{"a":"`+strings.Repeat("x", 1<<20+1)+`"}`) },
			"", configMap, v1alpha1.ReasonInvalid, "larger than 1048576 bytes",
		},
		"no source": {
			func(w *world) { w.setSource("east", "") }, "", configMap, v1alpha1.ReasonSourceNotFound, "does not exist",
		},
		"no answer": {func(w *world) { w.cutOff("east") }, "", configMap, v1alpha1.ReasonPending, "live data"},
		"a merge that lacks a cluster": {
			func(w *world) { w.cutOff("west") }, merged, configMap, v1alpha1.ReasonPending, "live data",
		},
		"no role": {
			func(w *world) { w.setRefusal(refusing(unbound, "list", "watch")) },
			"", configMap, v1alpha1.ReasonForbidden, "may not be read; bind the ClusterRole",
		},
	} {
		run(t, name, func(w *world) {
			c.prepare(w)
			w.configure(c.entry)
			w.expect(long, c.at, gone)
			w.expectVerdict("m", c.reason, c.message)
		})
	}
}

func TestARefusalDoesNotKeepHiddenDataOnShow(t *testing.T) {
	run(t, "an immutable target is deleted, even with Retain", func(w *world) {
		w.written(retained, whole)
		w.cutOff("east")
		w.setRefusal(refusing(invalid("it is immutable"), "update"))
		w.configure(retained + ", " + hidesB)
		w.expect(promptly, configMap, gone)
	})
	run(t, "a refusal of the new content", func(w *world) {
		w.written("", whole)
		w.setRefusal(func(_ *request.RequestInfo, sent *object) *apierrors.StatusError {
			if sent != nil && sent.Data["a"] == "bad" {
				return invalid("a is bad")
			}
			return nil
		})
		w.setSource("east", `"data":{"a":"bad","b":"2"}`)
		w.configure(hidesB)
		w.expect(promptly, configMap, "a=1")
	})
	run(t, "a target that may not be deleted is emptied", func(w *world) {
		w.written("", whole)
		w.setRefusal(refusing(unbound, "delete"))
		w.configure()
		w.expect(promptly, configMap, "")
	})
	run(t, "so is one that a finalizer keeps", func(w *world) {
		w.written("", whole)
		w.edit(configMap, func(o *object) { o.Finalizers, o.DeletionTimestamp = []string{"x/y"}, new(metav1.Now()) })
		w.configure()
		w.expect(promptly, configMap, "")
	})
}

func TestASlowHost(t *testing.T) {
	const delay = 10 * time.Second
	run(t, "a write that has waited 2 s is Pending", func(w *world) {
		w.written("", whole)
		w.locked(func() { w.delay = delay })
		w.setSource("east", `"data":{"c":"5"}`)
		w.expect(2*time.Second, configMap, whole)
		w.expectVerdict("m", v1alpha1.ReasonPending, "waiting for its turn, or for the host")
		w.expect(delay, configMap, "c=5")
		w.expectVerdict("m", v1alpha1.ReasonWritten, "")
	})
	run(t, "a deletion spares an object that has taken the target's place", func(w *world) {
		w.written("", whole)
		w.locked(func() { w.delay = delay })
		w.configure()
		w.expect(promptly, configMap, whole)
		w.delete(configMap)
		w.edit(configMap, func(o *object) { o.Data = map[string]string{"mine": "x"} })
		w.expect(long, configMap, "mine=x")
	})
}
