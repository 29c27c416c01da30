package apiserver

import (
	"strconv"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"example.io/inputmirror/pkg/internal/leader/target"
	"example.io/inputmirror/pkg/internal/read/host"
)

func (o *Options) targetOptions(client kubernetes.Interface, watched *host.Host) (target.Options, error) {
	config, err := o.hostConfig()
	if err != nil {
		return target.Options{}, err
	}
	requests := metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mirror_target_writes_total", Help: "Requests to create, update or delete a target.",
	}, []string{"succeeded"})
	legacyregistry.MustRegister(requests)
	requests.WithLabelValues("true") // A rate needs a sample from before the first write.
	requests.WithLabelValues("false")
	options := target.Options{
		Client: client, Host: watched, GracePeriod: o.remote.DenialGrace,
		OwnNamespaces: []string{o.election.ResourceNamespace},
		IndexName:     o.election.ResourceName + "-targets", BytesPerSecond: o.targetBytesPerSecond,
		OnRequest: func(err error) { requests.WithLabelValues(strconv.FormatBool(err == nil)).Inc() },
	}
	if o.configNamespace != "" && o.configNamespace != o.election.ResourceNamespace {
		options.OwnNamespaces = append(options.OwnNamespaces, o.configNamespace)
	}
	options.Metadata, err = metadata.NewForConfig(config)
	return options, err
}
