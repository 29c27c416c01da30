package agent

import (
	"errors"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

const (
	// nameHold is how long a name stays with its cluster after that cluster's last tunnel has ended.
	nameHold = 30 * time.Second
	// maxTunnels is for one name. It leaves room for replicas of an agent, and for tunnels that have died unnoticed.
	maxTunnels = 8
)

// nameOwner is the cluster whose agents may attach under one name.
type nameOwner struct {
	// mu guards all fields.
	mu sync.Mutex
	// claims counts the tunnels that are open or being opened, all with this fingerprint.
	claims      int
	fingerprint string
	releasedAt  time.Time
	// rivals has when each other fingerprint was last refused, if that began while this one was attached.
	rivals map[string]time.Time
}

// claim refuses the agent of another cluster, whose answers would delete this one's mirrors. One that has been waiting
// does not get the name in this one's outage either: it is a duplicate, and no replacement.
func (o *nameOwner) claim(name, fingerprint string, isPinned bool) *apierrors.StatusError {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.rivals, func(_ string, refused time.Time) bool { return time.Since(refused) > nameHold })
	_, isRival := o.rivals[fingerprint]
	switch {
	case !isPinned && fingerprint != o.fingerprint && (o.claims > 0 || isRival || time.Since(o.releasedAt) < nameHold):
		if isRival || o.claims > 0 && len(o.rivals) < maxTunnels {
			o.rivals[fingerprint] = time.Now()
		}
		return apierrors.NewConflict(v1alpha1.Resource(v1alpha1.ResourceMirrorClusters), name, errors.New(
			"the agent of another cluster has this name; to move the name here, set the cluster's uid"))
	case o.claims >= maxTunnels:
		return apierrors.NewTooManyRequests("this cluster has too many agents attached", int(pingInterval.Seconds()))
	}
	o.claims++
	o.fingerprint = fingerprint
	return nil
}

func (o *nameOwner) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.claims, o.releasedAt = o.claims-1, time.Now()
}
