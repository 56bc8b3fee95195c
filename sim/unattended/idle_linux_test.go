package unattended_test

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// packets returns, by the kernel's count, how many TCP segments have crossed
// the link's busier side. Keepalives and bare acknowledgements are among them.
func (l *link) packets(t *testing.T) (n int) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.conns) != 2 {
		t.Fatalf("the gateway has connected %d times", len(l.conns)/2)
	}
	for _, conn := range l.conns {
		raw, err := conn.SyscallConn()
		check(t, err)
		check(t, raw.Control(func(fd uintptr) {
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			check(t, err)
			n = max(n, int(info.Segs_in+info.Segs_out))
		}))
	}
	return n
}

func TestIdleGatewayBehindNATUsesLittle(t *testing.T) {
	if !*long {
		t.Skip("it idles for 20 minutes at the default settings; node's tests cover a simulated day")
	}
	const (
		idle    = 20 * time.Minute
		headers = 40 + 32 // IPv6, and TCP with timestamps
	)
	t.Parallel()
	cam, hub := newPair(t)
	l, dir := newLedger(t), t.TempDir()
	l.accept(hub.ctl("send", "--wait", "--to", "cam", l.put(dir, l.noise(100)).path))
	bytes, packets := hub.link.count(), hub.link.packets(t)
	time.Sleep(idle)
	bytes, packets = hub.link.count()-bytes, hub.link.packets(t)-packets
	daily := (bytes + packets*headers) * int(24*time.Hour/idle)
	if t.Logf("%d bytes in %d packets over %v: %d bytes a day with headers", bytes, packets, idle, daily); daily >= 1_000_000 {
		t.Error("the limit is 1 MB")
	}
	l.accept(hub.ctl("send", "--wait", "--to", "cam", l.put(dir, l.noise(100)).path))
	l.balance(hub, cam)
}
