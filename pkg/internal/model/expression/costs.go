package expression

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// elementSteps is for an element that a call makes, which takes more memory than one that it reads.
const elementSteps = 4

// chargeCall charges for all of the arguments, which bounds the time and the result of most functions.
func (m *meter) chargeCall(function string, args []ref.Val) {
	if steps, isShallow := shallowCost(function, args); isShallow {
		m.charge(1 + steps)
		return
	}
	var whole [2]int64
	for i, arg := range args {
		if steps := m.chargeWhole(arg); i < len(whole) {
			whole[i] = steps
		}
	}
	if strings.HasPrefix(function, "sets.") {
		m.charge(whole[0]*sizeOf(args[1]) + whole[1]*sizeOf(args[0]))
	}
	m.charge(furtherCost(function, args, whole[0]))
}

// shallowCost is for the calls that do not look into the lists and maps that they are given.
func shallowCost(function string, args []ref.Val) (steps int64, isShallow bool) {
	if len(args) == 0 {
		return 0, true
	}
	_, isCollection := args[0].(traits.Iterable)
	switch function {
	case rangeFunction, "dyn", "type", "optional.of", "hasValue", "value":
		return 0, true
	case "size", "first", "last":
		return 0, isCollection
	case operators.In:
		_, isMap := args[1].(traits.Mapper)
		return int64(len(textOf(args, 0))) / bytesPerStep, isMap
	case "cel.@mapInsert":
		return elementSteps * (1 + sizeOf(args[1])), true
	case operators.Add:
		if _, isResultOfLoop := args[0].(traits.MutableLister); isResultOfLoop {
			return elementSteps * sizeOf(args[1]), true
		}
		return sizeOf(args[0]) + sizeOf(args[1]), isCollection
	default:
		return 0, false
	}
}

var (
	precisions  = regexp.MustCompile(`%\.(\d+)`)
	exponents   = regexp.MustCompile(`[eE][+-]?(\d+)`)
	repetitions = regexp.MustCompile(`(\d+),?}`)
	// mayRescan matches the patterns with which findAll can read the rest of the text again for each match.
	mayRescan = regexp.MustCompile(`\||\)[?*{]`)
	// foldsCase matches a pattern with the flag i, and rangeEnds the ends of its ranges that are not ASCII.
	foldsCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	rangeEnds = regexp.MustCompile(`-(?:\\x\{([[:xdigit:]]+)}|([^\x00-\x7f]))`)

	patternFunctions = []string{"matches", "find", "findAll"}
)

// classSteps is for the character classes that take far longer to compile than their length suggests. A Unicode class
// has hundreds of ranges, and the case of a range is folded one code point at a time.
func classSteps(pattern string) int64 {
	const unicodeClassSteps, pointsPerStep, lastFoldedPoint = 200, 10, 0x1e943
	steps := unicodeClassSteps * int64(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	if !strings.Contains(pattern, "-") || !foldsCase.MatchString(pattern) {
		return steps
	}
	for _, end := range rangeEnds.FindAllStringSubmatch(pattern, -1) {
		point, _ := strconv.ParseInt(end[1], 16, 32)
		if end[2] != "" {
			point = int64([]rune(end[2])[0])
		}
		steps += min(point, lastFoldedPoint) / pointsPerStep
	}
	return steps
}

// furtherCost is for the functions whose time or result can be far more than their arguments.
func furtherCost(function string, args []ref.Val, firstSteps int64) int64 {
	text, other := textOf(args, 0), textOf(args, 1)
	length := int64(len(text))
	switch function {
	case "lists.range":
		count, _ := args[0].(types.Int)
		return elementSteps * min(int64(count), maxSteps)
	case "sort", "@sortByAssociatedKeys", "flatten":
		return elementSteps * firstSteps
	case "join":
		return sizeOf(args[0]) * int64(len(other)) / bytesPerStep
	case "split":
		return elementSteps * int64(strings.Count(text, other))
	case "replace":
		return int64(strings.Count(text, other)) * int64(len(textOf(args, 2))) / bytesPerStep
	case "indexOf", "lastIndexOf":
		return length * int64(len(other)) / (4 * bytesPerStep)
	case "format":
		return sumOf(precisions, text)
	case "quantity", "isQuantity":
		digits := length + sumOf(exponents, text)
		return digits * digits / bytesPerStep
	case "matches", "find", "findAll":
		const maxRepetitions, compilingSteps = 1000, 8 * bytesPerStep
		instructions := int64(len(other)) * productOf(repetitions, other, maxRepetitions)
		if function == "findAll" && mayRescan.MatchString(other) {
			length = min(length*length/2, maxSteps*bytesPerStep)
		}
		return classSteps(other) + instructions*(compilingSteps+length)/bytesPerStep
	default:
		return 0
	}
}

func textOf(args []ref.Val, i int) string {
	if i >= len(args) {
		return ""
	}
	text, _ := args[i].(types.String)
	return string(text)
}

// sizeOf returns the length of a list or a map, and 0 for anything else.
func sizeOf(value ref.Val) int64 {
	if _, isCollection := value.(traits.Iterable); !isCollection {
		return 0
	}
	return int64(value.(traits.Sizer).Size().(types.Int))
}

func numbersIn(pattern *regexp.Regexp, text string) (numbers []int64) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseInt(match[1], 10, 32) // One that is too large gives the largest.
		numbers = append(numbers, number)
	}
	return numbers
}

