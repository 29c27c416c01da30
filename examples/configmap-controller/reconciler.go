package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	mirrorclient "example.io/inputmirror/pkg/client"
)

const (
	// labelWanted, with the value "true", marks a mirror that wants a ConfigMap.
	labelWanted = "example.io/configmap"

	// A label marks our ConfigMaps. With an owner reference, removing an entry would take a volume from running Pods.
	labelManagedBy = "app.kubernetes.io/managed-by"
	controllerName = "mirror-configmap-controller"
)

type reconciler struct {
	client client.Client
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var mirror v1alpha1.InputMirror
	if err := r.client.Get(ctx, request.NamespacedName, &mirror); err != nil {
		// A missing mirror proves nothing: after a restart in an outage, some are missing until their cluster answers.
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{}, r.follow(ctx, &mirror)
}

func (r *reconciler) follow(ctx context.Context, mirror *v1alpha1.InputMirror) error {
	log := ctrl.LoggerFrom(ctx)
	// A Secret would decode too, and more people may read a ConfigMap.
	if source := mirror.Spec.SourceResource; source.APIVersion != "v1" || source.Kind != "ConfigMap" {
		log.Info("Skipping a mirror of another kind")
		return nil
	}
	source, state, err := mirrorclient.Decode[corev1.ConfigMap](mirror)
	if err != nil {
		return err
	}
	if state == mirrorclient.Unknown {
		log.Info("Keeping the last data while the source is unknown")
		return nil
	}

	var current corev1.ConfigMap
	err = r.client.Get(ctx, client.ObjectKeyFromObject(mirror), &current)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return err
	case err != nil && state == mirrorclient.Absent:
		return nil
	case err != nil:
		return r.client.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: mirror.Namespace,
				Name:      mirror.Name,
				Labels:    map[string]string{labelManagedBy: controllerName},
			},
			Data:       source.Data,
			BinaryData: source.BinaryData,
		})
	case current.Labels[labelManagedBy] != controllerName:
		log.Info("Leaving a ConfigMap that is not ours")
		return nil
	case state == mirrorclient.Absent:
		// The cache may lag, and the ConfigMap may have changed hands since.
		return client.IgnoreNotFound(
			r.client.Delete(ctx, &current, client.Preconditions{ResourceVersion: &current.ResourceVersion}),
		)
	case equality.Semantic.DeepEqual(current.Data, source.Data) &&
		equality.Semantic.DeepEqual(current.BinaryData, source.BinaryData):
		return nil
	default:
		current.Data, current.BinaryData = source.Data, source.BinaryData
		return r.client.Update(ctx, &current)
	}
}
