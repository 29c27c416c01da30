package gate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
