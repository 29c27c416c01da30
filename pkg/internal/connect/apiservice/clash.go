package apiservice

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// CheckNoClash fails if the host has a CRD in the server's API group. The host then keeps an APIService of its own
// for the group, or merges two schemas of one name into its OpenAPI. It passes if the CRDs cannot be listed.
func CheckNoClash(ctx context.Context, host kubernetes.Interface) error {
	text, _ := host.Discovery().RESTClient().Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		Param("resourceVersion", "0").
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").Do(ctx).Raw()
	var definitions metav1.PartialObjectMetadataList
	_ = json.Unmarshal(text, &definitions)
	var clashing []string
	for _, definition := range definitions.Items {
		if _, group, _ := strings.Cut(definition.Name, "."); group == v1alpha1.GroupName {
			clashing = append(clashing, definition.Name)
		}
	}
	if len(clashing) == 0 {
		return nil
	}
	return fmt.Errorf("the CRD %[1]s is in the group %[2]s, and takes over the APIService or breaks the host's OpenAPI; "+
		"save its objects, run `kubectl delete crd %[1]s`, and install the server again",
		strings.Join(clashing, " "), v1alpha1.GroupName)
}
