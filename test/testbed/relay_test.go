package testbed

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRelayRefusesAndComesBackOnTheSameAddress(t *testing.T) {
	relay, conn := relayToEcho(t)

	relay.Refuse()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	_, err = net.Dial("tcp", relay.Address())
	require.ErrorIs(t, err, syscall.ECONNREFUSED)

	require.NoError(t, relay.Pass())
	require.NoError(t, echo(dial(t, relay), time.Minute))
}

func TestRelayHangsOldAndNewConnectionsSilently(t *testing.T) {
	relay, conn := relayToEcho(t)

	require.NoError(t, relay.Hang())
	require.ErrorIs(t, echo(conn, 100*time.Millisecond), os.ErrDeadlineExceeded)
	require.ErrorIs(t, echo(dial(t, relay), 100*time.Millisecond), os.ErrDeadlineExceeded)

	require.NoError(t, relay.Pass())
	require.NoError(t, echo(conn, time.Minute))
}

func TestRelayCountsOnlyWhatTheTargetSends(t *testing.T) {
	relay, _ := relayToEcho(t)

	require.NoError(t, echo(dial(t, relay), time.Minute))
	require.EqualValues(t, 2, relay.Answered(), "one byte on each of two connections")
}

// relayToEcho returns a relay to an echo server, and a working connection through it.
func relayToEcho(t *testing.T) (*Relay, net.Conn) {
	listener, err := net.Listen("tcp", loopback+":0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	relay, err := StartRelay(listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(relay.Stop)
	conn := dial(t, relay)
	require.NoError(t, echo(conn, time.Minute))
	return relay, conn
}

func dial(t *testing.T, relay *Relay) net.Conn {
	conn, err := net.Dial("tcp", relay.Address())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func echo(conn net.Conn, timeout time.Duration) error {
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	if _, err := conn.Write([]byte{1}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}
