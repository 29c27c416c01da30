package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"example.io/inputmirror/pkg/internal/model/payload"
)

var (
	unescapedKey    = regexp.MustCompile(`^(.*/(?:metadata/labels|metadata/annotations|matchLabels)/)([^/]+/.+)$`)
	partialWildcard = regexp.MustCompile(`[^/]\*|\*[^/]`)
	bracketIndex    = regexp.MustCompile(`\[\d*\]`)
)

func checkProjection(m *Mirror, path *field.Path) field.ErrorList {
	if m.Projection == nil {
		return nil
	}
	readsSecrets := m.ReadsSecrets()
	// A pointer that names nothing hides nothing, so each likely slip is refused.
	anywhere := func(pointer string) []string {
		return slices.Concat(pointerProblems(pointer),
			problemIf(readsSecrets && strings.HasPrefix(pointer, "/stringData"),
				"a Secret that is read has its values under /data"))
	}
	shown := func(pointer string) []string {
		return slices.Concat(anywhere(pointer), problemIf(payload.NeverHeld(pointer), "no mirror holds this field"))
	}
	return slices.Concat(
		checkEach(path.Child("include"), m.Projection.Include, shown),
		checkEach(path.Child("exclude"), m.Projection.Exclude, anywhere),
		checkEach(path.Child("require"), m.Projection.Require, func(pointer string) []string {
			return slices.Concat(shown(pointer), problemIf(strings.Contains(pointer, "*"), `takes no "*"; use a filter`))
		}),
	)
}

func pointerProblems(pointer string) []string {
	switch {
	case !strings.HasPrefix(pointer, "/"):
		return []string{`must be a JSON Pointer, such as "/spec/size"`}
	case !jsontext.Pointer(pointer).IsValid():
		return []string{`must be a JSON Pointer, in which "~" is written "~0"`}
	case partialWildcard.MatchString(pointer):
		return []string{`a "*" must be a whole step, as in "/spec/ports/*/name"`}
	case bracketIndex.MatchString(pointer):
		return []string{`an index is a step of its own, as in "/spec/ports/0"`}
	case strings.HasSuffix(pointer, "/") || strings.Contains(pointer, "//"):
		return []string{`has an empty step; remove the extra "/"`}
	}
	if parts := unescapedKey.FindStringSubmatch(pointer); parts != nil {
		escaped := parts[1] + strings.ReplaceAll(parts[2], "/", "~1")
		return []string{fmt.Sprintf(`a "/" within a key is written "~1": %q`, escaped)}
	}
	return nil
}
