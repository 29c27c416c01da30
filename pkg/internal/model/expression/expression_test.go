package expression

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.io/inputmirror/pkg/internal/model/payload"
)

const sample = `{"data":{"a":"1","b\u003c":"hidden-value","ca.crt":"aGk="},"empty":{},"large":9007199254740993,` +
	`"list":[3,1,2,1.0],"none":null,"ratio":0.5,"time":"2027-01-02T03:04:05Z"}`

func field(t *testing.T, text, object string) (string, error) {
	t.Helper()
	program, err := Compile(text, Field)
	require.NoError(t, err, text)
	run := OnSource(payload.Value(object), payload.Value(`{"labels":{"env":"prod"},"name":"east"}`), nil)
	result, _, err := run.AppendField(nil, program)
	return string(result), err
}

func TestResults(t *testing.T) {
	for text, want := range map[string]string{
		"object": sample, "object.large": "9007199254740993", "object.ratio * 2.0": "1", "object.none": "",
		"optional.of(null)": "", "object.data[object.data.map(k, k)[0]]": `"1"`,
		"object.?nothing": "", "object.?nothing.orValue(7)": "7", "has(object.data.a) && !has(object.data.z)": "true",
		"cluster.name + '/' + cluster.labels.env": `"east/prod"`, "'a' in object.data": "true",
		"object.data['b<'].size()": "12", "object.data.map(k, k)": `["a","b\u003c","ca.crt"]`,
		"string(base64.decode(object.data['ca.crt']))": `"hi"`, "object.list.distinct()": "[3,1,2]",
		"object.empty == {} && object.data != {'a': '1'} && {} == object.empty":       "true",
		"{'z': 1, 'm': [2], 'a': object.empty}":                                       `{"a":{},"m":[2],"z":1}`,
		"{'z': 1, 'y': 2, 'x': 3, 'w': 4}.transformMap(k, v, v * 2).map(k, k).join()": `"wxyz"`,
		"{'z': 1, 'y': 2, 'x': 3}.transformList(k, v, v)":                             "[3,2,1]",
		"object.list.transformList(i, v, i)":                                          "[0,1,2,3]",
		"[{'n': 2}, {'n': 1}].sortBy(e, e.n)":                                         `[{"n":1},{"n":2}]`,
		"[[3], [1, 2]].flatten().sort().sum()":                                        "6",
		"timestamp(object.time) + duration('1h')":                                     `"2027-01-02T04:04:05Z"`,
		"timestamp(object.time).getFullYear()":                                        "2027",

		"quantity('1Gi').isGreaterThan(quantity('1M')) && cidr('10.0.0.0/8').containsIP('10.1.1.1')":     "true",
		"semver('1.2.3').minor() + url('https://a:1/').getPort().size()":                                 "3",
		"'a1b22'.findAll('[0-9]+') + ['%s'.format([object.data.a])]":                                     `["1","22","1"]`,
		"sets.contains(object.list, [1]) && object.time.matches('^2027') && object.time.startsWith('2')": "true",
		"object.list.exists(n, n > 2) ? object.?data.a.optMap(a, a + '!') : optional.none()":             `"1!"`,
	} {
		got, err := field(t, text, sample)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestAFailureHasItsPositionAndNoValueOfTheSource(t *testing.T) {
	for text, want := range map[string]string{
		"object.data.z": "no such key: z", "1 +\n  object.data": "^1:3: no such overload$",
		"1 +\n  (2 * object.data)":       "^2:6: no such overload$",
		"object.data[object.data['b<']]": "no such key$", "object.list[object.large]": "index out of bounds$",
		"int(object.data['b<'])":                  "type conversion error$",
		"quantity(object.data['b<']).isInteger()": "1:9: a function refused",
		"timestamp(object.data['b<'])":            `^1:10: [a-z ]+$`, "quantity('1')": "not JSON", "{1: 2}": "not JSON",
		"object.ratio / 0.0": "not finite",
	} {
		_, err := field(t, text, sample)
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error(), text)
		assert.NotRegexp(t, "hidden|9007", err.Error())
	}
}

func TestWhatDoesNotCompile(t *testing.T) {
	for text, want := range map[string]string{
		"object.a +": "1:11: Syntax error", "true &&\n  objet.a": "2:3: undeclared reference to 'objet'; the variables are",
		"object.a.matches('(')": "1:18: invalid",
		"'text'":                "must be true or false", strings.Repeat(" ", MaxLength) + "true": "at most",
		"object.?a" + strings.Repeat(".optMap(x, {x: x})", 30): "at most", "": "1:1",
	} {
		_, err := Compile(text, Test)
		assert.ErrorContains(t, err, want)
	}
	_, err := Compile("object.a", MergedField)
	assert.ErrorContains(t, err, "sees only items")
}

// Each would take minutes, or gigabytes, if it were charged after it ran.
func TestWhatIsTooCostly(t *testing.T) {
	object := `{"text":"` + strings.Repeat("a", 200000) + `"}`
	for _, text := range []string{
		"lists.range(900000).distinct()",
		"lists.range(3000).all(a, lists.range(3000).all(b, true))",
		"[lists.range(5000)].all(l, l.all(a, l.all(b, l.all(c, true))))",
		"[lists.range(5000)].all(l, sets.intersects(l, l.map(n, -1 - n)))",
		"[1]" + strings.Repeat(".map(x, [x, x])", 60),
		"[1]" + strings.Repeat(".map(x, {'a': x, 'b': x})", 60) + " == []",
		"[[1]]" + strings.Repeat(".map(x, x + x)", 60) + ".size()",
		"['a']" + strings.Repeat(".map(x, x + x)", 60) + ".size()",
		"object.text.replace('a', object.text)", "lists.range(9000).map(n, '').join(object.text)",
		"object.text.indexOf(object.text.substring(100000) + 'b')", "object.text.findAll('a*b|a')",
		"object.text.matches('(a{30}){30}(a?){900}b')", "'%.2000000000f'.format([1.0])",
		"quantity('1e2000000000').isLessThan(quantity('1'))",
		"lists.range(9000).map(n, quantity(string(n))).distinct().size()",
		"lists.range(900000).size() > 0 || true",
		"lists.range(1000).all(i, has({object.text: true, 'a': true}.a))",
		"lists.range(1000).all(i, !{'a': 1}[?object.text].hasValue())",
	} {
		_, err := field(t, text, object)
		assert.Equal(t, ErrTooCostly, err, text)
	}
}

func TestACostlySourceFailsAlone(t *testing.T) {
	program, err := Compile("lists.range(object.n).size() > 0", Test)
	require.NoError(t, err)
	passes := func(n int) bool {
		run := OnSource(fmt.Appendf(nil, `{"n":%d}`, n), nil, nil)
		passed, _ := run.Test(program)
		return passed
	}
	for range 20 {
		require.False(t, passes(maxSteps))
	}
	assert.True(t, passes(quickSteps))
}

func TestTenThousandItemsFit(t *testing.T) {
	items := make([]string, 10000)
	for i := range items {
		items[i] = fmt.Sprintf(`{"cluster":"c","object":{"spec":{"template":{"spec":{"containers":`+
			`[{"image":"web:%05d"},{"image":"proxy"}]}}}}}`, len(items)-i)
	}
	program, err := Compile(
		"items.map(i, i.object.spec.template.spec.containers.map(c, c.image)).flatten().distinct().sort()", MergedField)
	require.NoError(t, err)
	run := OnItems(payload.Value("["+strings.Join(items, ",")+"]"), nil)
	result, _, err := run.AppendField(nil, program)
	require.NoError(t, err)
	assert.Equal(t, len(items), strings.Count(string(result), "web:"))
	assert.Regexp(t, `^\["proxy","web:00001",`, string(result[:40]))
}
