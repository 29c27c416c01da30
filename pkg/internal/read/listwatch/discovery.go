package listwatch

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/source"
)

// discoveryAge is long enough for the feeds that retry together to share one request, even a failed one.
const discoveryAge = 250 * time.Millisecond

// Resource is how a cluster serves a Kind.
type Resource struct {
	schema.GroupVersionResource
	Namespaced bool
}

func apiPath(apiVersion string) string {
	if strings.Contains(apiVersion, "/") {
		return "/apis/" + apiVersion
	}
	return "/api/" + apiVersion
}

func (r Resource) path(namespace string) string {
	path := apiPath(r.GroupVersion().String())
	if namespace != "" && namespace != source.AllNamespaces {
		path += "/namespaces/" + namespace
	}
	return path + "/" + r.Resource
}

// FindResource returns how the cluster serves a kind now.
func (s *Session) FindResource(ctx context.Context, kind source.Kind) (Resource, error) {
	apiVersions := kind.APIVersions()
	var seen []metav1.APIResource
	for _, apiVersion := range apiVersions {
		served, err := s.servedAt(ctx, apiVersion)
		if err != nil {
			return Resource{}, err
		}
		// A kind may be listed twice, as OpenShift's Template is under a resource that can only be created.
		for _, resource := range served {
			if resource.Kind == kind.Kind && slices.Contains(resource.Verbs, VerbWatch) {
				groupVersion := schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion()
				return Resource{groupVersion.WithResource(resource.Name), resource.Namespaced}, nil
			}
		}
		seen = append(seen, served...)
	}
	if slices.ContainsFunc(seen, func(r metav1.APIResource) bool { return r.Kind == kind.Kind }) {
		return Resource{}, notServed("%s cannot be watched", kind.Kind)
	}
	return Resource{}, notServed("%s is not served at %s%s",
		kind.Kind, strings.Join(apiVersions, " or "), suggestKind(kind.Kind, seen))
}

// servedAt returns nothing for a version that the cluster lacks. A 404 alone does not show that, since an ingress
// that has lost its route gives one too.
func (s *Session) servedAt(ctx context.Context, apiVersion string) ([]metav1.APIResource, error) {
	document, err := s.discover(ctx, apiPath(apiVersion))
	switch {
	case err == nil && document.GroupVersion != apiVersion:
		return nil, ErrNotKubernetes
	case err == nil:
		return document.Resources, nil
	case statusOf(err) != http.StatusNotFound || apiVersion == "v1":
		return nil, err
	}
	switch index, indexErr := s.discover(ctx, "/apis"); {
	case indexErr != nil:
		return nil, indexErr
	case index.Groups == nil:
		return nil, ErrNotKubernetes
	case index.lists(apiVersion):
		return nil, err
	default:
		return nil, nil
	}
}

// discoveryDocument is an APIResourceList or an APIGroupList.
type discoveryDocument struct {
	GroupVersion string               `json:"groupVersion"`
	Resources    []metav1.APIResource `json:"resources"`
	Groups       []metav1.APIGroup    `json:"groups"`
}

func (d *discoveryDocument) lists(apiVersion string) bool {
	return slices.Contains(metav1.ExtractGroupVersions(&metav1.APIGroupList{Groups: d.Groups}), apiVersion)
}

func (s *Session) discover(ctx context.Context, path string) (*discoveryDocument, error) {
	document, err := s.discovery.get(ctx, s, path)
	if statusOf(err) == http.StatusForbidden {
		return nil, source.Fault{Reason: v1alpha1.ReasonForbidden, Cause: "may not get " + path}
	}
	return document, err
}

// suggestKind knows the names that kubectl takes in place of a kind.
func suggestKind(wrong string, served []metav1.APIResource) string {
	for _, resource := range served {
		names := append([]string{resource.Kind, resource.Name, resource.SingularName}, resource.ShortNames...)
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, wrong) }) {
			return fmt.Sprintf("; did you mean %q?", resource.Kind)
		}
	}
	return ""
}

func notServed(format string, args ...any) source.Fault {
	return source.Fault{Reason: v1alpha1.ReasonKindNotServed, Cause: fmt.Sprintf(format, args...)}
}

// CheckScope returns a ScopeMismatch fault if the query cannot be asked of the resource.
func (r Resource) CheckScope(query source.Query) error {
	switch {
	case r.Namespaced && query.Namespace == "":
		return source.Fault{
			Reason: v1alpha1.ReasonScopeMismatch,
			Cause:  query.Kind.Kind + " is namespaced, but the source has no namespace",
		}
	case !r.Namespaced && query.Namespace != "":
		return source.Fault{
			Reason: v1alpha1.ReasonScopeMismatch,
			Cause:  query.Kind.Kind + " is cluster-scoped, but the source has a namespace",
		}
	}
	return nil
}

type discoveryCache struct {
	// mu guards answers, which is by path.
	mu      sync.Mutex
	answers map[string]*discoveryAnswer
}

type discoveryAnswer struct {
	done     chan struct{}
	document *discoveryDocument
	err      error
}

func (d *discoveryCache) get(ctx context.Context, s *Session, path string) (*discoveryDocument, error) {
	d.mu.Lock()
	answer := d.answers[path]
	if answer == nil {
		answer = &discoveryAnswer{done: make(chan struct{})}
		if d.answers == nil {
			d.answers = map[string]*discoveryAnswer{}
		}
		d.answers[path] = answer
		go d.fill(s, path, answer)
	}
	d.mu.Unlock()
	select {
	case <-answer.done:
		return answer.document, answer.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *discoveryCache) fill(s *Session, path string, answer *discoveryAnswer) {
	answer.document, answer.err = fetch[discoveryDocument](s.lifetime, s, path, nil)
	if answer.err == nil {
		answer.document.Resources = slices.DeleteFunc(answer.document.Resources, isUnusable)
	}
	close(answer.done)
	time.AfterFunc(discoveryAge, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.answers, path)
	})
}

// isUnusable holds for a subresource, and for a name or kind that is unfit for a URL or a message.
func isUnusable(resource metav1.APIResource) bool {
	return len(validation.IsDNS1123Label(resource.Name))+len(validation.IsDNS1123Label(strings.ToLower(resource.Kind))) > 0
}
