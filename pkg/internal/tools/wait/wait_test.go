package wait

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

	"example.io/inputmirror/pkg/internal/model/gate"
)

// waitOn has each request for a Tally get the next answer, which is a status code if it has no Total.
func waitOn(t *testing.T, watchCode int, options Options, answers ...gate.Tally) (string, error) {
	var asked atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if !gate.IsAsked(in.URL.Query()) {
			w.WriteHeader(watchCode)
			return
		}
		answer := answers[min(int(asked.Add(1)), len(answers))-1]
		if answer.Kind == "" && answer.Total == 0 {
			w.WriteHeader(answer.Done)
			return
		} else if answer.Kind == "" {
			answer.Kind = gate.TallyKind
		}
		assert.NoError(t, json.NewEncoder(w).Encode(answer))
	}))
	defer server.Close()
	var out strings.Builder
	err := Run(t.Context(), &rest.Config{Host: server.URL}, options, &Progress{Out: &out})
	return out.String(), err
}

func TestWaitRidesOutWhatPasses(t *testing.T) {
	t.Parallel()
	waiting := gate.Tally{Total: 2, Done: 1, Holdouts: []gate.Holdout{
		{Name: "web.west", Reason: "InProgress", Message: "1 of 3\nready\x1b[2J"},
	}}
	out, err := waitOn(t, http.StatusGone, Options{Timeout: time.Minute},
		waiting, waiting, gate.Tally{Done: http.StatusServiceUnavailable}, gate.Tally{Total: 2, Done: 2})
	require.NoError(t, err)
	assert.Regexp(t, `^1 of 2 done; not done: web.west \(InProgress: 1 of 3 ready \[2J\)\n`+
		`(the server does not answer.*\n)?2 of 2 done\n$`, out)
}

func TestWaitNamesWhatWillNotPass(t *testing.T) {
	t.Parallel()
	long, one := Options{Timeout: time.Minute}, gate.Tally{Total: 1}
	for want, c := range map[string]struct {
		options   Options
		watchCode int
		answer    gate.Tally
	}{
		"rights to list and watch":    {long, http.StatusForbidden, one},
		"does not serve InputMirrors": {long, 0, gate.Tally{Done: http.StatusNotFound}},
		"upgrade it":                  {long, 0, gate.Tally{Kind: "InputMirrorList"}},
		"too many have failed":        {long, 0, gate.Tally{Total: 1, Failed: 1}},
		"one matching item":           {Options{FieldSelector: "a=b"}, 0, gate.Tally{Total: 1, Done: 1, Merged: "web"}},
		"--min cannot count":          {Options{Minimum: atLeast(t, "1")}, 0, gate.Tally{Total: 1, Done: 1, Merged: "web"}},
		"not done: no mirror in namespace fleet matches app=web": {
			Options{Namespace: "fleet", LabelSelector: "app=web"}, 0, gate.Tally{Kind: gate.TallyKind},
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
	p.show(&gate.Tally{Total: 3, Holdouts: []gate.Holdout{
		{Name: "a", Reason: "Failed", Message: "CrashLoopBackOff"}, {Name: "b", Reason: "Pending"},
	}}, &Options{})
	p.show(&gate.Tally{Total: 3, Done: 3}, &Options{})
	assert.Equal(t, "0 of 3 done\n  a   Failed   Cras\n  and 2 more\n"+strings.Repeat("\x1b[A\x1b[2K", 3)+"3 of 3 done\n",
		out.String())
}

func atLeast(t *testing.T, text string) (minimum gate.Minimum) {
	require.NoError(t, minimum.Set(text))
	return minimum
}
