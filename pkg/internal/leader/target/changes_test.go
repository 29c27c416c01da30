package target

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANamespaceWithManyChangesDelaysAnotherByOne(t *testing.T) {
	queue := newChangeQueue()
	defer queue.ShutDown()
	for i := range 100 {
		queue.Add(key{scope{namespace: "busy"}, fmt.Sprint(i)})
	}
	queue.Add(key{scope{namespace: "quiet"}, "own"})
	var names []string
	for range 3 {
		next, _ := queue.Get()
		names = append(names, next.name)
	}
	assert.Equal(t, []string{"0", "own", "1"}, names)
}
