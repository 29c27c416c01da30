// Controller is a controller-runtime controller that logs what is known of each mirrored ConfigMap.
package main

import (
	"context"
	"flag"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	mirrorclient "example.io/inputmirror/pkg/client"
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
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:  scheme,
		Metrics: metrics.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultNamespaces:    map[string]cache.Config{namespace: {}},
			DefaultFieldSelector: fields.OneTermEqualSelector("spec.sourceResource.kind", "ConfigMap"),
		},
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
