package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	componentconfig "k8s.io/component-base/config"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/serve/replica"
)

// defaultElection is quicker than the stock one, so that reads work again within 15 s of a leader's death.
var defaultElection = componentconfig.LeaderElectionConfiguration{
	LeaseDuration: metav1.Duration{Duration: 8 * time.Second},
	RenewDeadline: metav1.Duration{Duration: 5 * time.Second},
	RetryPeriod:   metav1.Duration{Duration: time.Second},
	ResourceLock:  resourcelock.LeasesResourceLock, ResourceNamespace: "mirror-system", ResourceName: serverName,
}

func (o *Options) checkElection() error {
	if o.election.ResourceLock != resourcelock.LeasesResourceLock {
		return errors.New("--leader-elect-resource-lock can only be leases")
	}
	if o.election.LeaseDuration.Truncate(time.Second) <= o.election.RenewDeadline.Duration {
		return errors.New(
			"--leader-elect-lease-duration, in the whole seconds that a Lease holds, " +
				"must be longer than --leader-elect-renew-deadline",
		)
	}
	return nil
}

// newElection needs the server's port, so it comes after the serving options have been applied.
func (o *Options) newElection(self *replica.Replica, config *genericserver.Config) (*replica.Election, error) {
	if o.run.AdvertiseAddress == nil && !o.serving.BindAddress.IsUnspecified() {
		o.run.AdvertiseAddress = o.serving.BindAddress // The stock default skips a loopback address.
	}
	if err := o.run.DefaultAdvertiseAddress(o.serving.SecureServingOptions); err != nil {
		return nil, err
	}
	_, port, err := config.SecureServing.HostPort()
	if err != nil {
		return nil, err
	}
	host, err := newClient(o.kubeconfig, o.election.RenewDeadline.Duration/2)
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	election, err := replica.NewElection(self, replica.ElectionOptions{
		LeaderElectionConfiguration: o.election, Host: host, Identity: cluster.Resolver(o.kubeconfig),
		Address:    net.JoinHostPort(o.run.AdvertiseAddress.String(), strconv.Itoa(port)),
		SharesPort: o.serving.PermitPortSharing,
	})
	if err != nil {
		return nil, fmt.Errorf("--leader-elect: %w", err)
	}
	config.AddReadyzChecks(healthz.NamedCheck("standby-copy", election.CheckReady))
	return election, nil
}

// campaign runs the election in the background. finish stops it, and waits for the Lease to be released.
func campaign(ctx, lifetime context.Context, election *replica.Election) (finish func()) {
	ctx, cancel := context.WithCancel(ctx)
	handedOver := make(chan struct{})
	go func() {
		defer close(handedOver)
		election.Campaign(ctx, lifetime)
	}()
	return func() {
		cancel()
		<-handedOver
	}
}
