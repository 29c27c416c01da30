package apiserver

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	typedconfig "example.io/inputmirror/pkg/client/clientset/versioned/typed/config/v1alpha1"
)

func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		return rest.InClusterConfig()
	}
	return clientcmd.BuildConfigFromFlags("", kubeconfig)
}

// clientConfig has no rate limit of its own: the host's priority and fairness is the limit.
func clientConfig(kubeconfig string, timeout time.Duration) (*rest.Config, error) {
	config, err := restConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Timeout = -1, timeout
	return config, nil
}

func newClient(kubeconfig string, timeout time.Duration) (kubernetes.Interface, error) {
	config, err := clientConfig(kubeconfig, timeout)
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}

func (o *Options) hostKubeconfig() string {
	return cmp.Or(o.kubeconfig, o.authorization.RemoteKubeConfigFile)
}

func (o *Options) hostConfig() (*rest.Config, error) {
	return clientConfig(o.hostKubeconfig(), o.authorization.ClientTimeout)
}

func (o *Options) newDefinitionsClient() (typedconfig.MirrorDefinitionsGetter, error) {
	config, err := o.hostConfig()
	if err != nil {
		return nil, err
	}
	return typedconfig.NewForConfig(config)
}
