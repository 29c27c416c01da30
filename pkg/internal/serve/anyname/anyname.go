// Package anyname turns a question about reading one object into one about any name, whose answer caches well.
package anyname

import (
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// Applies reports whether a request is a plain read of a resource of this server.
func Applies(a authorizer.Attributes) bool {
	return a.IsResourceRequest() && a.IsReadOnly() && a.GetAPIGroup() == v1alpha1.GroupName && a.GetSubresource() == ""
}

// Widen leaves out the name and the selectors.
func Widen(exact authorizer.Attributes) authorizer.Attributes {
	return authorizer.AttributesRecord{
		ResourceRequest: true, User: exact.GetUser(), Verb: exact.GetVerb(), Namespace: exact.GetNamespace(),
		APIGroup: exact.GetAPIGroup(), APIVersion: exact.GetAPIVersion(), Resource: exact.GetResource(),
	}
}
