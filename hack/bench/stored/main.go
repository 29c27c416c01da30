// Command stored is the copy-into-etcd design at its best: an informer over protobuf, and ten workers that
// make one unthrottled write for each change, to a CRD with no schema and no status subresource.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const workers = 10

func main() {
	host := flag.String("kubeconfig", "", "the host")
	remote := flag.String("remote-kubeconfig", "", "the remote")
	namespace := flag.String("namespace", "", "the namespace of the sources and of their copies")
	flag.Parse()

	ctx := context.Background()
	sources := informers.NewConfigMapInformer(connect(*remote), *namespace, 0, nil)
	if err := sources.SetTransform(func(source any) (any, error) {
		source.(*corev1.ConfigMap).ManagedFields = nil
		return source, nil
	}); err != nil {
		log.Fatal(err)
	}
	queue := workqueue.NewTyped[string]()
	if _, err := sources.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { queue.Add(added.(*corev1.ConfigMap).Name) },
		UpdateFunc: func(_, updated any) { queue.Add(updated.(*corev1.ConfigMap).Name) },
	}); err != nil {
		log.Fatal(err)
	}
	c := &copier{
		host:    connect(*host).Discovery().RESTClient(),
		sources: listers.NewConfigMapLister(sources.GetIndexer()).ConfigMaps(*namespace),
	}
	for range workers {
		go func() {
			for {
				name, _ := queue.Get()
				if err := c.write(ctx, name); err != nil {
					log.Fatal(err)
				}
				queue.Done(name)
			}
		}()
	}
	sources.RunWithContext(ctx)
}

func connect(kubeconfig string) *kubernetes.Clientset {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		log.Fatal(err)
	}
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	return kubernetes.NewForConfigOrDie(config)
}

type copier struct {
	host     rest.Interface
	sources  listers.ConfigMapNamespaceLister
	versions sync.Map // of the copies, by name
}

func (c *copier) write(ctx context.Context, name string) error {
	source, err := c.sources.Get(name)
	if err != nil {
		return err
	}
	shown := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: source.Namespace, Name: source.Name, Labels: source.Labels},
		Data:       source.Data,
	}
	metadata, request := shown.ObjectMeta, c.host.Post()
	if version, exists := c.versions.Load(name); exists {
		metadata.ResourceVersion, request = version.(string), c.host.Put().Name(name)
	}
	body, err := json.Marshal(&v1alpha1.InputMirror{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "InputMirror"},
		ObjectMeta: metadata,
		Spec: v1alpha1.InputMirrorSpec{
			SourceResource: v1alpha1.SourceResource{
				APIVersion: "v1",
				Kind:       "ConfigMap",
				Namespace:  source.Namespace,
				Name:       source.Name,
			},
		},
		Status: v1alpha1.InputMirrorStatus{Data: &runtime.RawExtension{Object: shown}},
	})
	if err != nil {
		return err
	}
	answer, err := request.Prefix("apis", v1alpha1.SchemeGroupVersion.String()).
		Namespace(source.Namespace).
		Resource(v1alpha1.ResourceInputMirrors).
		SetHeader("Content-Type", runtime.ContentTypeJSON).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").
		Body(body).
		DoRaw(ctx)
	if err != nil {
		return err
	}
	var written struct {
		Metadata struct{ ResourceVersion string }
	}
	err = json.Unmarshal(answer, &written)
	c.versions.Store(name, written.Metadata.ResourceVersion)
	return err
}
