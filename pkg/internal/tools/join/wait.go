package join

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const (
	pollInterval = 100 * time.Millisecond
	// settleTime is longer than the server takes to report that a new address, proxy or authority does not work.
	settleTime = 8 * time.Second
)

// poll returns the last error of check if it has not passed in time. With no timeout it does not wait.
func poll(ctx context.Context, timeout time.Duration, check func(context.Context) error) (last error) {
	if timeout == 0 {
		return nil
	}
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		if err := check(ctx); ctx.Err() == nil || last == nil {
			last = err
		}
		return last == nil, nil
	})
	return last
}

func (r *run) awaitConnected(ctx context.Context) error {
	settled := time.Now()
	if r.isRerouted {
		settled = settled.Add(min(settleTime, r.Timeout/2))
	}
	err := poll(ctx, r.Timeout, func(ctx context.Context) error {
		err := r.checkConnected(ctx)
		if err == nil && time.Now().Before(settled) {
			return errors.New("the server has not tried the new settings yet")
		}
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("cluster %s is declared, but not connected after %s: %w", r.Name, r.Timeout, err)
	case r.Timeout == 0:
		_, err = fmt.Fprintf(r.Out, "Cluster %s is declared.\n", r.Name)
	default:
		_, err = fmt.Fprintf(r.Out, "Cluster %s is connected.\n", r.Name)
	}
	return err
}

func (r *run) checkConnected(ctx context.Context) error {
	cluster, err := r.host.mirrorCluster(ctx, r.Name)
	if err != nil {
		return err
	}
	if cluster == nil || len(cluster.Labels)+len(r.Labels) > 0 && !reflect.DeepEqual(cluster.Labels, r.Labels) {
		return fmt.Errorf("the server has not loaded ConfigMap %s/%s; does it run with --config-namespace=%[1]s?",
			r.host.namespace, r.host.name)
	}
	connected := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionConnected)
	if connected == nil {
		return errors.New("the server has not tried it yet")
	}
	if connected.Status != metav1.ConditionTrue {
		return fmt.Errorf("%s: %s\n%s", connected.Reason, connected.Message, r.cure(connected.Reason))
	}
	return nil
}

func (r *run) cure(reason string) string {
	if reason == v1alpha1.ReasonUnauthorized && !r.hasAgent() {
		return "The address does not take a ServiceAccount's token. " +
			"If it is a login proxy, give the API server's with --server."
	}
	if r.hasAgent() {
		return fmt.Sprintf("See `kubectl -n %s logs deployment/%s` on the remote. Its Pod must pull the image (--image, "+
			"--image-pull-secret), and reach %s (--host-server, --proxy-url, --certificate-authority). "+
			"Run join again, or leave.", r.remote.namespace, r.remote.name, r.address.Server)
	}
	return fmt.Sprintf("The host's Pods must reach %s (--server, --proxy-url, --certificate-authority). "+
		"Run join again with those or with --agent, or leave.", r.address.Server)
}
