package token

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/plan"
)

const (
	// checkInterval is how often a token is looked at. Asking its cluster for its authorities costs a TLS handshake, so
	// that is done only every authorityInterval.
	checkInterval, authorityInterval = 30 * time.Second, 15 * time.Minute
	concurrentUpdates                = 8
)

// Stored is a kubeconfig that join has put in a Secret.
type Stored struct {
	Secret types.NamespacedName
	Access cluster.Access
}

// KeepClustersCurrent is KeepCurrent for the clusters of the latest Input.
func KeepClustersCurrent(ctx context.Context, host kubernetes.Interface, latest func() (*plan.Input, <-chan struct{})) {
	if declared, first := latest(); declared == nil {
		select {
		case <-ctx.Done():
			return
		case <-first:
		}
	}
	KeepCurrent(ctx, host, func() (stored []Stored) {
		declared, _ := latest()
		for i := range declared.Clusters {
			if c := &declared.Clusters[i]; c.RenewsToken {
				stored = append(stored, Stored{types.NamespacedName{Namespace: c.Secret.Namespace, Name: c.Secret.Name},
					cluster.Of(c)})
			}
		}
		return stored
	})
}

// KeepCurrent renews the tokens of the kubeconfigs, and follows their certificate authorities, until ctx ends.
func KeepCurrent(ctx context.Context, holder kubernetes.Interface, kubeconfigs func() []Stored) {
	var allUpdatedAt time.Time
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		updatesAll := time.Since(allUpdatedAt) > authorityInterval
		if updatesAll {
			allUpdatedAt = time.Now()
		}
		var group errgroup.Group
		group.SetLimit(concurrentUpdates)
		for _, stored := range kubeconfigs() {
			isDue := isDue(stored.Access.Validity())
			if !isDue && !updatesAll {
				continue
			}
			group.Go(func() error {
				err := update(ctx, holder.CoreV1().Secrets(stored.Secret.Namespace), stored.Secret.Name)
				if err != nil && isDue && !apierrors.IsConflict(err) {
					klog.ErrorS(err, "Cannot renew a token", "secret", stored.Secret, "expires", stored.Access.Validity().Expires)
				}
				return nil
			})
		}
		_ = group.Wait()
	}, checkInterval, 0.5, true)
}
