package target

import "k8s.io/client-go/util/workqueue"

// newChangeQueue returns the queue of targets to decide on. Namespaces take turns in it, since a decision has to
// digest the content, and one edit can change a thousand large targets.
func newChangeQueue() workqueue.TypedDelayingInterface[key] {
	return workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{
		Queue: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Queue: &roundRobin{keys: map[string][]key{}}}),
	})
}

// roundRobin is a workqueue.Queue.
type roundRobin struct {
	turns []string
	keys  map[string][]key
	count int
}

func (*roundRobin) Touch(key)  {}
func (r *roundRobin) Len() int { return r.count }

func (r *roundRobin) Push(k key) {
	if r.keys[k.namespace] == nil {
		r.turns = append(r.turns, k.namespace)
	}
	r.keys[k.namespace], r.count = append(r.keys[k.namespace], k), r.count+1
}

func (r *roundRobin) Pop() key {
	namespace := r.turns[0]
	keys := r.keys[namespace]
	if r.turns, r.count = r.turns[1:], r.count-1; len(keys) == 1 {
		delete(r.keys, namespace)
	} else {
		r.turns, r.keys[namespace] = append(r.turns, namespace), keys[1:]
	}
	return keys[0]
}
