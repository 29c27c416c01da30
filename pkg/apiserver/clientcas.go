package apiserver

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

// loadClientAuthorities waits for the host's client CAs. The generic server would load them only after
// it has begun to listen, and meanwhile take every caller, the aggregator included, for anonymous.
func (o *Options) loadClientAuthorities(ctx context.Context, serving *genericserver.SecureServingInfo) error {
	options, authorities := o.authentication, serving.ClientCA
	loader, loads := authorities.(dynamiccertificates.ControllerRunner)
	if !loads || options.SkipInClusterLookup || options.TolerateInClusterLookupFailure {
		return nil
	}
	running := &runningAuthorities{CAContentProvider: authorities}
	authorities.AddListener(running)
	serving.ClientCA = running
	go loader.Run(ctx, 1)

	host, err := newClient(options.RemoteKubeConfigFile, options.TokenRequestTimeout)
	if err != nil {
		return err
	}
	published, err := host.CoreV1().
		ConfigMaps(metav1.NamespaceSystem).
		Get(ctx, "extension-apiserver-authentication", metav1.GetOptions{})
	if err == nil {
		loaded := func(key, overridingFile string) bool {
			bundle := bytes.TrimSpace([]byte(published.Data[key]))
			return overridingFile != "" || bytes.Contains(authorities.CurrentCABundleContent(), bundle)
		}
		bothLoaded := func(context.Context) (bool, error) {
			return loaded("client-ca-file", options.ClientCert.ClientCA) &&
				loaded("requestheader-client-ca-file", options.RequestHeader.ClientCAFile), nil
		}
		err = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 30*time.Second, true, bothLoaded)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("loading the host's client CAs: %w", err)
	}
	return nil
}

// runningAuthorities keeps the generic server from running a loader twice, and takes the listeners
// that a loader cannot be given once it runs.
type runningAuthorities struct {
	dynamiccertificates.CAContentProvider
	listeners sync.Map
}

func (r *runningAuthorities) AddListener(listener dynamiccertificates.Listener) {
	r.listeners.Store(listener, struct{}{})
}

func (r *runningAuthorities) Enqueue() {
	for listener := range r.listeners.Range {
		listener.(dynamiccertificates.Listener).Enqueue()
	}
}
