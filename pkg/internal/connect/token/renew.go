package token

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// KubeconfigKey is where a Secret has the kubeconfig to renew.
	KubeconfigKey = "kubeconfig"
	// CheckInterval is how often to ask IsDue.
	CheckInterval = 30 * time.Second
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

// IsDue reports whether the token has used a quarter of its lifetime, so that an outage may take the rest.
func IsDue(access *cluster.Access) bool {
	validity := access.Validity()
	return validity.Subject != "" && !validity.Expires.IsZero() &&
		time.Since(validity.Issued) > validity.Expires.Sub(validity.Issued)/4
}

// Renew has the token in a Secret's kubeconfig ask for its own successor, and stores that.
// Of two processes that do so at once, one gets a conflict.
func Renew(ctx context.Context, secrets typedcorev1.SecretInterface, name string) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	access := cluster.Parse(secret.Data[KubeconfigKey], "", "").Untrusted().Resolve()
	if access.Fault() != (cluster.Fault{}) {
		return access.Fault()
	}
	if !IsDue(&access) {
		return nil
	}
	fresh, err := requestOwnToken(ctx, &access)
	if err != nil {
		return cluster.Classify(err)
	}
	kubeconfig, _ := clientcmd.Load(secret.Data[KubeconfigKey]) // It has just been parsed.
	if len(kubeconfig.AuthInfos) != 1 {
		return source.Misconfigured("the kubeconfig has more than one user")
	}
	for _, user := range kubeconfig.AuthInfos {
		user.Token = fresh
	}
	if secret.Data[KubeconfigKey], err = clientcmd.Write(*kubeconfig); err != nil {
		return err
	}
	_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	return err
}

func requestOwnToken(ctx context.Context, access *cluster.Access) (string, error) {
	namespace, name, err := serviceaccount.SplitUsername(access.Validity().Subject)
	if err != nil {
		return "", source.Misconfigured("the token is not a ServiceAccount's")
	}
	connection, err := cluster.Connect(ctx, access, cluster.SocketOptions{PingInterval: renewTimeout})
	if err != nil {
		return "", err
	}
	question, _ := json.Marshal(StoredRequest()) // Its type cannot fail.
	path := fmt.Sprintf("/api/v1/namespaces/%s/serviceaccounts/%s/token", namespace, name)
	response, err := connection.Send(ctx, path, nil, question)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer authenticationv1.TokenRequest
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer)
	if err != nil || response.StatusCode != http.StatusCreated || answer.Status.Token == "" {
		return "", source.Misconfigured("the cluster answered HTTP %d to the request for a token", response.StatusCode)
	}
	return answer.Status.Token, nil
}
