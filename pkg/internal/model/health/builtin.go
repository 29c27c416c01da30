package health

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// builtIn has the kinds of Kubernetes that need more than to exist, and this project's own.
var builtIn = rules{
	"": {
		"Pod":                   {only: pod},
		"ReplicationController": {only: replicaSet},
		"Service":               {also: service, isPassive: true},
		"Node":                  {needs: "Ready"},
		"Namespace":             {},
		"PersistentVolume":      {also: phase},
		"PersistentVolumeClaim": {also: phase},
	},
	"apps": {
		"Deployment":  {only: deployment},
		"ReplicaSet":  {only: replicaSet},
		"StatefulSet": {only: statefulSet},
		"DaemonSet":   {only: daemonSet},
	},
	"batch":                  {"Job": {only: job}, "CronJob": {only: cronJob}},
	"autoscaling":            {"HorizontalPodAutoscaler": {only: autoscaler}},
	"policy":                 {"PodDisruptionBudget": {only: disruptionBudget}},
	"networking.k8s.io":      {"Ingress": {only: address}},
	"certificates.k8s.io":    {"CertificateSigningRequest": {also: has("certificate")}},
	"storage.k8s.io":         {"VolumeAttachment": {also: has("attached")}},
	"apiextensions.k8s.io":   {"CustomResourceDefinition": {needs: "Established"}},
	"apiregistration.k8s.io": {"APIService": {needs: "Available"}},
	v1alpha1.GroupName:       {"InputMirror": {only: inputMirror}},
}

var builtInKinds = sync.OnceValue(func() sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	for gvk := range scheme.Scheme.AllKnownTypes() {
		kinds.Insert(gvk.GroupKind())
	}
	return kinds
})

func isBuiltIn(group, kind string) bool {
	return builtInKinds().Has(schema.GroupKind{Group: group, Kind: kind})
}

func (s *Source) count(name string) int64 { return numberOr(s.status.At(name), 0) }
func (s *Source) wantedReplicas() int64   { return numberOr(s.spec.At("replicas"), 1) }

// replicas needs all to be ready and available, so many to be updated, and no others to be left.
func (s *Source) replicas(updated int64) Verdict {
	want := s.wantedReplicas()
	sign := cmp.Or(short(s.count("readyReplicas"), want, "ready"), short(s.count("updatedReplicas"), updated, "updated"))
	if s.status.At("availableReplicas") != nil || numberOr(s.spec.At("minReadySeconds"), 0) > 0 {
		sign = cmp.Or(sign, short(s.count("availableReplicas"), want, "available"))
	}
	if extra := s.count("replicas") - want; extra > 0 {
		return cmp.Or(sign, inProgress(strconv.FormatInt(extra, 10)+" too many"))
	}
	return sign
}

func (s *Source) workloadConditions() (sign Verdict) {
	for c := range eachCondition(s.status.At("conditions")) {
		switch {
		case c.kind == "Progressing" && c.reason == "ProgressDeadlineExceeded":
			return c.explain(v1alpha1.ReasonFailed)
		case c.kind == "ReplicaFailure" && c.isTrue():
			sign = c.explain(v1alpha1.ReasonUnhealthy)
		case c.kind == "Available" && !c.isTrue():
			sign = cmp.Or(sign, c.explain(v1alpha1.ReasonInProgress))
		}
	}
	return sign
}

func deployment(s *Source) Verdict {
	want := s.wantedReplicas()
	return worst(s.replicas(want), short(s.count("availableReplicas"), want, "available"), s.workloadConditions())
}

func replicaSet(s *Source) Verdict { return worst(s.replicas(0), s.workloadConditions()) }

func (s *Source) updatesOnDelete() bool {
	return s.spec.At("updateStrategy", "type").Text() == "OnDelete"
}

func statefulSet(s *Source) Verdict {
	partition := numberOr(s.spec.At("updateStrategy", "rollingUpdate", "partition"), 0)
	switch {
	case s.updatesOnDelete():
		return s.replicas(0)
	case partition == 0 && s.status.At("currentRevision").Text() != s.status.At("updateRevision").Text():
		return cmp.Or(s.replicas(s.wantedReplicas()), inProgress("the update has not ended"))
	default:
		return s.replicas(s.wantedReplicas() - partition)
	}
}

func daemonSet(s *Source) Verdict {
	want, found := number(s.status.At("desiredNumberScheduled"))
	if !found {
		return Unobserved
	}
	var updated Verdict
	if !s.updatesOnDelete() {
		updated = short(s.count("updatedNumberScheduled"), want, "updated")
	}
	return cmp.Or(
		short(s.count("numberReady"), want, "ready"), updated, short(s.count("numberAvailable"), want, "available"))
}

