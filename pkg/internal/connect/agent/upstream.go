package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// credentialPoll is how often a kubeconfig, and the files that it names, are read.
	credentialPoll = time.Second
	// maxSocketAge is short enough for the server to notice in time that the cluster's address has moved.
	maxSocketAge = 15 * time.Second

	namespacesPath = "/api/v1/namespaces"
)

// systemNamespace asks for the object whose UID tells clusters apart.
var systemNamespace = url.Values{"fieldSelector": {"metadata.name=" + metav1.NamespaceSystem}}

// upstream is a connection to the agent's own cluster that follows changes of the credentials.
type upstream struct {
	lifetime context.Context
	resolve  func() cluster.Access

	// mu guards the fields below, and calls of resolve.
	mu         sync.Mutex
	resolvedAt time.Time
	access     *cluster.Access
	connection *cluster.Connection
	unusable   error
	disconnect context.CancelFunc
}

func (u *upstream) current() (*cluster.Access, *cluster.Connection, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.resolvedAt) < credentialPoll {
		return u.access, u.connection, u.unusable
	}
	u.resolvedAt = time.Now()
	if access := u.resolve(); !access.Equal(u.access) {
		if u.disconnect != nil {
			u.disconnect()
		}
		var ctx context.Context
		ctx, u.disconnect = context.WithCancel(u.lifetime)
		u.access = &access
		u.connection, u.unusable = cluster.Connect(ctx, u.access, cluster.SocketOptions{
			PingInterval: 2 * pingInterval, MaxSocketAge: maxSocketAge, StreamBufferBytes: streamBufferBytes,
		})
	}
	return u.access, u.connection, u.unusable
}

// RoundTrip may change the request, which is the proxy's own copy.
func (u *upstream) RoundTrip(out *http.Request) (*http.Response, error) {
	_, connection, err := u.current()
	if err != nil {
		return nil, err
	}
	out.URL.Path = connection.PathPrefix() + out.URL.Path
	return connection.RoundTrip(out)
}

// identify returns the headers that tell the server which cluster this is. It fails unless the cluster answers and
// accepts the credential, so that a broken agent never takes the place of one that works.
func (u *upstream) identify(ctx context.Context) (http.Header, error) {
	access, connection, err := u.current()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	response, err := connection.Send(ctx, namespacesPath, systemNamespace, nil)
	if err != nil {
		return nil, cluster.Classify(err)
	}
	defer response.Body.Close()
	header := http.Header{fingerprintHeader: {access.Fingerprint()}}
	switch response.StatusCode {
	case http.StatusOK:
		var found metav1.PartialObjectMetadataList
		if json.NewDecoder(response.Body).Decode(&found) == nil && len(found.Items) == 1 {
			header.Set(uidHeader, string(found.Items[0].UID))
		}
		return header, nil
	case http.StatusForbidden:
		return header, nil
	case http.StatusUnauthorized:
		return nil, access.Unauthorized()
	default:
		return nil, source.Unreachable("it answered HTTP %d", response.StatusCode)
	}
}
