package listwatch

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/source"
)

// Inspector asks a cluster single questions, for commands that run once.
type Inspector struct{ session *Session }

// NewInspector returns an Inspector whose connection lasts until ctx ends.
func NewInspector(ctx context.Context, access cluster.Access) Inspector {
	return Inspector{Connect(ctx, access, DefaultOptions, NewSchedulers()).Session()}
}

// FindResource returns how the cluster serves a kind.
func (i Inspector) FindResource(ctx context.Context, kind source.Kind) (resource Resource, err error) {
	err = i.session.Run(ctx, func(ctx context.Context) error {
		resource, err = i.session.FindResource(ctx, kind)
		return err
	})
	return resource, err
}

// Resources returns all that can be watched in a group, or with "*" in every group, at any version.
func (i Inspector) Resources(ctx context.Context, group string) (resources map[schema.GroupKind]Resource, err error) {
	resources = map[schema.GroupKind]Resource{}
	return resources, i.session.Run(ctx, func(ctx context.Context) error {
		groups, err := fetch[metav1.APIGroupList](ctx, i.session, "/apis", nil)
		if err != nil {
			return err
		}
		core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: "v1", Version: "v1"}}}
		for _, served := range append(groups.Groups, core) {
			for v := 0; v < len(served.Versions) && (group == served.Name || group == "*"); v++ {
				// An aggregated API that is down is left out, like one that is not installed.
				found, _ := i.session.servedAt(ctx, served.Versions[v].GroupVersion)
				addWatchable(resources, schema.GroupVersion{Group: served.Name, Version: served.Versions[v].Version}, found)
			}
		}
		return nil
	})
}

func addWatchable(to map[schema.GroupKind]Resource, version schema.GroupVersion, found []metav1.APIResource) {
	for _, resource := range found {
		if slices.Contains(resource.Verbs, VerbWatch) {
			to[version.WithKind(resource.Kind).GroupKind()] = Resource{version.WithResource(resource.Name), resource.Namespaced}
		}
	}
}

// Username returns who the cluster takes the credential for.
func (i Inspector) Username(ctx context.Context) (name string, err error) {
	err = i.session.Run(ctx, func(ctx context.Context) error {
		review, err := fetch[authenticationv1.SelfSubjectReview](ctx, i.session,
			"/apis/authentication.k8s.io/v1/selfsubjectreviews", []byte("{}"))
		if err == nil {
			name = review.Status.UserInfo.Username
		}
		return err
	})
	return name, err
}