func sumOf(pattern *regexp.Regexp, text string) (sum int64) {
	for _, number := range numbersIn(pattern, text) {
		sum = min(sum+number, maxSteps)
	}
	return sum
}

func productOf(pattern *regexp.Regexp, text string, limit int64) int64 {
	product := int64(1)
	for _, number := range numbersIn(pattern, text) {
		product = min(product*max(number, 1), limit)
	}
	return product
}

// distinct takes linear time, where the stock one compares each element with all before it.
func (m *meter) distinct(value ref.Val) ref.Val {
	list, isList := value.(traits.Lister)
	if !isList {
		return types.NoSuchOverloadErr()
	}
	var kept []ref.Val
	var text []byte
	// Equal values have equal JSON. Those that have none share one entry.
	byText := map[string][]ref.Val{}
	for each := list.Iterator(); each.HasNext() == types.True; {
		element := each.Next()
		text, _ = appendJSON(text[:0], element)
		alike := byText[string(text)]
		m.charge(elementSteps + int64(len(alike))*int64(1+len(text)/bytesPerStep))
		if !slices.ContainsFunc(alike, func(other ref.Val) bool { return other.Equal(element) == types.True }) {
			kept, byText[string(text)] = append(kept, element), append(alike, element)
		}
	}
	return types.NewRefValList(types.DefaultTypeAdapter, kept)
}

// rangeOver returns what a loop iterates over: a map in the order of its keys, and each turn paid for.
func (m *meter) rangeOver(value ref.Val, turnSteps int64) ref.Val {
	switch value := value.(type) {
	case traits.Mapper:
		m.charge(elementSteps * sizeOf(value))
		return meteredMap{value, turns{types.NewRefValList(types.DefaultTypeAdapter, sortedKeys(value)), m, turnSteps}}
	case traits.Lister:
		return meteredList{value, turns{value, m, turnSteps}}
	default:
		return types.NoSuchOverloadErr()
	}
}

type turns struct {
	over  traits.Iterable
	meter *meter
	steps int64
}

type meteredMap struct {
	traits.Mapper
	turns turns
}

func (r meteredMap) Iterator() traits.Iterator {
	return meteredIterator{r.turns.over.Iterator(), r.turns}
}

type meteredList struct {
	traits.Lister
	turns turns
}

func (r meteredList) Iterator() traits.Iterator {
	return meteredIterator{r.turns.over.Iterator(), r.turns}
}

type meteredIterator struct {
	traits.Iterator
	turns turns
}

func (i meteredIterator) Next() ref.Val {
	element := i.Iterator.Next()
	text, _ := element.(types.String) // It may be used as a key, which reads all of it.
	i.turns.meter.charge(i.turns.steps + int64(len(text))/bytesPerStep)
	return element
}
