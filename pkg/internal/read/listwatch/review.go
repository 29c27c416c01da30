package listwatch

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Only a 403 to a real read counts as a refusal. An access review can be wrong both ways: it says no while an
// authorization webhook is down, and some proxies say no to reads that they serve. So reviews only explain a
// refusal, and stand in for some of the retries while it lasts.

// The verbs of a read.
const (
	VerbList  = "list"
	VerbWatch = "watch"
)

const (
	reviewPath    = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
	reviewTimeout = 2 * time.Second
)

// Verbs are all that a feed needs on its resource.
var Verbs = []string{VerbList, VerbWatch}

// ForbiddenVerb is a 403 to a list or a watch.
type ForbiddenVerb string

func (v ForbiddenVerb) Error() string { return "may not " + string(v) }

// ExplainRefusal also names the other verb if that is missing too, so that one change of the Role is enough.
func (r *Reader) ExplainRefusal(ctx context.Context, refused ForbiddenVerb) source.Fault {
	var missing []string
	for _, verb := range Verbs {
		if verb == string(refused) || r.ReviewDenies(ctx, verb) {
			missing = append(missing, verb)
		}
	}
	cause := "may not " + strings.Join(missing, " or ") + " " + r.Resource.GroupResource().String()
	if r.query.Name != "" {
		cause += fmt.Sprintf(" named %q", r.query.Name)
	}
	switch r.query.Namespace {
	case "":
	case source.AllNamespaces:
		cause += " in all namespaces"
	default:
		cause += " in namespace " + r.query.Namespace
	}
	return source.Fault{Reason: v1alpha1.ReasonForbidden, Cause: cause}
}

// ReviewDenies reports whether an access review gives a clear no.
func (r *Reader) ReviewDenies(ctx context.Context, verb string) bool {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	question, err := json.Marshal(&authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributesOf(verb, r.Resource, r.query)},
	})
	if err != nil {
		return false
	}
	answer, err := fetch[authorizationv1.SelfSubjectAccessReview](ctx, r.session, reviewPath, question)
	return err == nil && !answer.Status.Allowed && answer.Status.EvaluationError == ""
}

// attributesOf gives the selectors too, since an authorizer may allow a read only with them.
func attributesOf(verb string, resource Resource, query source.Query) *authorizationv1.ResourceAttributes {
	attributes := &authorizationv1.ResourceAttributes{
		Verb: verb, Group: resource.Group, Version: resource.Version, Resource: resource.Resource,
		Namespace: strings.TrimPrefix(query.Namespace, source.AllNamespaces), Name: query.Name,
	}
	if query.LabelSelector != "" {
		attributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: query.LabelSelector}
	}
	if query.Name != "" {
		attributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: selectName(query.Name)}
	}
	return attributes
}
