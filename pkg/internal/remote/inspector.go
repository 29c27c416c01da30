package remote

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"

	"example.io/inputmirror/pkg/internal/cluster"
	"example.io/inputmirror/pkg/internal/source"
)

// Inspector asks a cluster single questions, for commands that run once.
type Inspector struct{ session *session }

// NewInspector returns an Inspector whose connection lasts until ctx ends.
func NewInspector(ctx context.Context, access cluster.Access) Inspector {
	return Inspector{newSession(ctx, access, DefaultOptions, new(instant))}
}

// FindResource returns how the cluster serves a kind.
func (i Inspector) FindResource(ctx context.Context, kind source.Kind) (resource Resource, err error) {
	err = i.session.run(ctx, func(ctx context.Context) error {
		resource, err = i.session.findResource(ctx, kind)
		return err
	})
	return resource, err
}

// Username returns who the cluster takes the credential for.
func (i Inspector) Username(ctx context.Context) (name string, err error) {
	err = i.session.run(ctx, func(ctx context.Context) error {
		review, err := fetch[authenticationv1.SelfSubjectReview](ctx, i.session,
			"/apis/authentication.k8s.io/v1/selfsubjectreviews", []byte("{}"))
		if err == nil {
			name = review.Status.UserInfo.Username
		}
		return err
	})
	return name, err
}
