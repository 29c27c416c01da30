package simulation

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// This file tests targets on a host that refuses, or on which others act too.

// refuse has the host answer each request with this verb and resource with an error. nil ends that.
func (s *simulation) refuse(verb, resource string, refusal *apierrors.StatusError) {
	s.host.locked(func() {
		s.host.refuse = func(info *request.RequestInfo) *apierrors.StatusError {
			if info.Verb == verb && info.Resource == resource && info.Namespace != serverNamespace {
				return refusal
			}
			return nil
		}
	})
}

func (s *simulation) editTarget(resource, name string, edit func(*object)) {
	next := s.target(resource, name).clone()
	edit(next)
	s.host.set(objectID{resource, "platform", name}, next)
}

var (
	tenantsTarget  = objectID{configMaps, "team", "t1-t"}
	forbiddenError = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
)

func TestAFinalizerKeepsNoWithdrawnDataAndCausesNoLoop(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		const toSecret, hide = "target: {kind: Secret}, ", "projection: {exclude: [/data/two]}, "
		s.configureEntries(copyOf("removed", "a", toSecret), copyOf("retyped", "a", toSecret), copyOf("fixed", "a", toSecret))
		s.wait(time.Second)
		for _, name := range []string{"removed", "retyped", "fixed"} {
			s.editTarget(secrets, name, func(o *object) {
				o.Finalizers, o.Immutable = []string{"example.com/in-use"}, new(name == "fixed")
			})
		}
		s.configureEntries(copyOf("retyped", "a", "target: {kind: Secret, type: example.com/new}, "+hide),
			copyOf("fixed", "a", toSecret+hide))
		s.wait(prompt + time.Second)
		assert.Empty(t, s.target(secrets, "removed").Data)
		assert.NotContains(t, s.target(secrets, "retyped").Data, "two")
		settled := len(*writes)
		s.wait(time.Minute)
		assert.Len(t, *writes, settled)
		for _, name := range []string{"retyped", "fixed"} {
			assert.Contains(t, fmt.Sprint(s.mirrorNamed(name).Status.Conditions), "example.com/in-use", name)
			s.host.set(objectID{secrets, "platform", name}, nil)
		}
		s.wait(time.Second)
		assert.Equal(t, "example.com/new", s.target(secrets, "retyped").Type)
		assert.True(t, s.mirrorNamed("fixed").says("TargetWritten"))
	})
}

func TestATargetThatCannotBeDeletedIsEmptied(t *testing.T) {
	for _, refusal := range []*apierrors.StatusError{forbiddenError, apierrors.NewInternalError(errors.New("down"))} {
		withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
			s.put("a", map[string]string{"tls.crt": "public", "tls.key": "private", "other": "1"})
			s.configureEntries(copyOf("m", "a", "target: {kind: Secret, type: kubernetes.io/tls}, "))
			s.wait(time.Second)
			s.refuse("delete", secrets, refusal)
			s.configureEntries(copyOf("m", "a", ""))
			s.wait(prompt + time.Second)
			assert.Equal(t, map[string]string{"tls.crt": "", "tls.key": ""}, s.target(secrets, "m").Data)
			s.wait(time.Minute)
			s.refuse("", "", nil)
			s.wait(time.Minute)
			assert.Nil(t, s.target(secrets, "m"))
			assert.Len(t, *writes, 3)
		})
	}
}

func TestATargetWhoseWritesAllConflictIsNotCalledWritten(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		s.configureEntries(copyOf("m", "a", toConfigMap))
		s.wait(time.Second)
		s.refuse("update", configMaps, apierrors.NewConflict(schema.GroupResource{}, "m", errors.New("changed")))
		s.put("a", map[string]string{"v": "new"})
		s.wait(prompt)
		assert.False(t, s.mirrorNamed("m").says("TargetWritten"))
	})
}

