package agent

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/cluster"
)

// The agent that serves stays for as long as it can read. Each other one stands by, and takes over when it can read and
// that one cannot. A cluster that was restored onto new machines has the UID, the address and the agent of its
// original, so a standby must also be shown to be in the same cluster:
//
//   - While both can read, by their resourceVersions. In one cluster those only rise, whichever agent is asked.
//   - Otherwise by the objects that are held, in a cluster.Takeover.

const (
	// checkInterval is between the checks of a standby while nothing changes, and retryInterval while one is unsettled.
	checkInterval, retryInterval = time.Minute, 500 * time.Millisecond
	checkTimeout                 = 10 * time.Second
	// reconnectWait is how long the member that serves may be away before another takes over.
	reconnectWait = time.Second
	// failoverWait is how long a new leader waits for the agent that served the last one.
	failoverWait   = 5 * time.Second
	maxAnswerBytes = 1 << 20
)

// relation is what is known of a member's cluster, and that of the member that serves.
type relation int

const (
	// unrelated has never been attached beside it. So it is a replacement, whatever its cluster has.
	unrelated relation = iota
	unproven
	same
	differs
)

// standBy checks the member whenever it does not serve, until ctx ends.
func (g *group) standBy(ctx context.Context, m *member) {
	for ctx.Err() == nil {
		g.mu.Lock()
		changed := g.changed.Next()
		g.mu.Unlock()
		pause := g.check(ctx, m)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
}

// check returns how soon to check again.
func (g *group) check(ctx context.Context, m *member) time.Duration {
	g.mu.Lock()
	serving, own, wait := g.serving, m.tunnel, failoverWait-time.Since(m.changedAt)
	var theirs *tunnel
	if serving != nil {
		theirs, wait = serving.tunnel, reconnectWait-time.Since(serving.changedAt)
	}
	if theirs != nil && serving != m && m.relation == unrelated {
		m.relation = unproven
	}
	told := roleStandby
	if m.relation == differs {
		told = roleCopy
	}
	g.mu.Unlock()
	switch {
	case serving == m || own == nil:
		return checkInterval
	case theirs == nil && wait > 0:
		return wait
	}

	before, theyRead := theirs.version(ctx, roleServing)
	between, canRead := own.version(ctx, told)
	var after string
	if theyRead {
		after, _ = theirs.version(ctx, roleServing)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.serving != serving || serving != nil && serving.tunnel != theirs || m.tunnel != own:
		return 0
	case !canRead && !theyRead:
		return 4 * retryInterval
	case !canRead:
	case theyRead:
		serving.isFailing = false
		g.relate(m, before, between, after)
	case m.relation == differs:
	case theirs != nil && !serving.isFailing: // After an outage of the cluster, the standby may just have been quicker.
		serving.isFailing = true
		return retryInterval
	default:
		g.takeOver(m)
	}
	return checkInterval
}

// version asks the cluster for its current resourceVersion. It is empty if the agent may not ask.
// It also tells the agent its role, for the next leader.
func (t *tunnel) version(ctx context.Context, told role) (version string, canRead bool) {
	if t == nil {
		return "", false
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	url := "http://agent/version"
	if t.hasVersions {
		url = "http://agent" + namespacesPath + "?" + systemNamespace.Encode()
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody) // The URL is valid.
	request.Header.Set(roleHeader, string(told))
	response, err := t.RoundTrip(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	var list metav1.PartialObjectMetadataList
	_ = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&list) // Any other answer has no version.
	return list.ResourceVersion,
		response.StatusCode != http.StatusUnauthorized && response.StatusCode < http.StatusInternalServerError
}

// relate takes the member's version, between two of the one that serves. It needs the lock.
func (g *group) relate(m *member, before, between, after string) {
	first, firstErr := resourceversion.CompareResourceVersion(before, between)
	second, secondErr := resourceversion.CompareResourceVersion(between, after)
	overall, _ := resourceversion.CompareResourceVersion(before, after)
	switch {
	case firstErr != nil || secondErr != nil || overall > 0: // There are no versions, or a restore came between.
	case first <= 0 && second <= 0:
		if m.relation == differs {
			g.changed.Send() // The next check tells the agent.
		}
		m.relation = same
	case m.relation != differs:
		g.markAsCopy(m)
	}
}

// markAsCopy needs the lock.
func (g *group) markAsCopy(m *member) {
	m.relation = differs
	klog.InfoS("No agent is used, as their clusters differ", "cluster", g.name)
	if g.serving != nil && g.serving.tunnel != nil {
		g.serving.tunnel.close() // This ends the watches.
	}
	g.changed.Send()
}

// takeOver needs the lock.
func (g *group) takeOver(m *member) {
	previous, known := g.serving, m.relation
	if g.serve(m); previous == nil {
		return
	}
	klog.InfoS("Another agent takes over", "cluster", g.name)
	if previous.relation = known; previous.tunnel != nil {
		previous.tunnel.close() // Its watches may be stuck. It attaches again once it can read.
	}
	if known == same {
		return
	}
	for _, other := range g.members {
		if other.relation == same {
			other.relation = unproven
		}
	}
	if g.takeover = nil; known == unproven {
		takeover := &cluster.Takeover{}
		takeover.Refuse = func() cluster.Fault { return g.undo(takeover, previous) }
		g.takeover = takeover
	}
}

// undo has the previous member serve again, unless another has taken over since.
func (g *group) undo(takeover *cluster.Takeover, previous *member) cluster.Fault {
	g.mu.Lock()
	defer g.mu.Unlock()
	refused := g.serving
	if g.takeover != takeover || refused == previous {
		return errCopies
	}
	if !slices.Contains(g.members, previous) {
		g.members = append(g.members, previous)
	}
	g.serve(previous)
	g.markAsCopy(refused)
	if g.takeover = nil; refused.tunnel != nil {
		refused.tunnel.close()
	}
	return errCopies
}

// serve needs the lock.
func (g *group) serve(m *member) {
	g.serving, m.relation = m, unrelated
	g.changed.Send()
}
