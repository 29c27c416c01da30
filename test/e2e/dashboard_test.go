package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// dashboardMetrics returns the metrics that the dashboard's queries name. TestInstall looks for them in a real scrape.
func dashboardMetrics(t *testing.T) (names []string) {
	t.Helper()
	text, err := os.ReadFile("../../artifacts/deploy/components/monitoring/dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct {
			Title, Type string
			Targets     []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			named := metricsInQuery(target.Expr)
			require.NotEmpty(t, named, panel.Title)
			names = append(names, named...)
		}
	}
	return names
}

// notAMetric matches the other words of a query: label matchers, ranges, label lists, functions and operators.
var notAMetric = regexp.MustCompile(
	`\{[^}]*\}|\[[^\]]*\]|(\w+ )?\b(by|without|on|ignoring) \([^)]*\)|\w+\(|\b(and|or|unless|bool)\b`)

func metricsInQuery(query string) []string {
	return regexp.MustCompile(`\b[a-zA-Z_][\w:]*`).FindAllString(notAMetric.ReplaceAllString(query, " "), -1)
}

func TestDashboardQueriesNameMetrics(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []string{"with_labels", "bare"},
		metricsInQuery(`sum by (a, b) (rate(with_labels{job="x"}[$__rate_interval])) / bare > 0.5 or vector(0)`))
	for _, name := range dashboardMetrics(t) {
		assert.Regexp(t, `^(mirror|apiserver|process)_`, name)
	}
}
