// Command limit is the fastest that an aggregated server can be: the stock filter chain, with every
// authorization answered from its cache, in front of ready-made bytes. It implements no API semantics.
package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/klog/v2"
)

func main() {
	if err := run(); err != nil {
		klog.Exit(err)
	}
}

func run() error {
	serving := options.NewSecureServingOptions().WithLoopback()
	serving.AddFlags(pflag.CommandLine)
	host := pflag.String("kubeconfig", "", "the host")
	remote := pflag.String("remote-kubeconfig", "", "the remote, each of whose events is passed on as it comes")
	sources := pflag.String("sources", "", "the path of the watched collection on the remote")
	listFile := pflag.String("list", "", "a file with the list to serve")
	pflag.String("leader-elect-resource-namespace", "", "unused; the testbed gives it to every server")
	pflag.Parse()

	ctx := server.SetupSignalContext()
	handler, err := newHandler(ctx, *listFile, *remote, *sources)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config := server.NewConfig(serializer.NewCodecFactory(scheme))
	config.EffectiveVersion, config.EnableDiscovery = compatibility.DefaultBuildEffectiveVersion(), false
	config.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		handler.other = api
		return server.DefaultBuildHandlerChain(handler, config)
	}
	authentication := options.NewDelegatingAuthenticationOptions()
	authorization := options.NewDelegatingAuthorizationOptions()
	authentication.RemoteKubeConfigFile, authorization.RemoteKubeConfigFile = *host, *host
	if err := errors.Join(
		serving.ApplyTo(&config.SecureServing, &config.LoopbackClientConfig),
		authentication.ApplyTo(&config.Authentication, config.SecureServing, nil),
		authorization.ApplyTo(&config.Authorization),
	); err != nil {
		return err
	}
	stock := config.Authorization.Authorizer
	anyName := func(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
		if record, ok := asked.(*authorizer.AttributesRecord); ok {
			record.Name = ""
		}
		return stock.Authorize(ctx, asked)
	}
	config.Authorization.Authorizer = authorizer.AuthorizerFunc(anyName)
	generic, err := config.Complete(nil).New("limit", server.NewEmptyDelegate())
	if err != nil {
		return err
	}
	return generic.PrepareRun().RunWithContext(ctx)
}
