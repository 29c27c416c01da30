package agent

import (
	"context"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const kbit = 1000 / 8

// inBubble empties every sync.Pool first, since x/net/http2 pools channels, and those cannot leave their bubble.
func inBubble(t *testing.T, test func(*testing.T)) {
	runtime.GC()
	runtime.GC()
	synctest.Test(t, test)
}

// link is a network that queues all that it is given, as the buffers of sockets and proxies do.
type link struct {
	bytesPerSecond int
	roundTrip      time.Duration
}

func (l link) carry(ctx context.Context, from, to net.Conn) {
	type packet struct {
		content []byte
		arrival time.Time
	}
	queue := make(chan packet, 1<<16)
	go func() {
		defer close(queue)
		for sent := time.Now(); ; {
			content := make([]byte, 4096)
			n, err := from.Read(content)
			if err != nil {
				return
			}
			sent = time.Now().Add(max(0, time.Until(sent)) + time.Duration(n)*time.Second/time.Duration(l.bytesPerSecond))
			queue <- packet{content[:n], sent.Add(l.roundTrip / 2)}
		}
	}()
	defer to.Close()
	for next := range queue {
		select {
		case <-time.After(time.Until(next.arrival)):
			_, _ = to.Write(next.content)
		case <-ctx.Done():
			return
		}
	}
}

type pipeListener chan net.Conn

func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
func (l pipeListener) Close() error   { close(l); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, isOpen := <-l; isOpen {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// attach opens a tunnel over the link. Its cluster has an endless /list, and a /watch that sends the events.
func (l link) attach(t *testing.T, events <-chan string) (get func(path string) io.Reader) {
	ctx, hub, listener := t.Context(), NewHub(), make(pipeListener, 1)
	agentEnd, nearAgent := net.Pipe()
	hubEnd, nearHub := net.Pipe()
	go l.carry(ctx, nearAgent, nearHub)
	go l.carry(ctx, nearHub, nearAgent)
	listener <- hubEnd
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		assert.Nil(t, hub.Attach(w, in.WithContext(ctx), "plant", true))
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })

	dial := func(context.Context, string, string) (net.Conn, error) { return agentEnd, nil }
	conn, _, err := websocket.Dial(ctx, "ws://host", &websocket.DialOptions{ //nolint:bodyclose // Dial closes it.
		HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dial}}, Subprotocols: []string{protocol},
	})
	require.NoError(t, err)
	go serveTunnel(ctx, conn, http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		for part := make([]byte, 32<<10); in.URL.Path == "/list" && in.Context().Err() == nil; {
			_, _ = w.Write(part)
		}
		for http.NewResponseController(w).Flush() == nil {
			select {
			case event := <-events:
				_, _ = io.WriteString(w, event)
			case <-in.Context().Done():
				return
			}
		}
	}))
	return func(path string) io.Reader {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://agent"+path, nil)
		require.NoError(t, err)
		response, err := hub.TunnelTo("plant").RoundTrip(request)
		require.NoError(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		return response.Body
	}
}

func TestListsDoNotHoldUpAnEventOnASlowLink(t *testing.T) {
	for name, test := range map[string]struct {
		link
		lists    int
		maxDelay time.Duration
	}{
		"one list":          {link{256 * kbit, 100 * time.Millisecond}, 1, 3 * time.Second},
		"four lists":        {link{256 * kbit, 100 * time.Millisecond}, 4, 4 * time.Second},
		"a long round trip": {link{256 * kbit, 2 * time.Second}, 1, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				events := make(chan string, 1)
				get := test.attach(t, events)
				watch := get("/watch")
				for range test.lists {
					list := get("/list")
					go func() { _, _ = io.Copy(io.Discard, list) }()
				}
				for range 10 {
					time.Sleep(7 * time.Second)
					sent := time.Now()
					events <- "edit"
					_, err := io.ReadFull(watch, make([]byte, len("edit")))
					require.NoError(t, err)
					require.Less(t, time.Since(sent), test.maxDelay)
				}
			})
		})
	}
}

func TestAListGetsMostOfALink(t *testing.T) {
	for name, test := range map[string]link{
		"slow":      {256 * kbit, 100 * time.Millisecond},
		"fast":      {10_000 * kbit, 50 * time.Millisecond},
		"satellite": {2000 * kbit, 600 * time.Millisecond},
		// The stream's window allows 42 Mbit/s here.
		"fast and far": {30_000 * kbit, 200 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				const fastest = 20 * time.Second
				list, began := test.attach(t, nil)("/list"), time.Now()
				_, err := io.CopyN(io.Discard, list, int64(test.bytesPerSecond)*int64(fastest.Seconds()))
				require.NoError(t, err)
				share := float64(fastest) / float64(time.Since(began))
				assert.Greater(t, share, 0.85)
			})
		})
	}
}
