package token

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// KubeconfigKey is where a Secret has the kubeconfig to renew.
	KubeconfigKey = "kubeconfig"
	// storedLifetime lets a stored token outlast a long outage. A cluster may give less.
	storedLifetime = 30 * 24 * time.Hour
	renewTimeout   = 15 * time.Second
	maxAnswerBytes = 1 << 20
)

// StoredRequest asks for a token to keep in a Secret.
func StoredRequest() *authenticationv1.TokenRequest {
	seconds := int64(storedLifetime / time.Second)
	return &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: &seconds}}
}

// isDue reports whether the token has used a quarter of its lifetime, so that an outage may take the rest.
func isDue(validity cluster.Validity) bool {
	return validity.Subject != "" && validity.Lifetime() > 0 && time.Since(validity.Issued) > validity.Lifetime()/4
}

// Describe says how long a stored token lasts, for people.
func Describe(lifetime time.Duration) string {
	return fmt.Sprintf("The token lasts %s, so after an outage of over %s join must be run again.",
		duration.HumanDuration(lifetime), duration.HumanDuration(lifetime*3/4))
}

// IsShort reports whether the cluster has cut the lifetime so far that a long weekend can outlast it.
func IsShort(lifetime time.Duration) bool { return lifetime > 0 && lifetime < storedLifetime/4 }

// update has the token in a Secret's kubeconfig ask for its successor, if that is due, and for the cluster's
// certificate authorities. Of two processes that store those at once, one gets a conflict.
func update(ctx context.Context, secrets typedcorev1.SecretInterface, name string) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	before := maps.Clone(secret.Data)
	account, err := accountIn(ctx, secret.Data[KubeconfigKey])
	if err != nil {
		return err
	}
	kubeconfig, _ := clientcmd.Load(secret.Data[KubeconfigKey]) // It has just been parsed.
	if len(kubeconfig.AuthInfos) != 1 || len(kubeconfig.Clusters) != 1 {
		return source.Misconfigured("the kubeconfig has more than one user or cluster")
	}
	var renewal error
	if isDue(account.validity) {
		renewal = account.renew(ctx, secret, kubeconfig)
	}
	account.followAuthorities(ctx, secret, kubeconfig)
	if !maps.EqualFunc(before, secret.Data, bytes.Equal) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return cmp.Or(renewal, err)
}

// account is the ServiceAccount of a stored kubeconfig, and a connection that it makes.
type account struct {
	connection      *cluster.Connection
	validity        cluster.Validity
	namespace, name string
}

func accountIn(ctx context.Context, kubeconfig []byte) (*account, error) {
	access := cluster.Parse(kubeconfig, "", "").Untrusted().Resolve()
	connection, err := cluster.Connect(ctx, &access, cluster.SocketOptions{PingInterval: renewTimeout})
	if err != nil {
		return nil, err
	}
	a := &account{connection: connection, validity: access.Validity()}
	if a.namespace, a.name, err = serviceaccount.SplitUsername(a.validity.Subject); err != nil {
		return nil, source.Misconfigured("the token is not a ServiceAccount's")
	}
	return a, nil
}

// ask sends a request about the account's namespace.
func ask[Answer any](ctx context.Context, a *account, path string, body []byte) (*Answer, error) {
	response, err := a.connection.Send(ctx, "/api/v1/namespaces/"+a.namespace+path, nil, body)
	if err != nil {
		return nil, cluster.Classify(err)
	}
	defer response.Body.Close()
	answer := new(Answer)
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(answer)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return nil, source.Misconfigured("the cluster answered HTTP %d", response.StatusCode)
	}
	return answer, nil
}

// renew changes the kubeconfig, and stores it in the Secret.
func (a *account) renew(ctx context.Context, secret *corev1.Secret, kubeconfig *api.Config) error {
	question, _ := json.Marshal(StoredRequest()) // Its type cannot fail.
	answer, err := ask[authenticationv1.TokenRequest](ctx, a, "/serviceaccounts/"+a.name+"/token", question)
	if err != nil {
		return err
	}
	if answer.Status.Token == "" {
		return source.Misconfigured("the cluster's answer has no token")
	}
	for _, user := range kubeconfig.AuthInfos {
		user.Token = answer.Status.Token
	}
	secret.Data[KubeconfigKey], err = clientcmd.Write(*kubeconfig)
	return err
}
