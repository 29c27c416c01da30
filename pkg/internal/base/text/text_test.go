package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCutsKeepTheLimitAndWholeCharacters(t *testing.T) {
	assert.Equal(t, "abcdefg", Cut("abcdefg", 7))
	assert.Equal(t, "abcd...", Cut("abcdefgh", 7))
	assert.Equal(t, "aä...", Cut("aäääää", 7))
	assert.Equal(t, "ab", Cut("a\xffb", 7))
	assert.Equal(t, "abcdefg", CutMiddle("abcdefg", 7))
	assert.Equal(t, "ab...gh", CutMiddle("abcdefgh", 7))
	assert.Equal(t, "a...z", CutMiddle("aääääz", 7))
}
