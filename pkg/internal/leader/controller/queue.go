package controller

import "example.io/inputmirror/pkg/internal/base/share"

// keyQueue holds a key once. Each party has a lane that is first in, first out, and the lanes take turns.
// It gives its memory back when it is empty.
type keyQueue struct {
	lanes  map[share.Party][]string
	turns  []share.Party
	queued map[string]share.Party
}

func (q *keyQueue) has(key string) bool {
	_, found := q.queued[key]
	return found
}

func (q *keyQueue) isEmpty(party share.Party) bool { return len(q.lanes[party]) == 0 }

// push is for the platform, and for work that nobody asked for. It takes a key out of a tenant's lane.
func (q *keyQueue) push(key string) { q.pushFor(share.Platform, key) }

func (q *keyQueue) pushFor(party share.Party, key string) {
	if q.queued == nil {
		q.lanes, q.queued = map[share.Party][]string{}, map[string]share.Party{}
	}
	if in, found := q.queued[key]; found && (in == share.Platform || party != share.Platform) {
		return
	}
	if _, hasTurn := q.lanes[party]; !hasTurn {
		q.turns = append(q.turns, party)
	}
	q.queued[key], q.lanes[party] = party, append(q.lanes[party], key)
}

// nextTurn returns the party whose turn it is, or false if there is nothing to do.
func (q *keyQueue) nextTurn() (share.Party, bool) {
	for len(q.turns) > 0 {
		party := q.turns[0]
		if q.turns = q.turns[1:]; !q.isEmpty(party) {
			q.turns = append(q.turns, party)
			return party, true
		}
		delete(q.lanes, party)
	}
	*q = keyQueue{}
	return "", false
}

func (q *keyQueue) pop(party share.Party) (key string, found bool) {
	for !q.isEmpty(party) {
		key, q.lanes[party] = q.lanes[party][0], q.lanes[party][1:]
		if in, isQueued := q.queued[key]; isQueued && in == party {
			delete(q.queued, key)
			return key, true
		}
	}
	return "", false
}

// takeAll empties the queue, and returns the keys lane by lane.
func (q *keyQueue) takeAll() (keys []string) {
	for _, party := range q.turns {
		keys = append(keys, q.lanes[party]...)
	}
	*q = keyQueue{}
	return keys
}
