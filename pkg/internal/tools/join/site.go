package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/internal/connect/cluster"
)

const requestTimeout = 15 * time.Second

// site is the host or the remote, as the person who runs the command reaches it.
type site struct {
	// title names it in messages, and flag names its context.
	title, flag string
	client      kubernetes.Interface
	dynamic     dynamic.Interface
	access      cluster.Access
	// config has the content of its certificate authority's file.
	config *rest.Config
	// uid is that of its namespace kube-system, which tells clusters apart.
	uid string
	// The objects that the join owns here have names that begin with name, and all but the RBAC are in namespace.
	name, namespace string
}

// open does not use the network. flag is the one that names the context.
func open(role, flag, kubeconfig, contextName string) (*site, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		rules, &clientcmd.ConfigOverrides{CurrentContext: contextName})
	all, err := loader.RawConfig()
	if err != nil {
		// The error of a file that does not parse can quote a credential.
		return nil, fmt.Errorf("the kubeconfig %s cannot be read; check --kubeconfig",
			strings.Join(rules.GetLoadingPrecedence(), " or "))
	}
	contextName = cmp.Or(contextName, all.CurrentContext)
	if all.Contexts[contextName] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q for the %s; check %s", contextName, role, flag)
	}
	s := &site{title: fmt.Sprintf("the %s (context %s)", role, contextName), flag: flag}
	if named := all.Clusters[all.Contexts[contextName].Cluster]; named != nil &&
		(hasInvalidLogin(named.Server) || hasInvalidLogin(named.ProxyURL)) {
		return nil, fmt.Errorf("%s has a server or proxy-url whose login is not percent-encoded; check %s", s.title, flag)
	}
	if err := s.configure(loader); err != nil {
		return nil, fmt.Errorf("%s: %s", s.title, withoutLogins(err.Error()))
	}
	return s, nil
}

// hasInvalidLogin is true of an address in which withoutLogins might not find all of the password.
func hasInvalidLogin(address string) bool {
	parsed, err := url.Parse(address)
	return strings.Contains(address, "@") && (err != nil || parsed.User == nil)
}

var login = regexp.MustCompile(`[^\s"/]*:[^\s"]*@`)

// withoutLogins is for text that may quote the URL of a server or a proxy.
func withoutLogins(text string) string { return login.ReplaceAllString(text, "***@") }

func (s *site) configure(loader clientcmd.ClientConfig) (err error) {
	if s.config, err = loader.ClientConfig(); err != nil {
		return err
	}
	if err := rest.LoadTLSFiles(s.config); err != nil {
		return err
	}
	s.config.QPS, s.config.WarningHandler = -1, rest.NoWarnings{}
	s.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return timedTransport{next} })
	shared, err := rest.HTTPClientFor(s.config)
	if err != nil {
		return err
	}
	s.access = cluster.ThroughClient(s.config.Host, shared.Transport)
	if s.client, err = kubernetes.NewForConfigAndClient(s.config, shared); err != nil {
		return err
	}
	s.dynamic, err = dynamic.NewForConfigAndClient(s.config, shared)
	return err
}

// timedTransport is rest.Config's Timeout, but for the time that a person takes to log in.
type timedTransport struct{ next http.RoundTripper }

func (t timedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	time.AfterFunc(requestTimeout, func() { cancel(os.ErrDeadlineExceeded) })
	return t.next.RoundTrip(request.WithContext(ctx))
}

func connect(ctx context.Context, role, flag, kubeconfig, contextName string) (*site, error) {
	s, err := open(role, flag, kubeconfig, contextName)
	if err != nil {
		return nil, err
	}
	system, err := s.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("%w; check %s", s.failed(err, "identifying the cluster"), flag)
	}
	s.uid = string(system.UID)
	return s, nil
}

// failed says which of the usual causes an error has.
func (s *site) failed(err error, action string) error {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%s refused %s: %w", s.title, action, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%s does not accept your credential", s.title)
	case answered:
		return fmt.Errorf("%s failed %s: %w", s.title, action, err)
	case strings.Contains(err.Error(), "getting credentials"): // client-go has no type for this.
		return fmt.Errorf("the exec plugin of %s failed: %s", s.title, withoutLogins(err.Error()))
	default:
		return fmt.Errorf("%s cannot be reached: %s", s.title, withoutLogins(err.Error()))
	}
}
