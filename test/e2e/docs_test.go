package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pagesOf returns the text of each page that a pattern matches, by its path.
func pagesOf(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			pages[path] = string(text)
		}
	}
	return pages
}

func TestEveryConfigurationInTheDocsIsValid(t *testing.T) {
	t.Parallel()
	found := map[string]int{}
	for page, text := range pagesOf(t, "docs/*.md", "docs/guides/*.md") {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if strings.Contains(block[1], "\nkind: Mirror") {
				path := filepath.Join(t.TempDir(), "example.yaml")
				writeFile(t, path, block[1])
				output, code := validate(t, path)
				assert.Zero(t, code, "%s: %s", page, output)
				found[filepath.Base(page)]++
			}
		}
	}
	assert.Equal(t, 2, found["tenants.md"])
	assert.Positive(t, found["connecting.md"])
}

func TestTheTutorialAndGuidesStayShortAndPlain(t *testing.T) {
	t.Parallel()
	words := 0
	for page, text := range pagesOf(t, "docs/tutorial.md", "docs/guides/*.md") {
		assert.NotRegexp(t, `(?i)dataOnly|fallback|alternate|\btiers?\b`, text, page)
		words += len(strings.Fields(text))
	}
	assert.LessOrEqual(t, words, 6000)
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := pagesOf(t, "*.md", "docs/*.md", "docs/guides/*.md")
	anchorsOf := func(page string) (anchors []string) {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(pages[page], -1) {
			plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
		}
		return anchors
	}
	for page, text := range pages {
		text = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, page)
			assert.True(t, link[2] == "" || slices.Contains(anchorsOf(target), link[2]), "%s: %s", page, link[0])
		}
	}
}
