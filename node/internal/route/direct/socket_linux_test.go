package direct

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
)

func TestAcceptedSocketHasNoUserTimeout(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	hub := newHub(t, nil)
	hub.listen = func() (net.Listener, error) { return listener, nil }
	camera := newCamera(t, nil, "camera", identity.Generate(), hub)
	camera.opt.Dial = func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	}
	must(t, hub.opt.Peers.Add(peers.Peer{Name: "camera", ID: camera.id()}))
	hub.start()
	camera.start()
	must(t, hub.conn().socket.tcp.Control(func(fd uintptr) {
		if ms, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT); ms != 0 || err != nil {
			t.Errorf("TCP_USER_TIMEOUT is %d ms: %v", ms, err)
		}
	}))
}

func TestKernelHoldsLittleThatIsUnsent(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	raw, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	reader, err := listener.Accept()
	must(t, err)
	defer reader.Close()
	s := new(Manager).newSocket(raw)
	defer s.Close()

	const records = 200
	go func() {
		for small := make([]byte, 512); ; {
			if _, err := reader.Read(small); err != nil {
				return
			}
		}
	}()
	most := 0
	for range records {
		_, err := s.Write(make([]byte, maxPayload))
		must(t, err)
		must(t, s.tcp.Control(func(fd uintptr) {
			unsent, _ := unix.IoctlGetInt(int(fd), unix.SIOCOUTQNSD)
			most = max(most, unsent)
		}))
	}
	if most > maxUnsent+maxPayload {
		t.Errorf("%d bytes waited in the kernel", most)
	}
}

// meteredPair returns a socket under an allowance, and its other end.
func meteredPair(t *testing.T) (*socket, *net.TCPConn) {
	store, err := db.Open(t.TempDir(), db.Options{})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	account, err := allowance.Open(allowance.Options{DB: store, Now: time.Now, Synchronized: func() bool { return false }})
	must(t, err)
	account.Set(1<<30, 1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	raw, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	far, err := listener.Accept()
	must(t, err)
	t.Cleanup(func() { far.Close() })
	return (&Manager{opt: Options{Allowance: account}}).newSocket(raw), far.(*net.TCPConn)
}

func TestAllowanceCountsWhatTCPSendsAgain(t *testing.T) {
	const size = 10_000
	s, far := meteredPair(t)
	raw, err := far.SyscallConn()
	must(t, err)
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	must(t, raw.Control(func(fd uintptr) {
		must(t, unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll))
	}))
	_, err = s.Write(make([]byte, size))
	must(t, err)
	within(t, time.Minute, "TCP sends it again", func() (again bool) {
		must(t, s.tcp.Control(func(fd uintptr) { again = resentOn(int(fd)).packets > 0 }))
		return again
	})
	must(t, raw.Control(func(fd uintptr) { must(t, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0)) }))
	_, err = io.ReadFull(far, make([]byte, size))
	must(t, err)
	if s.Close(); s.allowance.Status().Used < allowance.WithHeaders(size)+size {
		t.Errorf("%d bytes are counted for %d that went at least twice", s.allowance.Status().Used, size)
	}
}

func TestAllowanceCountsWhatArrivedAndWasNeverRead(t *testing.T) {
	const size = 10_000
	s, far := meteredPair(t)
	_, err := far.Write(make([]byte, size))
	must(t, err)
	within(t, time.Minute, "it has arrived", func() (all bool) {
		must(t, s.tcp.Control(func(fd uintptr) { all = unreadOn(int(fd)) == size }))
		return all
	})
	if s.Close(); s.allowance.Status().Used < size {
		t.Errorf("%d bytes are counted", s.allowance.Status().Used)
	}
}