func pod(s *Source) Verdict {
	phase := s.status.At("phase").Text()
	if phase == "Succeeded" || phase == "Running" && conditionOf(s.status, "Ready").isTrue() {
		return healthy
	}
	word := s.status.At("reason").Text()
	var ready int64
	for _, list := range []string{"initContainerStatuses", "containerStatuses"} {
		for _, container := range s.status.At(list).Children() {
			state := container.At("state")
			cause := cmp.Or(state.At("waiting", "reason").Text(), state.At("terminated", "reason").Text())
			switch {
			case cause == "CrashLoopBackOff":
				return Verdict{v1alpha1.ReasonFailed, cause}
			case cause != "Completed" && cause != "PodInitializing":
				word = cmp.Or(word, cause)
			}
			if list == "containerStatuses" && container.At("ready").Kind() == 't' {
				ready++
			}
		}
	}
	if phase == "Failed" {
		return because(v1alpha1.ReasonFailed, word, "the Pod has failed")
	}
	counted := cmp.Or(short(ready, length(s.spec.At("containers")), "ready").Message, "the Pod is not ready")
	return because(v1alpha1.ReasonInProgress, cmp.Or(word, conditionOf(s.status, "PodScheduled").reason), counted)
}

func job(s *Source) Verdict {
	for c := range eachCondition(s.status.At("conditions")) {
		switch {
		case !c.isTrue():
		case c.kind == "Failed", c.kind == "FailureTarget":
			return c.explain(v1alpha1.ReasonFailed)
		case c.kind == "Complete":
			return healthy
		}
	}
	return cmp.Or(short(s.count("succeeded"), numberOr(s.spec.At("completions"), 1), "succeeded"),
		inProgress("the Job is not complete"))
}

func cronJob(s *Source) Verdict {
	// The API server writes both times in UTC, so their text has their order.
	if length(s.status.At("active")) == 0 &&
		s.status.At("lastSuccessfulTime").Text() < s.status.At("lastScheduleTime").Text() {
		return Verdict{v1alpha1.ReasonUnhealthy, "the last Job has not succeeded"}
	}
	return healthy
}

func service(s *Source) Verdict {
	if s.spec.At("type").Text() != "LoadBalancer" {
		return healthy
	}
	return address(s)
}

func address(s *Source) Verdict {
	for _, point := range s.status.At("loadBalancer", "ingress").Children() {
		if point.At("ip").Text() != "" || point.At("hostname").Text() != "" {
			return healthy
		}
	}
	return inProgress("there is no address yet")
}

// phase has a word for a phase that the conventions do not know, such as Released.
func phase(s *Source) Verdict {
	name := s.status.At("phase").Text()
	return cmp.Or(s.phaseSign(name), because(v1alpha1.ReasonInProgress, name, "there is no phase yet"))
}

func autoscaler(s *Source) Verdict {
	switch active := conditionOf(s.status, "ScalingActive"); {
	case s.metadata.At("annotations", "autoscaling.alpha.kubernetes.io/conditions") != nil: // As autoscaling/v1 has them.
		return noRule
	case active.reason == "ScalingDisabled": // Its workload has been scaled to zero.
		return rule{needs: "AbleToScale"}.needsOf(s.status)
	default:
		return rule{needs: "AbleToScale ScalingActive"}.needsOf(s.status)
	}
}

func disruptionBudget(s *Source) Verdict {
	want, found := number(s.status.At("desiredHealthy"))
	if c := conditionOf(s.status, "DisruptionAllowed"); c.reason == "SyncFailed" {
		return unmet(c)
	} else if !found {
		return Unobserved
	}
	return short(s.count("currentHealthy"), want, "healthy")
}

func has(member string) func(*Source) Verdict {
	return func(s *Source) Verdict {
		if value := s.status.At(member); value.Text() != "" || value.Kind() == 't' {
			return healthy
		}
		return inProgress("status." + member + " is not set yet")
	}
}

// inputMirror repeats the reason of a mirror on another host, if it is one of the fixed ones.
func inputMirror(s *Source) Verdict {
	c := conditionOf(s.status, v1alpha1.ConditionHealthy)
	switch {
	case c.kind == "" && s.spec.At("dataOnly").Kind() == 't' && isObject(s.status.At("data")), c.isTrue():
		return healthy
	case c.kind == "":
		return rule{needs: v1alpha1.ConditionReady}.needsOf(s.status)
	case c.reason == v1alpha1.ReasonNoHealthRule:
		return noRule
	case !slices.Contains(falseReasons, c.reason) || c.reason == v1alpha1.ReasonSourceNotFound:
		return c.explain(v1alpha1.ReasonUnhealthy)
	default:
		return because(c.reason, c.object.At("message").Text(), "the mirror that is the source is not healthy")
	}
}

func isObject(value payload.Value) bool { return value.Kind() == '{' }
