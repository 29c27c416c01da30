// Package join connects a remote to a host in one step, and disconnects it again.
//
// Each object that it makes has a label, and is applied whole. So a second run finishes or updates the first, and
// leave finds whatever a run has left.
package join

import (
	"cmp"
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
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/connect/apiservice"
	"example.io/inputmirror/pkg/internal/connect/token"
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

// Settings are kept from one run to the next, unless they are given again.
type Settings struct {
	Labels map[string]string `json:"labels,omitempty"`
	Agent  *bool             `json:"agent,omitempty"`
	// Server and HostServer are the addresses for Pods, where those differ from the contexts'.
	Server     *string `json:"server,omitempty"`
	HostServer *string `json:"hostServer,omitempty"`
	Image      *string `json:"image,omitempty"`
}

func (s Settings) over(earlier Settings) Settings {
	if s.Labels == nil {
		s.Labels = earlier.Labels
	}
	return Settings{
		s.Labels, cmp.Or(s.Agent, earlier.Agent),
		cmp.Or(s.Server, earlier.Server), cmp.Or(s.HostServer, earlier.HostServer), cmp.Or(s.Image, earlier.Image),
	}
}

func (s Settings) hasAgent() bool { return s.Agent != nil && *s.Agent }

// run is one Join.
type run struct {
	*Options
	Settings
	dryRun bool
	host   *host
	remote *site
	// issuer is the site that the other one's Pod connects to, at address.
	issuer  *site
	address api.Cluster
	// written has the objects of each site.
	written map[*site][]*unstructured.Unstructured
}

// Join declares the remote on the host, gives the server the rights that it needs there, and waits for it to connect.
// With dryRun it prints the objects instead.
func Join(ctx context.Context, options *Options, settings Settings, dryRun bool) (err error) {
	r := &run{Options: options, Settings: settings, dryRun: dryRun, written: map[*site][]*unstructured.Unstructured{}}
	if r.host, err = options.connectToHost(ctx); err != nil {
		return err
	}
	if r.host.joined != nil {
		r.Settings = settings.over(r.host.joined.Settings)
	}
	if r.remote, err = options.connectToRemote(ctx, r.host); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{
		r.checkHost, r.chooseAddress, r.allowSources, r.connectSites, r.pruneSites, r.awaitConnected,
	} {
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
	if h.uid == r.remote.uid {
		r.Warn("%s is the host itself", r.remote.title)
	}
	return nil
}

func (r *run) chooseAddress(context.Context) error {
	server, flag := r.Server, "--server"
	r.issuer = r.remote
	if r.hasAgent() {
		r.issuer, server, flag = r.host.site, r.HostServer, "--host-server"
	}
	r.address = r.issuer.cluster
	if ptr.Deref(server, "") != "" {
		r.address.Server, r.address.TLSServerName, r.address.ProxyURL = *server, "", ""
	}
	if before := r.host.joined; before != nil && before.Address != r.address.Server {
		r.Warn("the address for Pods changes from %s to %s; %s sets it", before.Address, r.address.Server, flag)
	}
	if !strings.HasPrefix(r.address.Server, "https://") || strings.Contains(r.address.Server, "@") {
		return fmt.Errorf("%s needs an https:// address without a login; give one with %s", r.issuer.title, flag)
	}
	if r.address.InsecureSkipTLSVerify {
		return fmt.Errorf("%s has insecure-skip-tls-verify, so its token could be stolen; "+
			"give the context a certificate authority", r.issuer.title)
	}
	return nil
}

// write applies objects to a site, or prints them.
func (r *run) write(ctx context.Context, to *site, objects ...runtime.Object) error {
	for _, object := range objects {
		owned := to.own(object)
		r.written[to] = append(r.written[to], owned)
		if !r.dryRun {
			if err := to.apply(ctx, owned); err != nil {
				return err
			}
			continue
		}
		if owned.GetKind() == "Secret" {
			delete(owned.Object, "data")
		}
		text, _ := yaml.Marshal(owned) // It came from JSON.
		if _, err := fmt.Fprintf(r.Out, "---\n# On %s\n%s", to.title, text); err != nil {
			return err
		}
	}
	return nil
}

// connectSites gives one site's Pod a token for the other. The declaration comes last, when all that it needs is there.
func (r *run) connectSites(ctx context.Context) error {
	h, remote := r.host, r.remote
	err := r.write(ctx, r.issuer, r.issuer.mayRenewToken()...)
	if err == nil && r.hasAgent() {
		err = r.write(ctx, h.site, append(h.mayAttach(r.Name), &corev1.ServiceAccount{ObjectMeta: h.metadata()})...)
	}
	if err != nil {
		return err
	}
	bearer, err := r.issueToken(ctx)
	if err != nil {
		return err
	}
	if r.hasAgent() {
		err = r.installAgent(ctx, remote.kubeconfigSecret(r.Name, r.address, bearer))
	} else {
		server := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: h.server.Namespace, Name: h.server.Name}
		err = r.write(ctx, h.site, append(h.mayStoreToken(server), h.kubeconfigSecret(r.Name, r.address, bearer))...)
	}
	if err != nil {
		return err
	}
	return r.write(ctx, h.site, h.unit(&record{remote.uid, r.address.Server, r.Settings}, r.declaration()))
}

func (r *run) issueToken(ctx context.Context) (string, error) {
	if r.dryRun {
		return "", nil
	}
	issued, err := r.issuer.client.CoreV1().ServiceAccounts(r.issuer.namespace).
		CreateToken(ctx, r.issuer.name, token.StoredRequest(), metav1.CreateOptions{})
	if err != nil {
		return "", r.issuer.failed(err, "issuing a token")
	}
	return issued.Status.Token, nil
}

func (r *run) installAgent(ctx context.Context, secret *corev1.Secret) error {
	image, h := ptr.Deref(r.Image, ""), r.host
	if image == "" {
		server, err := h.client.AppsV1().Deployments(h.server.Namespace).Get(ctx, h.server.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("%s has no Deployment %s to take the agent's image from; give --image", h.title, h.server)
		}
		if err != nil {
			return h.failed(err, "reading the server's Deployment")
		}
		containers := server.Spec.Template.Spec.Containers
		at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == h.server.Name })
		image = containers[max(at, 0)].Image
	}
	return r.write(ctx, r.remote,
		append(r.remote.mayStoreToken(r.remote.account()), secret, r.remote.agentDeployment(image))...)
}

func (r *run) pruneSites(ctx context.Context) error {
	if r.dryRun {
		return nil
	}
	for _, s := range []*site{r.host.site, r.remote} {
		if _, err := s.prune(ctx, r.written[s]); err != nil {
			return err
		}
	}
	return nil
}
