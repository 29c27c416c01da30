package gate

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestVerdict(t *testing.T) {
	for _, c := range []struct {
		minimum string
		tally   Tally
		want    Verdict
	}{
		{"", Tally{Total: 4, Done: 4}, Passed},
		{"", Tally{Total: 4, Done: 3}, Waiting},
		{"", Tally{}, Waiting},
		{"1%", Tally{}, Waiting},
		{"", Tally{Total: 4, Done: 4, Blockers: []string{"rejected"}}, Waiting},
		{"", Tally{Total: 4, Failed: 1}, Failed},
		{"75%", Tally{Total: 4, Done: 3, Failed: 1}, Passed},
		{"75%", Tally{Total: 4, Failed: 1}, Waiting},
		{"76%", Tally{Total: 4, Done: 3}, Waiting},
		{"76%", Tally{Total: 4, Failed: 1}, Failed},
		{"98.75%", Tally{Total: 80, Done: 79}, Passed},
		{"98.76%", Tally{Total: 80, Done: 79}, Waiting},
		{"3", Tally{Total: 4, Failed: 2}, Failed},
		{"5", Tally{Total: 4, Done: 3, Failed: 1}, Waiting},
	} {
		var minimum Minimum
		if c.minimum != "" {
			require.NoError(t, minimum.Set(c.minimum))
		}
		assert.Equal(t, c.minimum, minimum.String())
		assert.Equal(t, c.want, c.tally.Verdict(minimum), c)
	}
	for _, bad := range []string{"", "0", "0%", "-1", "101%", "0.9", "NaN%", "half"} {
		assert.Error(t, new(Minimum).Set(bad), bad)
	}
}

// waitOn has each request for a Tally get the next answer, which is a status code if it has no Total.
func waitOn(t *testing.T, watchCode int, options Options, answers ...Tally) (string, error) {
	var asked atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if !IsAsked(in.URL.Query()) {
			w.WriteHeader(watchCode)
			return
		}
		answer := answers[min(int(asked.Add(1)), len(answers))-1]
		if answer.Kind == "" && answer.Total == 0 {
			w.WriteHeader(answer.Done)
			return
		} else if answer.Kind == "" {
			answer.Kind = TallyKind
		}
		assert.NoError(t, json.NewEncoder(w).Encode(answer))
	}))
	defer server.Close()
	var out strings.Builder
	err := Wait(t.Context(), &rest.Config{Host: server.URL}, options, &Progress{Out: &out})
	return out.String(), err
}

func TestWaitRidesOutWhatPasses(t *testing.T) {
	t.Parallel()
	waiting := Tally{Total: 2, Done: 1, Holdouts: []Holdout{{"web.west", "InProgress", "1 of 3\nready\x1b[2J"}}}
	out, err := waitOn(t, http.StatusGone, Options{Timeout: time.Minute},
		waiting, waiting, Tally{Done: http.StatusServiceUnavailable}, Tally{Total: 2, Done: 2})
	require.NoError(t, err)
	assert.Regexp(t, `^1 of 2 done; not done: web.west \(InProgress: 1 of 3 ready \[2J\)\n`+
		`(the server does not answer.*\n)?2 of 2 done\n$`, out)
}

func TestWaitNamesWhatWillNotPass(t *testing.T) {
	t.Parallel()
	long, one := Options{Timeout: time.Minute}, Tally{Total: 1}
	for want, c := range map[string]struct {
		options   Options
		watchCode int
		answer    Tally
	}{
		"rights to list and watch":    {long, http.StatusForbidden, one},
		"does not serve InputMirrors": {long, 0, Tally{Done: http.StatusNotFound}},
		"upgrade it":                  {long, 0, Tally{Kind: "InputMirrorList"}},
		"too many have failed":        {long, 0, Tally{Total: 1, Failed: 1}},
		"one matching item":           {Options{FieldSelector: "a=b"}, 0, Tally{Total: 1, Done: 1, Merged: "web"}},
		"--min cannot count":          {Options{Minimum: Minimum{count: 1}}, 0, Tally{Total: 1, Done: 1, Merged: "web"}},
		"not done: no mirror in namespace fleet matches app=web": {
			Options{Namespace: "fleet", LabelSelector: "app=web"}, 0, Tally{Kind: TallyKind},
		},
		"timed out after 50ms": {Options{Timeout: 50 * time.Millisecond}, http.StatusOK, one},
	} {
		_, err := waitOn(t, c.watchCode, c.options, c.answer)
		assert.ErrorContains(t, err, want)
	}
}

func TestATerminalIsRedrawnInPlace(t *testing.T) {
	var out strings.Builder
	p := &Progress{Out: &out, Size: func() (int, int) { return 20, 5 }}
	p.show(&Tally{Total: 3, Holdouts: []Holdout{{"a", "Failed", "CrashLoopBackOff"}, {"b", "Pending", ""}}}, &Options{})
	p.show(&Tally{Total: 3, Done: 3}, &Options{})
	assert.Equal(t, "0 of 3 done\n  a   Failed   Cras\n  and 2 more\n"+strings.Repeat("\x1b[A\x1b[2K", 3)+"3 of 3 done\n",
		out.String())
}
