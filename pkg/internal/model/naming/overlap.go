package naming

import (
	"slices"
	"sort"
	"strings"
)

// A glob is literal text with these wildcards. A valid name holds none of them.
const (
	oneNonDot  = '\x01'
	anyNonDots = '\x02'
	oneByte    = '\x03'
	anyBytes   = '\x04'
	wildcards  = "\x01\x02\x03\x04"
)

func (t Template) glob() string {
	var glob []byte
	for _, p := range t.parts {
		switch p.variable {
		case "":
			glob = append(glob, p.text...)
		case SourceName:
			glob = append(glob, oneByte, anyBytes)
		default:
			glob = append(glob, oneNonDot, anyNonDots)
		}
	}
	return string(glob)
}

func isLiteral(b byte) bool { return b > anyBytes }

func repeats(b byte) bool { return b == anyNonDots || b == anyBytes }

// overlap reports whether some text matches both globs.
func overlap(a, b string) bool {
	// reached[j] says that some text matches both b[:j] and the part of a that has been read.
	reached := make([]bool, len(b)+1)
	reached[0] = true
	for i := range len(a) {
		if !advance(reached, a[i], b) {
			return false
		}
	}
	// The rest of b has to match nothing.
	end := len(b)
	for end > 0 && !reached[end] && repeats(b[end-1]) {
		end--
	}
	return reached[end]
}

// advance moves the positions in glob past one byte of the other glob. It reports whether any position is left.
func advance(reached []bool, other byte, glob string) (alive bool) {
	// Whether the previous position leads to this one without using other up, and by using it up.
	var before, after bool
	for j := range reached {
		here := reached[j] || before
		matches := here && j < len(glob) && shareAByte(other, glob[j])
		loops := here && j < len(glob) && repeats(glob[j])
		if repeats(other) {
			reached[j] = here
			before = loops || matches
		} else {
			reached[j] = after || matches && loops
			before = loops
			after = matches && !loops
		}
		alive = alive || reached[j]
	}
	return alive
}

// stepBudget is how much comparing of globs is still allowed. It is negative once that has run out.
type stepBudget int64

// overlap is the function of that name, but it returns false if it cannot afford the answer.
func (s *stepBudget) overlap(a, b string) bool {
	const stepsPerCall = 8
	*s -= stepBudget(stepsPerCall + min(len(a), len(b)))
	for a != "" && b != "" && isLiteral(a[0]) && isLiteral(b[0]) {
		if a[0] != b[0] {
			return false
		}
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && isLiteral(a[len(a)-1]) && isLiteral(b[len(b)-1]) {
		if a[len(a)-1] != b[len(b)-1] {
			return false
		}
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	*s -= stepBudget(len(a)+1) * stepBudget(len(b)+1)
	return *s >= 0 && overlap(a, b)
}

func shareAByte(a, b byte) bool {
	a, b = min(a, b), max(a, b) // Wildcards sort before text.
	switch a {
	case oneNonDot, anyNonDots:
		return b != '.'
	case oneByte, anyBytes:
		return true
	default:
		return a == b
	}
}

// MaxSteps is a second or two of comparing templates.
const MaxSteps = 1 << 28

// conflicts calls found with the indexes of each two patterns that could render the same namespace and name, until
// it returns false. The result is false if comparing them all would take more than steps.
func conflicts(steps int64, patterns []Pattern, found func(first, second int) bool) bool {
	namespaces, names := make([]string, len(patterns)), make([]string, len(patterns))
	for i, p := range patterns {
		namespaces[i], names[i] = p.Namespace.glob(), p.Name.glob()
	}
	// Two globs overlap only if the literal start of one begins the other's, and likewise their ends.
	// Whichever of these tests leaves the fewest pairs saves comparing all with all.
	candidates := slices.MinFunc([]affixIndex{
		indexAffixes(names, literalStart), indexAffixes(names, literalEnd),
		indexAffixes(namespaces, literalStart), indexAffixes(namespaces, literalEnd),
	}, func(a, b affixIndex) int { return a.pairs - b.pairs })

	budget := stepBudget(steps)
	for position, i := range candidates.order {
		for _, j := range candidates.order[position+1 : candidates.end[position]] {
			conflict := budget.overlap(namespaces[i], namespaces[j]) && budget.overlap(names[i], names[j])
			if budget < 0 {
				return false
			}
			if conflict && !found(min(i, j), max(i, j)) {
				return true
			}
		}
	}
	return true
}

// affixIndex sorts globs by an affix. Those whose affix begins with that of order[p] are order[p:end[p]].
type affixIndex struct {
	order, end []int
	pairs      int
}

func indexAffixes(globs []string, affixOf func(string) string) affixIndex {
	index := affixIndex{order: make([]int, len(globs)), end: make([]int, len(globs))}
	affixes := make([]string, len(globs))
	for i, glob := range globs {
		index.order[i], affixes[i] = i, affixOf(glob)
	}
	slices.SortStableFunc(index.order, func(i, j int) int { return strings.Compare(affixes[i], affixes[j]) })
	for position, i := range index.order {
		later := index.order[position+1:]
		run := sort.Search(len(later), func(k int) bool { return !strings.HasPrefix(affixes[later[k]], affixes[i]) })
		index.end[position] = position + 1 + run
		index.pairs += run
	}
	return index
}

func literalStart(glob string) string {
	if i := strings.IndexAny(glob, wildcards); i >= 0 {
		return glob[:i]
	}
	return glob + "$"
}

func literalEnd(glob string) string {
	reversed := []byte(glob)
	slices.Reverse(reversed)
	return literalStart(string(reversed))
}
