// Controller is a controller-runtime controller that logs what is known of each mirrored ConfigMap.
package main

import (
	"context"
	"flag"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	mirrorclient "example.io/inputmirror/pkg/client"
	"example.io/inputmirror/pkg/client/clientset/versioned"
	informers "example.io/inputmirror/pkg/client/informers/mirror/v1alpha1"
)

func main() {
	// controller-runtime adds --kubeconfig.
	namespace := flag.String("namespace", "default", "the namespace of the mirrors")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(*namespace); err != nil {
		log.Fatal(err)
	}
}

func run(namespace string) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	clientset, err := versioned.NewForConfig(config)
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Metrics: metrics.Options{BindAddress: "0"},
		Cache:   cache.Options{NewInformer: withOwnInformer(clientset, namespace)},
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).For(&v1alpha1.InputMirror{}).Complete(&reconciler{manager.GetClient()})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

type newInformer = func(
	toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers,
) toolscache.SharedIndexInformer

// withOwnInformer fills the manager's cache of mirrors through InputMirror's client, which decodes several times as
// fast as controller-runtime's. The namespace and selector of mirrors are then set here, not in cache.Options.
func withOwnInformer(clientset versioned.Interface, namespace string) newInformer {
	return func(
		stock toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		if _, isMirror := example.(*v1alpha1.InputMirror); !isMirror {
			return toolscache.NewSharedIndexInformer(stock, example, resync, indexers)
		}
		return informers.NewFilteredInputMirrorInformer(clientset, namespace, resync, indexers,
			func(options *metav1.ListOptions) { options.FieldSelector = "spec.sourceResource.kind=ConfigMap" })
	}
}

type reconciler struct {
	client client.Client
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var mirror v1alpha1.InputMirror
	if err := r.client.Get(ctx, request.NamespacedName, &mirror); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	switch source, state, err := mirrorclient.Decode[corev1.ConfigMap](&mirror); {
	case err != nil:
		return ctrl.Result{}, err
	case state == mirrorclient.Absent:
		ctrl.LoggerFrom(ctx).Info("The source is gone, so this is the time to clean up")
	case state == mirrorclient.Unknown:
		ctrl.LoggerFrom(ctx).Info("The source is unknown, so all stays as it is")
	default:
		ctrl.LoggerFrom(ctx).Info("The source has data", "state", state, "data", source.Data)
	}
	return ctrl.Result{}, nil
}
