// Package join connects a remote to a host in one step, and disconnects it again.
//
// Each object that it makes has a label, and is applied whole. So a second run finishes or updates the first, and
// leave finds whatever a run has left.
package join

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/apiservice"
	"example.io/inputmirror/pkg/internal/model/config"
)

// Options are those of both Join and Leave.
type Options struct {
	Name string
	// These follow kubectl's defaults if they are empty.
	Kubeconfig, Context, HostContext string
	// Namespace holds the configuration. If it is empty, that is the server's.
	Namespace string
	Timeout   time.Duration
	Out       io.Writer
	Warn      func(format string, args ...any)
}

// run is one Join. It plans all its objects before it writes one, so that a refusal changes nothing.
type run struct {
	*Options
	Settings
	host   *host
	remote *site
	// The holder's Pod connects to the issuer, at address.
	issuer, holder *site
	address        api.Cluster
	// isRerouted is set if an earlier run had the Pod connect in another way.
	isRerouted bool
	// planned has the objects to write, in order, and existing has those of an earlier run.
	planned  []placed
	existing map[*site][]*unstructured.Unstructured
	// secret is the planned one that gets the token.
	secret *unstructured.Unstructured
}

// placed is an object, and the site that it is for.
type placed struct {
	*unstructured.Unstructured
	site *site
}

// Join declares the remote on the host, gives the server the rights that it needs there, and waits for it to connect.
// With dryRun it prints the objects instead.
func Join(ctx context.Context, options *Options, settings Settings, dryRun bool) (err error) {
	r := &run{Options: options, Settings: settings, existing: map[*site][]*unstructured.Unstructured{}}
	if r.host, err = options.connectToHost(ctx); err != nil {
		return err
	}
	if r.host.joined != nil {
		r.Settings = settings.over(r.host.joined.Settings)
	}
	if flags := settings.unusedFlags(r.hasAgent()); len(flags) > 0 {
		r.Warn("%s has no effect with --agent=%t", strings.Join(flags, " and "), r.hasAgent())
	}
	if r.remote, err = options.connectToRemote(ctx, r.host); err != nil {
		return err
	}
	type step = func(context.Context) error
	steps := []step{r.checkHost, r.chooseAddress, r.findExisting, r.planSources, r.planConnection}
	if dryRun {
		steps = append(steps, r.printPlan)
	} else {
		steps = append(steps, r.tryPlan, r.writePlan, r.printRights, r.awaitConnected)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) declaration() config.Cluster {
	declared := config.Cluster{Name: r.Name, Labels: r.Labels, Agent: r.hasAgent()}
	if declared.Agent {
		declared.UID = r.remote.uid
	} else {
		declared.SecretRef = &config.SecretRef{Namespace: r.host.namespace, Name: r.host.name}
	}
	return declared
}

func (r *run) checkHost(ctx context.Context) error {
	h := r.host
	if err := apiservice.CheckNoClash(ctx, h.client); err != nil {
		return fmt.Errorf("%s: %w", h.title, err)
	}
	var existing *v1alpha1.MirrorCluster
	err := poll(ctx, r.Timeout, func(ctx context.Context) (err error) { // The server may only just have been installed.
		existing, err = h.mirrorCluster(ctx, r.Name)
		return err
	})
	if err != nil {
		return err
	}
	isDeclared := slices.ContainsFunc(h.others.Clusters, func(c config.Cluster) bool { return c.Name == r.Name })
	isOurs := existing != nil && existing.Spec.SecretRef != nil && existing.Spec.SecretRef.Name == h.name &&
		existing.Spec.SecretRef.Namespace == h.namespace
	if isDeclared || existing != nil && h.joined == nil && !isOurs {
		return fmt.Errorf("the configuration of %s already declares a cluster %s; remove that, or choose another name",
			h.title, r.Name)
	}
	if other := h.nameByUID[r.remote.uid]; other != "" && h.joined == nil {
		return fmt.Errorf("%s is already joined as %s; check --context, or to rename it run `leave %[2]s` first",
			r.remote.title, other)
	}
	if h.uid == r.remote.uid {
		r.Warn("%s is the host itself", r.remote.title)
	}
	return nil
}

func (r *run) findExisting(ctx context.Context) (err error) {
	for _, s := range []*site{r.host.site, r.remote} {
		if r.existing[s], err = s.owned(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) plan(on *site, objects ...runtime.Object) {
	for _, object := range objects {
		r.planned = append(r.planned, placed{on.own(object), on})
	}
}

// planConnection gives one site's Pod a token for the other. The declaration comes last, when all that it needs is
// there.
func (r *run) planConnection(ctx context.Context) error {
	h := r.host
	r.plan(r.issuer, r.issuer.mayRenewToken()...)
	user := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: h.server.Namespace, Name: h.server.Name}
	if r.hasAgent() {
		user = r.remote.account()
		r.plan(h.site, append(h.mayAttach(r.Name), &corev1.ServiceAccount{ObjectMeta: h.metadata()})...)
	}
	r.plan(r.holder, append(r.holder.mayStoreToken(user), r.holder.kubeconfigSecret(r.Name, r.address, ""))...)
	r.secret = r.planned[len(r.planned)-1].Unstructured
	if r.hasAgent() {
		image, err := r.agentImage(ctx)
		if err != nil {
			return err
		}
		r.plan(r.remote, r.remote.agentDeployment(image, ptr.Deref(r.ImagePullSecret, "")))
	}
	r.plan(h.site, h.unit(&record{r.remote.uid, r.address.Server, r.Settings}, r.declaration()))
	return nil
}

func (r *run) agentImage(ctx context.Context) (string, error) {
	image, h := ptr.Deref(r.Image, ""), r.host
	if name := ptr.Deref(r.ImagePullSecret, ""); name != "" {
		_, err := r.remote.client.CoreV1().Secrets(remoteNamespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			r.Warn("the remote has no Secret %s/%s yet, to pull the image with", remoteNamespace, name)
		}
	}
	if image != "" {
		return image, nil
	}
	server, err := h.client.AppsV1().Deployments(h.server.Namespace).Get(ctx, h.server.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", fmt.Errorf("%s has no Deployment %s to take the agent's image from; give --image", h.title, h.server)
	}
	if err != nil {
		return "", fmt.Errorf("%w; give --image", h.failed(err, "reading the server's Deployment"))
	}
	pod := &server.Spec.Template.Spec
	if len(pod.ImagePullSecrets) > 0 && r.ImagePullSecret == nil {
		r.Warn("the server pulls its image with a Secret; if the remote needs one too, give --image-pull-secret")
	}
	at := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == h.server.Name })
	return pod.Containers[max(at, 0)].Image, nil
}
