package controller

// keyQueue is first in, first out, and holds a key once. It gives its memory back when it is empty.
type keyQueue struct {
	keys   []string
	queued map[string]struct{}
}

func (q *keyQueue) push(key string) {
	if q.queued == nil {
		q.queued = map[string]struct{}{}
	}
	if _, found := q.queued[key]; !found {
		q.queued[key], q.keys = struct{}{}, append(q.keys, key)
	}
}

func (q *keyQueue) pop() (key string, found bool) {
	if len(q.keys) == 0 {
		*q = keyQueue{}
		return "", false
	}
	key, q.keys = q.keys[0], q.keys[1:]
	delete(q.queued, key)
	return key, true
}
