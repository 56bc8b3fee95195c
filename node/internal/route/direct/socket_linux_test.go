package direct

import (
	"context"
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/internal/peers"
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
