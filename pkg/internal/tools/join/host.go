package join

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/apiservice"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// recordAnnotation is on the ConfigMap that declares the cluster.
const recordAnnotation = v1alpha1.GroupName + "/joined"

// record is what a later run needs to know of this one. Later releases must read it: only add fields.
type record struct {
	ClusterUID string `json:"clusterUID"`
	// Address is what the Secret was given, from a flag or a context.
	Address string `json:"address"`
	Settings
}

// host is the site with the server.
type host struct {
	*site
	// server is the name of the Service, and so of the Deployment and the ServiceAccount.
	server types.NamespacedName
	// joined is nil unless an earlier run has declared the cluster.
	joined *record
	// others is all that the other units declare, and invalidUnits names those that could not be read.
	others       config.Configuration
	invalidUnits []string
	// nameByUID has the other clusters that were joined, or are declared with a uid.
	nameByUID map[string]string
}

func (o *Options) connectToHost(ctx context.Context) (*host, error) {
	s, err := connect(ctx, "host", "--host-context", o.Kubeconfig, o.HostContext)
	if err != nil {
		return nil, err
	}
	h := &host{site: s, nameByUID: map[string]string{}}
	h.name, h.namespace = "mirror-cluster-"+o.Name, o.Namespace
	if len(o.Name) > maxNameLength {
		h.name = "mirror-cluster-" + shortened(o.Name, "")
	}
	registration, err := apiservice.Get(ctx, h.client)
	switch {
	case apierrors.IsNotFound(err) && o.Namespace != "": // The server may have been uninstalled before a leave.
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s has no mirror-apiserver: is --host-context right?", h.title)
	case err != nil:
		return nil, h.failed(err, "reading the APIService")
	default:
		h.server = registration.Spec.Service
	}
	if h.namespace == "" {
		h.namespace = h.server.Namespace
	}
	return h, h.readUnits(ctx)
}

// maxNameLength leaves room in a label's value for a prefix and a hash.
const maxNameLength = 38

// shortened returns a name that is unique to both arguments.
func shortened(name, scope string) string {
	return name[:min(len(name), maxNameLength)] + "-" + payload.Digest([]byte(scope + "/" + name))[:8]
}

func (h *host) readUnits(ctx context.Context) error {
	units, err := h.client.CoreV1().ConfigMaps(h.namespace).
		List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelConfig + "=true"})
	if err != nil {
		return h.failed(err, "listing the configuration")
	}
	for i := range units.Items {
		unit := &units.Items[i]
		if text, found := unit.Annotations[recordAnnotation]; found && unit.Name == h.name {
			h.joined = &record{}
			if err := json.Unmarshal([]byte(text), h.joined); err != nil {
				return fmt.Errorf("the annotation %s of ConfigMap %s is damaged: %w", recordAnnotation, unit.Name, err)
			}
			continue
		}
		parsed, err := config.Parse(filesOf(unit), config.Options{Alone: true})
		if err != nil {
			h.invalidUnits = append(h.invalidUnits, unit.Name)
			continue
		}
		h.others.Add(parsed)
		var other record
		_ = json.Unmarshal([]byte(unit.Annotations[recordAnnotation]), &other) // Most units have none.
		for _, declared := range parsed.Clusters {
			h.nameByUID[cmp.Or(declared.UID, other.ClusterUID)] = declared.Name
		}
	}
	return nil
}

func filesOf(unit *corev1.ConfigMap) (files []config.File) {
	for _, key := range slices.Sorted(maps.Keys(unit.Data)) {
		files = append(files, config.File{Name: key, Content: []byte(unit.Data[key])})
	}
	for _, key := range slices.Sorted(maps.Keys(unit.BinaryData)) {
		files = append(files, config.File{Name: key, Content: unit.BinaryData[key]})
	}
	return files
}

// mirrorCluster returns nil if there is none of this name.
func (h *host) mirrorCluster(ctx context.Context, name string) (*v1alpha1.MirrorCluster, error) {
	found, err := h.dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ResourceMirrorClusters)).
		List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil || len(found.Items) == 0 {
		return nil, h.failed(err, "reading the MirrorCluster")
	}
	cluster := &v1alpha1.MirrorCluster{}
	return cluster, runtime.DefaultUnstructuredConverter.FromUnstructured(found.Items[0].Object, cluster)
}

// checkSameCluster keeps a name from moving to another cluster, whose objects would replace its mirrors.
func (h *host) checkSameCluster(name string, remote *site) error {
	if h.joined != nil && h.joined.ClusterUID != remote.uid {
		return fmt.Errorf("%s was joined as another cluster than %s; check --context, "+
			"or if that cluster is gone run `leave %[1]s --host-only` first", name, remote.title)
	}
	return nil
}
