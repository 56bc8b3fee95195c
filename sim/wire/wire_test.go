package wire_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/edged/edged/sim/wire"
)

// connect returns both ends of a connection from a to b, which arrives at host.
func connect(t *testing.T, n *wire.Network, host string) (near, far net.Conn) {
	t.Helper()
	t.Cleanup(n.Close)
	l, err := n.Listen(host)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	accepted := make(chan net.Conn, 1)
	go func() {
		c, _ := l.Accept()
		accepted <- c
	}()
	if near, err = n.Dial(t.Context(), "a", "b"); err != nil {
		t.Fatal(err)
	}
	return near, <-accepted
}

// carry writes data and hangs up, and returns what arrives and how long that takes.
func carry(from, to net.Conn, data []byte) ([]byte, time.Duration) {
	start := time.Now()
	go func() {
		_, _ = from.Write(data) // what arrives will tell
		from.Close()
	}()
	got, _ := io.ReadAll(to)
	return got, time.Since(start)
}

var data = bytes.Repeat([]byte("0123456789"), 10_000)

func TestDelayAndBandwidthAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := connect(t, wire.New(wire.Options{Delay: 300 * time.Millisecond, Bandwidth: 50_000}), "b")
		if got, took := carry(far, near, data); !bytes.Equal(got, data) || took != 2300*time.Millisecond {
			t.Errorf("%d bytes took %v, want all in 2.3s", len(got), took)
		}
	})
}

func TestAPartitionHoldsDataAndCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := wire.New(wire.Options{})
		near, far := connect(t, n, "b")
		time.AfterFunc(time.Minute, n.Partition("a"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := n.Dial(ctx, "b", "a"); err == nil || ctx.Err() == nil {
			t.Errorf("a call across the partition did not wait: %v", err)
		}
		if got, took := carry(near, far, data); !bytes.Equal(got, data) || took != 59*time.Second {
			t.Errorf("%d bytes took %v, want all when it heals", len(got), took)
		}
	})
}

func TestACutLosesWhatIsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := wire.New(wire.Options{Delay: time.Second})
		near, far := connect(t, n, "b")
		time.AfterFunc(time.Millisecond, func() { n.Cut("b") })
		if got, _ := carry(near, far, data); len(got) > 0 {
			t.Errorf("%d bytes arrived", len(got))
		}
	})
}

func TestAGarbledEndNeedsNoTimeToFinishItsWrite(t *testing.T) {
	for _, atNear := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			n := wire.New(wire.Options{Bandwidth: 1000})
			victim, other := connect(t, n, "b")
			if !atNear {
				victim, other = other, victim
			}
			written := make(chan time.Time)
			go func() {
				_, _ = victim.Write(data) // only its end matters
				written <- time.Now()
			}()
			time.Sleep(time.Second / 20)
			n.Garble("b")
			if _, err := other.Write([]byte{0}); err != nil {
				t.Fatal(err)
			}
			if _, err := victim.Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
			garbled := time.Now()
			if took := (<-written).Sub(garbled); took > 0 {
				t.Errorf("the write went on for %v", took)
			}
		})
	}
}

func TestDivertedAndGarbledOnLoopback(t *testing.T) {
	n := wire.New(wire.Options{Loopback: true})
	n.Divert("b", "c")
	near, far := connect(t, n, "c")
	defer far.Close()
	n.Garble("c")
	if got, _ := carry(near, far, data); len(got) != len(data) || bytes.Equal(got, data) {
		t.Errorf("%d bytes arrived, want all with one changed", len(got))
	}
}
