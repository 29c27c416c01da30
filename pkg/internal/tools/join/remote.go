package join

import (
	"context"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// remoteNamespace is shared by all joins of a remote, so leave never deletes it.
const remoteNamespace = "mirror-system"

// remoteName is that of a join's objects on the remote. Several hosts may join one remote under the same name.
func remoteName(name, host string) string { return "mirror-" + shortened(name, host) }

func (o *Options) connectToRemote(ctx context.Context, h *host) (*site, error) {
	remote, err := connect(ctx, "remote", "--context", o.Kubeconfig, o.Context)
	if err != nil {
		return nil, err
	}
	remote.name, remote.namespace = remoteName(o.Name, h.uid+"/"+h.namespace), remoteNamespace
	return remote, h.checkSameCluster(o.Name, remote)
}

// Remote is a cluster as a person's kubeconfig reaches it.
type Remote struct{ site *site }

// OpenRemote takes the current context.
func OpenRemote(kubeconfig, contextName string) (Remote, error) {
	s, err := open("remote", "--context", kubeconfig, contextName)
	return Remote{s}, err
}

// Inspector asks the Remote about its kinds.
func (r Remote) Inspector(ctx context.Context) listwatch.Inspector {
	return listwatch.NewInspector(ctx, r.site.access)
}

// Accounts returns the ServiceAccounts that joins of this name have made, one for each host.
func (r Remote) Accounts(ctx context.Context, name string) (found []rbacv1.Subject, _ error) {
	accounts, err := r.site.client.CoreV1().ServiceAccounts(remoteNamespace).
		List(ctx, metav1.ListOptions{LabelSelector: ownerLabel})
	if err != nil {
		return nil, r.site.failed(err, "listing ServiceAccounts")
	}
	withoutHash := func(account string) string { return account[:max(strings.LastIndex(account, "-"), 0)] }
	for _, account := range accounts.Items {
		if withoutHash(account.Name) == withoutHash(remoteName(name, "")) {
			found = append(found, (&site{name: account.Name, namespace: remoteNamespace}).account())
		}
	}
	return found, nil
}
