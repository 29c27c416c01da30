package health

import (
	"cmp"
	"strings"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

var ready = rule{needs: "Ready"}

// wellKnown has the custom kinds for which the conventions are not enough. Each entry has a fixture in testdata, and
// docs/health.md says what it needs.
var wellKnown = rules{
	"argoproj.io": {"Application": {only: application}, "Rollout": {also: rollout}},

	"*.toolkit.fluxcd.io":            {"*": ready, "HelmRepository": {also: ociRepository}},
	"notification.toolkit.fluxcd.io": {"Alert": passive, "Provider": passive},

	"gateway.networking.k8s.io": {
		"GatewayClass":     {needs: "Accepted"},
		"Gateway":          {needs: "Accepted Programmed", also: parts("listeners")},
		"ListenerSet":      {needs: "Accepted Programmed", also: parts("listeners")},
		"BackendTLSPolicy": {needs: "Accepted", ofEach: "ancestors"},
		"ReferenceGrant":   passive,
		"HTTPRoute":        route, "GRPCRoute": route, "TLSRoute": route, "TCPRoute": route, "UDPRoute": route,
	},

	"cluster.x-k8s.io": {
		"Cluster":            {needs: "Available|Ready"},
		"Machine":            ready,
		"MachineHealthCheck": {also: checkedMachines},
		"ClusterClass":       passive,
		"*":                  {},
	},
	"addons.cluster.x-k8s.io": {"ClusterResourceSet": {needs: "ResourcesApplied"}},

	"*.crossplane.io": crossplaneProvider,
	"*.upbound.io":    crossplaneProvider,
	"pkg.crossplane.io": {
		"Provider": crossplanePackage, "Configuration": crossplanePackage, "Function": crossplanePackage,
		"ProviderRevision": crossplaneRevision, "ConfigurationRevision": crossplaneRevision,
		"FunctionRevision": crossplaneRevision, "*": passive,
	},
	"apiextensions.crossplane.io": {"CompositeResourceDefinition": {needs: "Established"}, "Usage": ready, "*": passive},

	"cert-manager.io":     {"*": ready},
	"external-secrets.io": {"*": ready},

	"monitoring.coreos.com": {
		"Prometheus": prometheus, "PrometheusAgent": prometheus, "Alertmanager": prometheus, "ThanosRuler": prometheus,
		"*": {also: parts("bindings"), isPassive: true},
	},

	"keda.sh": {"ScaledObject": {needs: "Ready", also: unless("Fallback")}, "ScaledJob": ready, "*": passive},

	"*.knative.dev": {"*": ready},
}

var (
	route              = rule{needs: "Accepted", ofEach: "parents", also: everyParent}
	crossplaneProvider = map[string]rule{
		"*": ready, "ProviderConfig": passive, "ClusterProviderConfig": passive, "ProviderConfigUsage": passive,
		"StoreConfig": passive,
	}
	crossplanePackage  = rule{needs: "Installed Healthy"}
	crossplaneRevision = rule{needs: "RevisionHealthy|Healthy"}
	prometheus         = rule{needs: "Available"}
)

// revisionsOf returns what an Application's spec, or the part of its status that repeats that, says to deploy.
func revisionsOf(spec payload.Value) (text string) {
	add := func(source payload.Value) {
		for _, name := range []string{"repoURL", "chart", "path", "targetRevision"} {
			text += source.At(name).Text() + "\n"
		}
	}
	for _, source := range spec.At("sources").Children() {
		add(source)
	}
	if text == "" {
		add(spec.At("source"))
	}
	return text
}

func application(s *Source) Verdict {
	// It names no generation.
	if compared := s.status.At("sync", "comparedTo"); compared != nil && s.spec.At("sourceHydrator") == nil &&
		revisionsOf(compared) != revisionsOf(s.spec) {
		return Unobserved
	}
	var sign Verdict
	switch state := s.status.At("health", "status").Text(); state {
	case "Healthy":
	case "Degraded":
		return Verdict{v1alpha1.ReasonFailed, state}
	default:
		sign = because(v1alpha1.ReasonInProgress, state, "the source has no status yet")
	}
	for c := range eachCondition(s.status.At("conditions")) {
		if strings.HasSuffix(c.kind, "Error") { // These conditions have no status.
			return because(v1alpha1.ReasonUnhealthy, c.kind, "the status reports an error")
		}
	}
	if state := s.status.At("sync", "status").Text(); state != "Synced" {
		sign = cmp.Or(sign, because(v1alpha1.ReasonInProgress, state, "the source has no sync status yet"))
	}
	switch s.status.At("operationState", "phase").Text() {
	case "Failed", "Error":
		return Verdict{v1alpha1.ReasonUnhealthy, "the last sync has failed"}
	case "Running", "Terminating":
		return cmp.Or(sign, inProgress("a sync is running"))
	default:
		return sign
	}
}

func rollout(s *Source) Verdict {
	template := s.metadata.At("annotations", "rollout.argoproj.io/workload-generation")
	switch phase := s.status.At("phase").Text(); {
	case template != nil && template.Text() != s.status.At("workloadObservedGeneration").Text():
		return Unobserved
	case s.status.At("abort").Kind() == 't':
		return Verdict{v1alpha1.ReasonFailed, "the rollout has been aborted"}
	case phase == "Degraded":
		return Verdict{v1alpha1.ReasonFailed, phase}
	case phase == "": // Early releases have none.
		return s.replicas(s.wantedReplicas())
	default:
		return Verdict{}
	}
}

// ociRepository is for Flux's HelmRepository, of which only the type oci has no status.
func ociRepository(s *Source) Verdict {
	if s.spec.At("type").Text() == "oci" {
		return healthy
	}
	return ready.needsOf(s.status)
}

// parts gives the signs of the elements of a list in the status.
func parts(list string) func(*Source) Verdict {
	return func(s *Source) Verdict { return s.partSigns(s.status.At(list), 0) }
}

func everyParent(s *Source) Verdict {
	return short(length(s.status.At("parents")), length(s.spec.At("parentRefs")), "parents have reported")
}

func checkedMachines(s *Source) Verdict {
	if s.status.At("conditions") == nil {
		return Verdict{}
	}
	return cmp.Or(short(s.count("currentHealthy"), s.count("expectedMachines"), "healthy"), healthy)
}