func TestNoTargetIsMadeWhileTheInstallationIsUnknown(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		failure := apierrors.NewInternalError(errors.New("down"))
		s.refuse("create", "selfsubjectreviews", failure)
		s.host.set(objectID{configMaps, "platform", "seed"}, &object{Data: map[string]string{"v": "1"}})
		s.take("entry t1")
		s.configureEntries("name: x.$(name), clusters: [hub], " + toConfigMap +
			"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: platform, selector: {}}")
		s.wait(3 * time.Second)
		assert.Empty(t, *writes)
		s.refuse("", "", nil)
		s.wait(2 * time.Second)
		require.Len(t, *writes, 2)

		s.refuse("create", "selfsubjectreviews", failure)
		s.disturb("leader", "resigns")
		s.wait(8 * time.Second)
		s.refuse("", "", nil)
		s.wait(2 * time.Second)
		assert.Len(t, *writes, 2, "the entry has not read its own target")
		assert.True(t, s.mirrorNamed("x.seed").says("TargetWritten"))
		s.take("grant team exists=no")
		s.wait(prompt)
		assert.Nil(t, s.host.get(tenantsTarget))
	})
}

func TestAWithdrawalWaitsForNoOtherPartys(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		large := func(more string) (entries []string) {
			for i := range 30 {
				entries = append(entries, copyOf(fmt.Sprint("large", i), "large", toConfigMap+more))
			}
			return entries
		}
		for i := range 600 {
			s.remotes["east"].set(objectID{configMaps, "many", fmt.Sprint("c", i)}, &object{Data: map[string]string{"v": "1"}})
		}
		s.put("large", map[string]string{"v": strings.Repeat("x", 900_000), "hidden": "1"})
		s.take("entry t1")
		s.configureEntries(append(large(""), "name: x.$(name), clusters: [east], "+toConfigMap+
			"sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: many, selector: {}}")...)
		s.wait(7 * time.Second)
		s.configureEntries(large("projection: {exclude: [/data/hidden]}, ")...)
		s.wait(500 * time.Millisecond)
		require.NotNil(t, s.host.get(tenantsTarget))
		s.take("grant team exists=no")
		s.wait(prompt)
		assert.Nil(t, s.host.get(tenantsTarget))
	})
}

func TestTwoEntriesSwapTheirTargets(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		to := func(name string) string { return "target: {kind: ConfigMap, name: " + name + "}, " }
		s.configureEntries(copyOf("blue", "a", to("live")), copyOf("green", "b", to("standby")))
		s.wait(time.Second)
		live, standby := s.target(configMaps, "live").Data, s.target(configMaps, "standby").Data
		require.NotEqual(t, live, standby)
		s.remotes["east"].setFault(down)
		s.wait(faultNotice)
		s.configureEntries(copyOf("blue", "a", to("standby")), copyOf("green", "b", to("live")))
		s.wait(prompt)
		assert.Equal(t, live, s.target(configMaps, "live").Data, "an outage takes nothing")
		s.remotes["east"].setFault(healthy)
		s.wait(recovery)
		assert.Equal(t, standby, s.target(configMaps, "live").Data)
		assert.Equal(t, live, s.target(configMaps, "standby").Data)
	})
}

func TestARetainedTargetThatIsHandedOverAgainLosesItsOwner(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, _ *[]revision) {
		s.configureEntries(copyOf("m", "a", "target: {kind: ConfigMap, deletionPolicy: Retain}, "))
		s.wait(time.Second)
		s.configureEntries(copyOf("m", "a", ""))
		s.wait(prompt)
		s.editTarget(configMaps, "m", func(o *object) {
			o.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "owner", UID: "1"}}
			o.Annotations["mirror.example.io/target-of"] = "n"
		})
		s.configureEntries(copyOf("n", "a", "target: {kind: ConfigMap, name: m}, "))
		s.wait(prompt)
		assert.Empty(t, s.target(configMaps, "m").OwnerReferences)
	})
}

func TestTheIndexOfManyNamespacesIsNotWrittenForEach(t *testing.T) {
	withoutModel(t, func(t *testing.T, s *simulation, writes *[]revision) {
		const namespaces = 400
		s.configure("own", `mirrors: [{name: ca, namespace: "$(namespace)", clusters: [east], target: {kind: ConfigMap},
  sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: "*", name: ca}}]`)
		for i := range namespaces {
			s.remotes["east"].set(objectID{configMaps, fmt.Sprint("n", i), "ca"}, &object{Data: map[string]string{"v": "1"}})
			time.Sleep(10 * time.Millisecond)
		}
		s.wait(2 * time.Second)
		assert.Len(t, *writes, namespaces)
		indexWrites := 0
		s.host.locked(func() {
			for _, change := range s.host.log {
				if change.name == "server-targets" {
					indexWrites++
				}
			}
		})
		assert.Positive(t, indexWrites)
		assert.Less(t, indexWrites, namespaces/4)
	})
}
