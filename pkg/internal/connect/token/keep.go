package token

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/plan"
)

// KeepRenewed keeps the tokens that join has stored from expiring, until ctx ends.
func KeepRenewed(ctx context.Context, host kubernetes.Interface, latest func() (*plan.Input, <-chan struct{})) {
	for {
		declared, superseded := latest()
		if declared != nil {
			renewDueTokens(ctx, host, declared.Clusters)
			superseded = nil // Only the first Input cuts the wait short.
		}
		select {
		case <-ctx.Done():
			return
		case <-superseded:
		case <-time.After(wait.Jitter(CheckInterval, 0.5)):
		}
	}
}

func renewDueTokens(ctx context.Context, host kubernetes.Interface, clusters []plan.Cluster) {
	const concurrentRenewals = 8
	var group errgroup.Group
	group.SetLimit(concurrentRenewals)
	for _, c := range clusters {
		access := cluster.Of(&c)
		if !c.RenewsToken || !IsDue(&access) {
			continue
		}
		group.Go(func() error {
			err := Renew(ctx, host.CoreV1().Secrets(c.Secret.Namespace), c.Secret.Name)
			if err != nil && !apierrors.IsConflict(err) {
				klog.ErrorS(err, "Cannot renew a cluster's token", "cluster", c.Name, "expires", access.Validity().Expires)
			}
			return nil
		})
	}
	_ = group.Wait()
}
