package replica

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// sharedPosition lets concurrent gets share questions for the position of a whole resource.
// Unlike singleflight, it never gives a get an answer that was asked for before the get arrived.
type sharedPosition struct {
	ask func() (position, *apierrors.StatusError)

	// mu guards the fields below.
	mu      sync.Mutex
	next    *positionCall
	running bool
}

type positionCall struct {
	done    chan struct{}
	answer  position
	refusal *apierrors.StatusError
}

func (s *sharedPosition) get() (position, *apierrors.StatusError) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &positionCall{done: make(chan struct{})}
	}
	call := s.next
	if !s.running {
		s.running = true
		go s.run()
	}
	s.mu.Unlock()
	<-call.done
	return call.answer, call.refusal
}

func (s *sharedPosition) run() {
	for {
		s.mu.Lock()
		call := s.next
		s.next, s.running = nil, call != nil
		s.mu.Unlock()
		if call == nil {
			return
		}
		call.answer, call.refusal = s.ask()
		close(call.done)
	}
}

// positionStream asks its questions within one long request, which costs both replicas far less than a request for
// each. It is for one goroutine at a time.
type positionStream struct {
	leader   *leader
	resource string
	// These are set while the request is open.
	questions io.Writer
	answers   *json.Decoder
	end       context.CancelFunc
}

func (s *positionStream) ask() (answer position, refusal *apierrors.StatusError) {
	if s.answers == nil {
		if refusal = s.open(); s.answers == nil {
			return position{}, refusal
		}
	}
	defer time.AfterFunc(positionTimeout, s.end).Stop()
	if _, err := s.questions.Write([]byte{'?'}); err != nil || s.answers.Decode(&answer) != nil {
		s.end()
		s.answers = nil
		return position{}, errNotServing
	}
	return answer, nil
}

func (s *positionStream) open() *apierrors.StatusError {
	ctx, end := context.WithCancel(s.leader.current)
	defer time.AfterFunc(positionTimeout, end).Stop()
	body, questions := io.Pipe()
	context.AfterFunc(ctx, func() { _ = body.Close() })
	answers, refusal := s.leader.requestPosition(ctx, s.resource, url.Values{"watch": {"true"}}, body)
	if answers == nil {
		end()
		return refusal
	}
	context.AfterFunc(ctx, func() { _ = answers.Close() })
	s.questions, s.answers, s.end = questions, json.NewDecoder(answers), end
	return nil
}
