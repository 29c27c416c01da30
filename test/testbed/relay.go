package testbed

import (
	"net"
	"sync"
	"sync/atomic"
)

// Relay forwards TCP connections on loopback, and can fail in the ways that a network does.
type Relay struct {
	target string
	port   *port
	// answered counts the bytes that came from the target.
	answered atomic.Int64

	mu       sync.Mutex
	changed  *sync.Cond
	hanging  bool
	listener net.Listener // nil while refusing
	conns    map[net.Conn]struct{}
}

// StartRelay starts a relay that passes traffic to the target address. The caller must Stop it.
func StartRelay(target string) (*Relay, error) {
	port, err := reservePort()
	if err != nil {
		return nil, err
	}
	r := &Relay{target: target, port: port, conns: map[net.Conn]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	if err := r.Pass(); err != nil {
		port.release()
		return nil, err
	}
	return r, nil
}

// Address is the relay's host and port, which stay the same in every mode.
func (r *Relay) Address() string {
	return r.port.address()
}

// Answered is how many bytes the target has sent through the relay.
func (r *Relay) Answered() int64 { return r.answered.Load() }

// Pass forwards traffic, including any that Hang held back.
func (r *Relay) Pass() error {
	return r.listen(false)
}

// Hang keeps connections open and accepts new ones, but delivers nothing in either direction.
func (r *Relay) Hang() error {
	return r.listen(true)
}

// Refuse resets the open connections and refuses new ones.
func (r *Relay) Refuse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listener != nil {
		r.listener.Close()
		r.listener = nil
	}
	for conn := range r.conns {
		reset(conn)
	}
	clear(r.conns)
	r.hanging = false
	r.changed.Broadcast()
}

// Stop closes every connection and gives up the port.
func (r *Relay) Stop() {
	r.Refuse()
	r.port.release()
}

func (r *Relay) listen(hanging bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hanging = hanging
	r.changed.Broadcast()
	if r.listener != nil {
		return nil
	}
	listener, err := net.Listen("tcp", r.Address())
	if err != nil {
		return err
	}
	r.listener = listener
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return nil
}

func (r *Relay) serve(client net.Conn) {
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		reset(client)
		return
	}
	r.track(client)
	r.track(server)
	go r.forward(client, server, &r.answered)
	r.forward(server, client, new(atomic.Int64))
}

// forward copies one direction until it ends, then closes the receiving side, which ends the other direction.
func (r *Relay) forward(to, from net.Conn, bytes *atomic.Int64) {
	defer r.drop(to)
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		bytes.Add(int64(n))
		r.waitWhileHanging()
		if _, writeErr := to.Write(buffer[:n]); readErr != nil || writeErr != nil {
			return
		}
	}
}

func (r *Relay) waitWhileHanging() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.hanging {
		r.changed.Wait()
	}
}

// track remembers a connection for Refuse, or resets it if Refuse came first.
func (r *Relay) track(conn net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listener == nil {
		reset(conn)
		return
	}
	r.conns[conn] = struct{}{}
}

func (r *Relay) drop(conn net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.conns, conn)
	conn.Close()
}

func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if the connection is closed already
	}
	conn.Close()
}
