package main

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// kind is what sources are.
type kind struct {
	apiVersion, name string
	// spec and status are for a workload, with %[1]d for its number.
	spec, status string
}

func (k kind) path(namespace string) string {
	prefix := "/api/"
	if strings.Contains(k.apiVersion, "/") {
		prefix = "/apis/"
	}
	return prefix + k.apiVersion + "/namespaces/" + namespace + "/" + strings.ToLower(k.name) + "s"
}

// These are shaped like a web service with a sidecar: about 4 KiB as JSON, and twice that with their managed fields.
const (
	container = `"args":["--config=/etc/app/config.yaml","--log-format=json","--listen=:8080"],
	"env":[{"name":"POD_NAME","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}},{"name":"SHARD","value":"%[1]d"},
	  {"name":"DATABASE_URL","valueFrom":{"secretKeyRef":{"name":"database-%[1]d","key":"url"}}},
	  {"name":"OTEL_EXPORTER_OTLP_ENDPOINT","value":"http://collector.observability.svc:4317"}],
	"resources":{"requests":{"cpu":"100m","memory":"256Mi"},"limits":{"memory":"512Mi"}},
	"readinessProbe":{"httpGet":{"path":"/readyz","port":8080}},"livenessProbe":{"httpGet":{"path":"/livez","port":8080}},
	"securityContext":{"allowPrivilegeEscalation":false,"readOnlyRootFilesystem":true,"capabilities":{"drop":["ALL"]}},
	"volumeMounts":[{"name":"config","mountPath":"/etc/app"},{"name":"tmp","mountPath":"/tmp"}]`
	podSpec = `{"containers":[{"name":"app","image":"example.com/app:%[1]d",` + container + `},
	  {"name":"proxy","image":"example.com/proxy:1.2",` + container + `}],
	"volumes":[{"name":"config","configMap":{"name":"config-%[1]d"}},{"name":"tmp","emptyDir":{}}],
	"tolerations":[{"key":"dedicated","value":"web","effect":"NoSchedule"}],"nodeSelector":{"pool":"web"}}`
	isTrue = `"status":"True","lastTransitionTime":"2026-01-01T00:00:00Z"`
	runs   = `"ready":true,"started":true,"restartCount":0,"state":{"running":{"startedAt":"2026-01-01T00:00:00Z"}},
	"image":"example.com/app:%[1]d","imageID":"example.com/app@sha256:%064[1]d","containerID":"containerd://%064[1]d"`
)

var (
	configMaps  = kind{apiVersion: "v1", name: "ConfigMap"}
	deployments = kind{"apps/v1", "Deployment",
		`{"replicas":2,"selector":{"matchLabels":{"app":"a%[1]d"}},
		"template":{"metadata":{"labels":{"app":"a%[1]d"}},"spec":` + podSpec + `}}`,
		`{"observedGeneration":1,"replicas":2,"updatedReplicas":2,"readyReplicas":2,"availableReplicas":2,"conditions":[
		{"type":"Available",` + isTrue + `,"reason":"MinimumReplicasAvailable","message":"It has minimum availability."},
		{"type":"Progressing",` + isTrue + `,"reason":"NewReplicaSetAvailable","message":"a%[1]d has progressed."}]}`,
	}
	pods = kind{"v1", "Pod", podSpec,
		`{"phase":"Running","startTime":"2026-01-01T00:00:00Z","conditions":[{"type":"Initialized",` + isTrue + `},
		{"type":"Ready",` + isTrue + `},{"type":"ContainersReady",` + isTrue + `},{"type":"PodScheduled",` + isTrue + `}],
		"containerStatuses":[{"name":"app",` + runs + `},{"name":"proxy",` + runs + `}]}`,
	}
)

func (b *bench) createWorkload(ctx context.Context, s sources, i int) error {
	client, path := b.remote.Client.CoreV1().RESTClient(), s.kind.path(s.namespace(i))
	err := client.Post().AbsPath(path).SetHeader("Content-Type", asJSON).Body(fmt.Appendf(nil,
		`{"metadata":{"name":"o%[1]d","labels":{"set":"`+s.name+`","shard":"0"}},"spec":`+s.kind.spec+`}`, i)).Do(ctx).Error()
	if err != nil {
		return err
	}
	return client.Patch(types.MergePatchType).AbsPath(path, objectName(i), "status").
		Body(fmt.Appendf(nil, `{"status":`+s.kind.status+`}`, i)).Do(ctx).Error()
}
