package remote

import (
	"context"
	"net/http"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/version"

	"example.io/inputmirror/pkg/internal/model/source"
)

var plainVersion = regexp.MustCompile(`^[\w.+-]{1,64}$`)

// MonitorHealth keeps Health current for as long as the Cluster works.
func (c *Cluster) MonitorHealth() {
	go c.keepTrying(c.lifetime, healthCheck{c}, c.checkHealth)
}

// Health returns the result of the last check.
func (c *Cluster) Health() source.Health {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.health
}

// askForHealthCheck is for a feed that has seen the cluster go or come back.
func (c *Cluster) askForHealthCheck() {
	c.checkHealth.Send()
}

func (c *Cluster) updateHealth(update func(*source.Health)) {
	c.mu.Lock()
	before := c.health
	update(&c.health)
	changed := c.health != before
	c.mu.Unlock()
	if changed {
		c.listener.HealthChanged()
	}
}

type healthCheck struct{ *Cluster }

func (h healthCheck) attempt(ctx context.Context, s *session, succeeded func()) error {
	for {
		info, err := fetch[version.Info](ctx, s, "/version", nil)
		if err != nil && statusOf(err) != http.StatusForbidden {
			return err
		}
		succeeded()
		h.updateHealth(func(health *source.Health) {
			health.Fault = source.Fault{}
			if err == nil && plainVersion.MatchString(info.GitVersion) {
				health.Version = info.GitVersion
			}
		})
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-h.checkHealth:
		case <-time.After(wait.Jitter(h.options.WatchTimeout/4, 0.5)):
		}
	}
}

func (h healthCheck) report(fault source.Fault) {
	h.updateHealth(func(health *source.Health) { health.Fault = fault })
}

func (healthCheck) denialPause() time.Duration { return 0 }
