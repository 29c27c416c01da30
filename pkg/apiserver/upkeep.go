package apiserver

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/apiservice"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/connect/token"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/read/inputs"
)

// This file has the periodic work that every replica does on the host.

// renewTokens keeps the tokens that join has stored from expiring, until ctx ends.
func renewTokens(ctx context.Context, host kubernetes.Interface, loader *inputs.Loader) {
	for {
		declared, superseded := loader.Latest()
		if declared != nil {
			renewDueTokens(ctx, host, declared.Clusters)
			superseded = nil // Only the first Input cuts the wait short.
		}
		select {
		case <-ctx.Done():
			return
		case <-superseded:
		case <-time.After(wait.Jitter(token.CheckInterval, 0.5)):
		}
	}
}

func renewDueTokens(ctx context.Context, host kubernetes.Interface, clusters []plan.Cluster) {
	const concurrentRenewals = 8
	var group errgroup.Group
	group.SetLimit(concurrentRenewals)
	for _, c := range clusters {
		access := cluster.Of(&c)
		if !c.RenewsToken || !token.IsDue(&access) {
			continue
		}
		group.Go(func() error {
			err := token.Renew(ctx, host.CoreV1().Secrets(c.Secret.Namespace), c.Secret.Name)
			if err != nil && !apierrors.IsConflict(err) {
				klog.ErrorS(err, "Cannot renew a cluster's token", "cluster", c.Name, "expires", access.Validity().Expires)
			}
			return nil
		})
	}
	_ = group.Wait()
}

// reportClashes logs a CRD in the server's API group for as long as there is one.
func reportClashes(ctx context.Context, host kubernetes.Interface) {
	const interval = 5 * time.Minute
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := apiservice.CheckNoClash(ctx, host); err != nil {
			klog.ErrorS(err, "The host may not send the mirrors' requests to this server")
		}
	}, interval)
}
