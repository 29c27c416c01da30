package testbed

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// APIServiceName is the name of the server's APIService, of which a host can hold only one.
const APIServiceName = v1alpha1.APIServiceName

const (
	apiServicePath = "/apis/apiregistration.k8s.io/v1/apiservices/" + APIServiceName
	apiPath        = "/apis/" + v1alpha1.GroupName + "/v1alpha1"

	// A manifest spares the module a dependency on kube-aggregator for one type.
	apiServiceManifest = `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: %s}
spec:
  group: %s
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {namespace: %s, name: %s, port: %s}
  caBundle: %s
`
)

// Register points the host's aggregator at the server, with TLS verified, and calls AwaitServing.
func (s *MirrorServer) Register(ctx context.Context) error {
	if err := s.options.Host.register(ctx, s.port); err != nil {
		return err
	}
	return s.AwaitServing(ctx)
}

func (c *Cluster) register(ctx context.Context, backend *port) error {
	service := corev1apply.Service(ServiceName, ServiceNamespace).
		WithSpec(corev1apply.ServiceSpec().WithType(corev1.ServiceTypeExternalName).WithExternalName("localhost"))
	if _, err := c.Client.CoreV1().Services(ServiceNamespace).Apply(ctx, service, applyOptions); err != nil {
		return fmt.Errorf("creating the Service: %w", err)
	}
	manifest := fmt.Appendf(nil, apiServiceManifest, APIServiceName, v1alpha1.GroupName,
		ServiceNamespace, ServiceName, backend, base64.StdEncoding.EncodeToString(c.CA.CertPEM))
	err := c.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath(apiServicePath).
		Param("fieldManager", applyOptions.FieldManager).Body(manifest).Do(ctx).Error()
	if err != nil {
		return fmt.Errorf("creating the APIService: %w", err)
	}
	return nil
}

// AwaitServing waits until the host offers mirrors in discovery and can list them.
func (s *MirrorServer) AwaitServing(ctx context.Context) error {
	return s.await(ctx, s.options.Host.checkServing)
}

func (c *Cluster) checkServing(ctx context.Context) error {
	if err := c.CheckAPIServiceAvailable(ctx); err != nil {
		return errors.Join(err, c.ProbeAPIService(ctx))
	}
	if err := getOK(c.Client, apiPath+"/inputmirrors")(ctx); err != nil {
		return err
	}
	if !c.discoversMirrors() {
		return errors.Join(errors.New("the group is not in the host's discovery"), c.ProbeAPIService(ctx))
	}
	return nil
}

// Unregister removes the APIService, and waits until the host is free for another server.
func (c *Cluster) Unregister(ctx context.Context) error {
	err := c.Client.Discovery().RESTClient().Delete().AbsPath(apiServicePath).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the APIService: %w", err)
	}
	return poll(ctx, func(ctx context.Context) error {
		if err := getOK(c.Client, apiPath)(ctx); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the host still routes the group"), err)
		}
		return nil
	})
}

// CheckAPIServiceAvailable returns nil if the APIService's Available condition is True.
func (c *Cluster) CheckAPIServiceAvailable(ctx context.Context) error {
	body, err := c.Client.Discovery().RESTClient().Get().AbsPath(apiServicePath).DoRaw(ctx)
	if err != nil {
		return err
	}
	var apiService struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := json.Unmarshal(body, &apiService); err != nil {
		return err
	}
	if !meta.IsStatusConditionTrue(apiService.Status.Conditions, "Available") {
		return fmt.Errorf("the APIService is not available: %+v", apiService.Status.Conditions)
	}
	return nil
}

// ProbeAPIService makes the aggregator check the server now. Left alone, it may not look for 30 seconds.
func (c *Cluster) ProbeAPIService(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"testbed/probed":%q}}}`, time.Now().Format(time.RFC3339Nano))
	return c.Client.Discovery().
		RESTClient().
		Patch(types.MergePatchType).
		AbsPath(apiServicePath).
		Body(patch).
		Do(ctx).
		Error()
}

func (c *Cluster) discoversMirrors() bool {
	// A failure, even of another group, can only leave entries out.
	_, lists, _ := c.Client.Discovery().ServerGroupsAndResources()
	return slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
		return list.GroupVersion == v1alpha1.SchemeGroupVersion.String() && len(list.APIResources) > 0
	})
}
