package join

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/config"
)

// Leave removes all that Join has made, but for the remote's namespace. With hostOnly it does not contact the remote.
func Leave(ctx context.Context, o *Options, hostOnly bool) error {
	h, err := o.connectToHost(ctx)
	if err != nil {
		return err
	}
	sites := []*site{h.site}
	if !hostOnly {
		remote, err := o.connectToRemote(ctx, h)
		if err != nil {
			return fmt.Errorf("%w\nNothing was removed. With --host-only, leave does not need the remote", err)
		}
		sites = append(sites, remote)
	}
	if slices.ContainsFunc(h.others.Clusters, func(c config.Cluster) bool { return c.Name == o.Name }) {
		o.Warn("cluster %s stays declared by a ConfigMap that join did not make", o.Name)
	} else if err := o.undeclare(ctx, h); err != nil {
		return err
	}
	o.warnOfEntries(h.others.Mirrors)
	removed := 0
	for _, s := range sites {
		existing, err := s.owned(ctx)
		if err == nil {
			err = s.prune(ctx, existing, nil)
		}
		if err != nil {
			return err
		}
		removed += len(existing)
	}
	if removed == 0 {
		_, err = fmt.Fprintf(o.Out, "There is nothing of a join of %s to remove.\n", o.Name)
	} else {
		_, err = fmt.Fprintf(o.Out, "Cluster %s has left.\n", o.Name)
	}
	return err
}

// warnOfEntries names those that list the cluster. To them it has only stopped answering, so they keep its data.
func (o *Options) warnOfEntries(entries []config.Mirror) {
	const maxShown = 10
	var listing []string
	for i := range entries {
		if slices.ContainsFunc(entries[i].Clusters, func(c config.ClusterRef) bool { return c.Name == o.Name }) {
			listing = append(listing, entries[i].ID())
		}
	}
	if len(listing) > 0 {
		o.Warn("these entries list cluster %s, so their mirrors and targets keep its data until you change them: %s",
			o.Name, text.Some(listing, maxShown))
	}
}

// undeclare empties the ConfigMap before it is deleted, since the server takes the loss of its last one
// for an accident.
func (o *Options) undeclare(ctx context.Context, h *host) error {
	if h.joined == nil || h.server.Name == "" {
		return nil
	}
	if err := h.apply(ctx, h.own(h.unit(h.joined))); err != nil {
		return err
	}
	err := poll(ctx, o.Timeout, func(ctx context.Context) error {
		cluster, err := h.mirrorCluster(ctx, o.Name)
		if cluster != nil {
			return errors.New("it is still listed")
		}
		return err
	})
	if err != nil {
		o.Warn("the server has not confirmed that cluster %s is gone: %v", o.Name, err)
	}
	return nil
}
