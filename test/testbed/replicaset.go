package testbed

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// LeaseName is the name of the Lease in a ReplicaSet's Leases.
const LeaseName = "mirror-apiserver"

// ReplicaSetOptions says how to run replicas. Each gets a directory under Dir, and the flags for election before Args.
type ReplicaSetOptions struct {
	MirrorServerOptions

	Replicas int
	// Partitionable allows CutOff. It puts a gateway before the host, so a dead host answers 502.
	Partitionable bool
}

// ReplicaSet is several servers that elect a leader, behind one balancer that is the host's APIService.
type ReplicaSet struct {
	Replicas []*Replica

	host           *Cluster
	leaseNamespace string
	balancer       balancer
}

// NewReplicaSet prepares and registers the replicas without starting any. The caller must Stop it.
func NewReplicaSet(ctx context.Context, options ReplicaSetOptions) (*ReplicaSet, error) {
	s := &ReplicaSet{host: options.Host}
	if err := s.prepare(ctx, options); err != nil {
		s.Stop()
		return nil, fmt.Errorf("preparing replicas: %w", err)
	}
	return s, nil
}

func (s *ReplicaSet) prepare(ctx context.Context, options ReplicaSetOptions) (err error) {
	if s.leaseNamespace, err = s.host.newServerNamespace(ctx); err != nil {
		return err
	}
	args := slices.Concat([]string{"--leader-elect"}, options.Args)
	for i := range options.Replicas {
		r := &Replica{Name: fmt.Sprintf("replica-%d", i), sharedArgs: args}
		r.MirrorServer, err = newMirrorServer(ctx, MirrorServerOptions{
			Binary: options.Binary, Dir: filepath.Join(options.Dir, r.Name), Host: s.host, Args: args,
		}, s.leaseNamespace)
		if err != nil {
			return err
		}
		s.Replicas = append(s.Replicas, r)
		if r.client, err = kubernetes.NewForConfig(r.Direct(s.host.Admin)); err != nil {
			return err
		}
	}
	if options.Partitionable {
		for _, r := range s.Replicas {
			if err := r.reachPeersByRelay(s.Replicas); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(s.grant(ctx), s.balancer.start(s.host, s.Replicas)); err != nil {
		return err
	}
	return s.host.register(ctx, s.balancer.port)
}

// grant adds only what election and following need.
func (s *ReplicaSet) grant(ctx context.Context) error {
	allow := func(namespace, group, resource string, names []string, verbs ...string) error {
		return s.host.Grant(ctx, ServerUser, namespace,
			rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names})
	}
	return errors.Join(
		allow(s.leaseNamespace, "coordination.k8s.io", "leases", nil, "create"),
		allow(s.leaseNamespace, "coordination.k8s.io", "leases", []string{LeaseName}, "get", "update"),
		allow(metav1.NamespaceAll, "apiregistration.k8s.io", "apiservices", []string{APIServiceName}, "get"),
		allow(metav1.NamespaceAll, v1alpha1.GroupName, "mirrorclusters/attach", nil, "create"),
		s.host.Grant(ctx, ServerUser, metav1.NamespaceAll, ReadRule(v1alpha1.GroupName, v1alpha1.ResourceInputMirrors)),
		s.host.Grant(ctx, ServerUser, metav1.NamespaceAll, ReadRule(v1alpha1.GroupName, v1alpha1.ResourceMirrorClusters)),
	)
}

// Start launches at once every replica that is not running, and calls AwaitSettled.
func (s *ReplicaSet) Start(ctx context.Context) error {
	for _, r := range s.Replicas {
		if r.Process == nil || !r.Running() {
			if err := r.Launch(); err != nil {
				return err
			}
		}
	}
	return s.AwaitSettled(ctx)
}

// AwaitSettled waits until one replica leads, all others that are neither paused nor dead follow it,
// just these are in rotation, and reads work through the host.
func (s *ReplicaSet) AwaitSettled(ctx context.Context) error {
	leader, err := s.Leader(ctx)
	if err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		if !leader.Leads(ctx) {
			if leader, err = s.Leader(ctx); err != nil {
				return err
			}
		}
		for _, r := range s.Replicas {
			if r.up() != r.Ready() {
				return fmt.Errorf("the balancer has %s as ready=%t", r.Name, r.Ready())
			}
			if r.up() && r != leader && !r.Follows(ctx) {
				return fmt.Errorf("%s does not follow %s", r.Name, leader.Name)
			}
		}
		return s.host.checkServing(ctx)
	})
}

// Leader waits until a replica that is neither paused nor dead holds the Lease and serves.
func (s *ReplicaSet) Leader(ctx context.Context) (leader *Replica, err error) {
	err = poll(ctx, func(ctx context.Context) error {
		lease, err := s.Leases().Get(ctx, LeaseName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, r := range s.Replicas {
			if r.Address() == lease.Annotations[v1alpha1.GroupName+"/address"] && r.up() && r.Leads(ctx) {
				leader = r
				return nil
			}
		}
		return errors.New("no replica leads")
	})
	return leader, err
}

// Others returns every replica but one.
func (s *ReplicaSet) Others(one *Replica) []*Replica {
	return slices.DeleteFunc(slices.Clone(s.Replicas), func(r *Replica) bool { return r == one })
}

// Leases is the administrator's client for the namespace that holds only this set's Lease.
func (s *ReplicaSet) Leases() typedcoordinationv1.LeaseInterface {
	return s.host.Client.CoordinationV1().Leases(s.leaseNamespace)
}

// Stop kills the replicas and the balancer. It leaves the APIService to Cluster.Unregister.
func (s *ReplicaSet) Stop() {
	s.balancer.stop()
	for _, r := range s.Replicas {
		r.stop()
	}
}
