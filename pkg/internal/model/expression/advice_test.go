package expression

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/internal/model/payload"
)

func resultOf(text string) string {
	program, err := Compile(text, Field)
	var result []byte
	if err == nil {
		object := payload.Value(`{"memory":"16Gi","share":0.5,"whole":1}`)
		result, _, err = OnSource(object, nil, nil).AppendField(nil, program)
	}
	if err != nil {
		return err.Error()
	}
	return string(result)
}

func TestANumberThatHappensToBeWholeIsStillANumber(t *testing.T) {
	for text, want := range map[string]string{
		"object.share * 100.0": "50", "object.whole * 100.0": "100", "object.share * 100": "50",
		"1.5 - object.whole": "0.5", "object.whole + object.share": "1.5", "object.whole / 4.0": "0.25",
		"object.whole / 4": "0",
	} {
		assert.Equal(t, want, resultOf(text), text)
	}
}

func TestValuesOfTheLibrariesConvertToText(t *testing.T) {
	for text, want := range map[string]string{
		"quantity(object.memory)": "16Gi", "semver('1.2.3')": "1.2.3", "url('https://a.example/b')": "https://a.example/b",
		"ip('192.0.2.1')": "192.0.2.1", "cidr('192.0.2.0/24')": "192.0.2.0/24",
	} {
		assert.Contains(t, resultOf(text), "with string()")
		assert.Equal(t, `"`+want+`"`, resultOf("string("+text+")"))
		assert.Equal(t, `["`+want+`"]`, resultOf("dyn(["+text+"]).map(v, string(v))"))
	}
}

func TestTheAdviceOfAnErrorWorks(t *testing.T) {
	for _, test := range []struct{ text, advice, followed, want string }{
		{"{1: 'a'}", "string()", "{string(1): 'a'}", `{"1":"a"}`},
		{"size(object.memory) * 0.5", "double()", "double(size(object.memory)) * 0.5", "2"},
		{"self.whole", "object and cluster", "object.whole", "1"},
	} {
		assert.Contains(t, resultOf(test.text), test.advice)
		assert.Equal(t, test.want, resultOf(test.followed))
	}
	assert.Contains(t, resultOf("type(1)"), "not JSON")
}
