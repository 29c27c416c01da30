package registry

import (
	"cmp"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/store"
)

// MirrorClusters describes the mirrorclusters resource.
var MirrorClusters = &Kind{
	Resource:   v1alpha1.ResourceMirrorClusters,
	gvk:        v1alpha1.SchemeGroupVersion.WithKind("MirrorCluster"),
	singular:   "mirrorcluster",
	newObject:  func() apiObject { return &v1alpha1.MirrorCluster{} },
	newList:    func() runtime.Object { return &v1alpha1.MirrorClusterList{} },
	tableOf:    func([]item) table { return clusterTable },
	watchTable: func(*store.Object) table { return clusterTable },
}

var clusterTable = table{
	columns: []metav1.TableColumnDefinition{
		nameColumn,
		column("Connected", "Whether the cluster answers and accepts the server's credentials."),
		column("Reason", "The reason of the Connected condition."),
		column("Version", "The cluster's Kubernetes version."),
		column("Problems", "How many entries are incomplete or unsynced on the cluster."),
		column("Age", "Time since the cluster was first served."),
		wideColumn("Declared By", "Where the cluster was declared."),
		wideColumn("Server", "The URL of the cluster's API server."),
		wideColumn("Message", "Why the cluster is not connected, or else its first problem."),
	},
	cells: mirrorClusterCells,
}

type mirrorClusterRow struct {
	Metadata rowMetadata                `json:"metadata"`
	Spec     v1alpha1.MirrorClusterSpec `json:"spec"`
	Status   struct {
		KubernetesVersion string             `json:"kubernetesVersion"`
		Conditions        []rowCondition     `json:"conditions"`
		ProblemCount      int                `json:"problemCount"`
		Problems          []v1alpha1.Problem `json:"problems"`
	} `json:"status"`
}

func mirrorClusterCells(object *store.Object) []string {
	cluster := store.Decode[mirrorClusterRow](object)
	connected := conditionOf(cluster.Status.Conditions, v1alpha1.ConditionConnected)
	message := connected.Message
	if connected.Status == string(metav1.ConditionTrue) && len(cluster.Status.Problems) > 0 {
		message = cluster.Status.Problems[0].Entry + ": " + cluster.Status.Problems[0].Message
	}
	return []string{
		cluster.Metadata.Name,
		connected.Status,
		connected.Reason,
		cmp.Or(cluster.Status.KubernetesVersion, noValue),
		strconv.Itoa(cluster.Status.ProblemCount),
		age(cluster.Metadata.CreationTimestamp),
		cluster.Spec.DeclaredBy,
		cmp.Or(cluster.Spec.Server, noValue),
		message,
	}
}
