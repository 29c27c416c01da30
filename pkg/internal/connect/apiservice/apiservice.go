// Package apiservice reads and patches the server's own APIService, without depending on kube-aggregator for one type.
package apiservice

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const path = "/apis/apiregistration.k8s.io/v1/apiservices/" + v1alpha1.APIServiceName

// APIService is the part that says how the aggregator verifies the server.
type APIService struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Service  types.NamespacedName `json:"service"`
		CABundle []byte               `json:"caBundle"`
	} `json:"spec"`
}

// DNSName returns the name that the aggregator expects in the certificate of a Service.
func DNSName(service types.NamespacedName) string {
	return service.Name + "." + service.Namespace + ".svc"
}

// Get reads the APIService from the host.
func Get(ctx context.Context, host kubernetes.Interface) (*APIService, error) {
	text, err := host.Discovery().
		RESTClient().
		Get().
		AbsPath(path).
		SetHeader("Accept", runtime.ContentTypeJSON).
		Do(ctx).
		Raw()
	if err != nil {
		return nil, err
	}
	service := &APIService{}
	return service, json.Unmarshal(text, service)
}

// SetCABundle has the aggregator verify with bundle. It fails with a conflict if the APIService has changed since Get.
func (s *APIService) SetCABundle(ctx context.Context, host kubernetes.Interface, bundle []byte) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"caBundle":%q,"insecureSkipTLSVerify":null}}`,
		s.ResourceVersion, base64.StdEncoding.EncodeToString(bundle))
	return host.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(path).Body(patch).Do(ctx).Error()
}
