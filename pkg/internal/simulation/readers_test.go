package simulation

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// selectors has the query of each kind of reader.
var selectors = map[string]url.Values{
	"all":     {},
	"synced":  {"labelSelector": {"mirror.example.io/synced=true"}},
	"east":    {"labelSelector": {"mirror.example.io/cluster=east"}},
	"content": {"fieldSelector": {"status.data.metadata.name=a"}},
	"merged":  {"fieldSelector": {"status.data.items.cluster=west"}},
	"not-b":   {"fieldSelector": {"status.data.metadata.name!=b"}},
}

type page struct {
	metav1.ListMeta `json:"metadata"`
	Items           []*mirror `json:"items"`
	code            int
	warnings        []string
}

func (p *process) get(ctx context.Context, selector string, more url.Values) *http.Response {
	query := maps.Clone(selectors[selector])
	maps.Copy(query, more)
	in := must(http.NewRequestWithContext(ctx, http.MethodGet,
		"/apis/mirror.example.io/v1alpha1/inputmirrors?"+query.Encode(), nil))
	response, err := call(p.alive, p.handler, in)
	if err != nil {
		return respondText(http.StatusServiceUnavailable, nil)
	}
	return response
}

// list returns a page with the code 0 if the answer cannot be decoded.
func (p *process) list(ctx context.Context, selector string, more url.Values) *page {
	response := p.get(ctx, selector, more)
	defer response.Body.Close()
	result := &page{code: response.StatusCode, warnings: response.Header.Values("Warning")}
	text, err := io.ReadAll(response.Body)
	if err != nil {
		result.code = http.StatusServiceUnavailable
	} else if result.code == http.StatusOK && json.Unmarshal(text, result) != nil {
		result.code = 0
	}
	return result
}

func versionsOf(mirrors []*mirror) map[string]string {
	versions := map[string]string{}
	for _, m := range mirrors {
		versions[m.Name] = m.ResourceVersion
	}
	return versions
}

// informer keeps a cache as client-go's does, and moves to the other replica whenever its watch ends.
type informer struct {
	selector string
	// The checker's lock guards these. cache has the version of each mirror.
	cache      map[string]string
	isWatching bool
}

func (s *simulation) runInformer(i *informer) {
	var version string
	for turn := 0; s.ctx.Err() == nil; turn++ {
		via := s.processes[turn%len(s.processes)].Load()
		if version == "" {
			listed := via.list(s.ctx, i.selector, nil)
			version = listed.ResourceVersion
			s.locked(func() { i.cache = versionsOf(listed.Items) })
		}
		if version != "" {
			version = s.watch(via, i, version)
		}
		time.Sleep(2 * tick)
	}
}

// watch returns the version to resume from, or "" after a 410.
func (s *simulation) watch(via *process, i *informer, version string) string {
	response := via.get(s.ctx, i.selector,
		url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version}})
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return version
	}
	s.locked(func() { i.isWatching = true })
	defer s.locked(func() { i.isWatching = false })
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		var event struct {
			Type   string
			Object mirror
		}
		if json.Unmarshal(lines.Bytes(), &event) != nil || event.Type == "ERROR" {
			return ""
		}
		version = event.Object.ResourceVersion
		s.locked(func() {
			s.events++
			s.checkNothingHidden("a watch event", &event.Object)
			if delete(i.cache, event.Object.Name); event.Type == "ADDED" || event.Type == "MODIFIED" {
				i.cache[event.Object.Name] = version
			}
		})
	}
	return version
}

// pager is a paged list that is read one page at a time, between other steps.
type pager struct {
	selector, token string
	// unread has the versions of the mirrors that the list had when it began, and needed those that still match.
	unread, needed map[string]string
	// leader is the one that it began with.
	leader *process
}

func (s *simulation) startPager(leader *process, selector string) {
	whole := leader.list(s.ctx, selector, nil)
	p := &pager{selector: selector, unread: versionsOf(whole.Items), needed: versionsOf(whole.Items), leader: leader}
	s.readPage(leader, p, url.Values{"resourceVersion": {whole.ResourceVersion}, "resourceVersionMatch": {"Exact"}})
}

func (s *simulation) readPage(via *process, p *pager, query url.Values) {
	query.Set("limit", "1")
	next, now := via.list(s.ctx, p.selector, query), versionsOf(via.list(s.ctx, p.selector, nil).Items)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range next.Items {
		s.checkNothingHidden("a page", m)
		if p.unread[m.Name] != m.ResourceVersion && now[m.Name] != m.ResourceVersion {
			s.fail(harmless, "page", "a page has %s at a version that is neither the list's nor the current one", m.Name)
		}
		delete(p.unread, m.Name)
	}
	// A mirror that has gone, or no longer matches, may be left out.
	maps.DeleteFunc(p.needed, func(name, _ string) bool { return now[name] == "" || p.unread[name] == "" })
	switch {
	case next.code == http.StatusGone && via != p.leader:
	case next.code != http.StatusOK:
		s.fail(harmless, "page", "a page of %s failed with %d", p.selector, next.code)
	case next.Continue != "":
		p.token, s.pagers = next.Continue, append(s.pagers, p)
	case len(p.needed) > 0:
		s.fail(gone, "page", "a paged list of %s left out %v", p.selector, p.needed)
	}
}

// checkReaders needs a leader that serves, and replicas at rest.
func (s *simulation) checkReaders(leader *process) {
	pagers := s.pagers
	s.pagers = nil
	for _, p := range pagers {
		s.readPage(leader, p, url.Values{"continue": {p.token}})
	}
	for _, i := range s.informers {
		s.checkInformer(i)
	}
}

// checkInformer gives one that lags a few moments, since it may be reading from a follower that is catching up.
func (s *simulation) checkInformer(i *informer) {
	const tries = 4
	for try := 1; s.lastLeader != nil; try++ {
		want, isBehind := versionsOf(s.lastLeader.list(s.ctx, i.selector, nil).Items), false
		s.locked(func() {
			isCalm := s.now.served-s.disturbedAt.served > reaction && s.termAge() > reaction
			if isBehind = i.isWatching && isCalm && !maps.Equal(i.cache, want); isBehind && try == tries {
				s.fail(hidden, "watcher", "a watcher of %s has %v, and a list %v", i.selector, i.cache, want)
			}
		})
		if !isBehind || try == tries {
			return
		}
		s.wait(2 * tick)
	}
}

// replay reads the history from a version, as a client does that has been away.
func (s *simulation) replay(via *process, selector, version string) {
	ctx, cancel := context.WithTimeout(s.ctx, time.Millisecond)
	defer cancel()
	response := via.get(ctx, selector, url.Values{"watch": {"true"}, "resourceVersion": {version}})
	defer response.Body.Close()
	past := via.list(ctx, selector, url.Values{"resourceVersion": {version}, "resourceVersionMatch": {"Exact"}}).Items
	for lines := bufio.NewScanner(response.Body); response.StatusCode == http.StatusOK && lines.Scan(); {
		var event struct{ Object mirror }
		if json.Unmarshal(lines.Bytes(), &event) == nil {
			past = append(past, &event.Object)
		}
	}
	s.locked(func() {
		for _, m := range past {
			s.checkNothingHidden("the history", m)
		}
	})
}
