package feed

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
)

// MonitorHealth keeps Health current until ctx ends.
func (c *Client) MonitorHealth(ctx context.Context) { c.keepTrying(ctx, healthCheck{c}, c.checkHealth) }

// Health returns the result of the last check.
func (c *Client) Health() source.Health {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.health
}

// setHealth keeps the last version if the new one is empty.
func (c *Client) setHealth(fault source.Fault, version string) {
	c.mu.Lock()
	before := c.health
	c.health = source.Health{Fault: fault, Version: cmp.Or(version, before.Version)}
	changed := c.health != before
	c.mu.Unlock()
	if changed {
		c.healthChanged()
	}
}

type healthCheck struct{ *Client }

func (h healthCheck) attempt(ctx context.Context, s *listwatch.Session, succeeded func()) error {
	for {
		version, err := s.Version(ctx)
		if err != nil {
			return err
		}
		succeeded()
		h.setHealth(source.Fault{}, version)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-h.checkHealth:
		case <-time.After(wait.Jitter(h.connection.WatchTimeout/4, 0.5)):
		}
	}
}

func (h healthCheck) report(fault source.Fault) { h.setHealth(fault, "") }

func (healthCheck) awaitRetryTurn(context.Context) {}
