package registry

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

// InputMirrors describes the inputmirrors resource.
var InputMirrors = &Kind{
	Resource:           v1alpha1.ResourceInputMirrors,
	gvk:                v1alpha1.SchemeGroupVersion.WithKind("InputMirror"),
	singular:           "inputmirror",
	shortNames:         []string{"im"},
	namespaced:         true,
	newObject:          func() apiObject { return &v1alpha1.InputMirror{} },
	newList:            func() runtime.Object { return &v1alpha1.InputMirrorList{} },
	selectableFields:   []string{"spec.sourceResource.kind", "spec.sourceResource.namespace", "spec.sourceResource.name"},
	selectablePrefixes: []string{store.FieldsPrefix, store.DataPrefix},
	columns: []metav1.TableColumnDefinition{
		nameColumn,
		column("Source", "The kind, namespace and name of the source object."),
		column("Cluster", "The cluster that the data came from."),
		column("Synced", "Whether the data is live."),
		column("Reason", "The reason of the Synced condition."),
		column("Since", "Time since Synced last changed its status."),
		column("Healthy", "Whether the mirror is synced and passes its health check."),
		column("Age", "Time since the mirror was first served."),
		wideColumn("Ready", "Whether the mirror is usable."),
		wideColumn("API Version", "The group and version that was read."),
		wideColumn("Revision", "A digest of the data."),
		wideColumn("Fields", "The beginning of the computed fields."),
		wideColumn("Message", "The message of the Synced condition."),
	},
	cells: inputMirrorCells,
}

type inputMirrorRow struct {
	Metadata rowMetadata `json:"metadata"`
	Spec     struct {
		SourceResource v1alpha1.SourceResource `json:"sourceResource"`
		Merge          string                  `json:"merge"`
	} `json:"spec"`
	Status struct {
		Revision   string           `json:"revision"`
		Origin     *v1alpha1.Origin `json:"origin"`
		Conditions []rowCondition   `json:"conditions"`
	} `json:"status"`
}

func inputMirrorCells(object *store.Object) []string {
	mirror := store.Decode[inputMirrorRow](object)
	source := mirror.Spec.SourceResource
	origin := ptr.Deref(mirror.Status.Origin, v1alpha1.Origin{Cluster: noValue, APIVersion: source.APIVersion})
	if mirror.Spec.Merge != "" {
		origin.Cluster, source.Name = "<merged>", cmp.Or(source.Name, "*")
	}
	synced := conditionOf(mirror.Status.Conditions, v1alpha1.ConditionSynced)
	return []string{
		mirror.Metadata.Name,
		source.Kind + "/" + naming.Key(source.Namespace, source.Name),
		origin.Cluster,
		synced.Status,
		synced.Reason,
		age(synced.LastTransitionTime),
		conditionOf(mirror.Status.Conditions, v1alpha1.ConditionHealthy).Status,
		age(mirror.Metadata.CreationTimestamp),
		conditionOf(mirror.Status.Conditions, v1alpha1.ConditionReady).Status,
		origin.APIVersion,
		cmp.Or(mirror.Status.Revision, noValue),
		fieldsCell(object.Fields()),
		synced.Message,
	}
}

// fieldsCell shows each value as JSON, which has no line breaks or control characters.
func fieldsCell(fields payload.Payload) string {
	const maxValueBytes, maxCellBytes = 63, 203
	var pairs []string
	for name, value := range fields.Value().Children() {
		pairs = append(pairs, string(name)+"="+text.Cut(string(value[:min(len(value), maxValueBytes+1)]), maxValueBytes))
	}
	return cmp.Or(text.Cut(strings.Join(pairs, " "), maxCellBytes), noValue)
}
