package simulation

import "time"

// sharingSettles is longer than a cluster's slowest retry and the list that follows it.
const sharingSettles = 20 * time.Second

// checkSharing holds a remote at rest to one watch for each request, however many entries and tenants make it.
func (s *simulation) checkSharing() {
	var isAtRest bool
	s.locked(func() {
		isAtRest = s.now.real-max(s.moments[len(s.moments)-1].began.real, s.disturbedAt.real) > sharingSettles &&
			s.termAge() > sharingSettles
	})
	for name, remote := range s.remotes {
		if request, watches := remote.mostWatched(); isAtRest && watches > 1 {
			s.locked(func() { s.fail(contained, "sharing", "%s has %d watches of %s", name, watches, request) })
		}
	}
}

func (a *apiServer) mostWatched() (request string, watches int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := map[string]int{}
	for watch, selected := range a.watches {
		if key := selected.name + "?" + selected.labels.String(); watch.ctx.Err() == nil && a.fault == healthy {
			if counts[key]++; counts[key] > watches {
				request, watches = key, counts[key]
			}
		}
	}
	return request, watches
}
