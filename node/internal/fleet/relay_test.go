package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/outbox"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// twoMembers returns two gateways that know each other and have no port.
func (w *world) twoMembers(receiver fleet.Settings) (a, b *gateway) {
	w.t.Helper()
	a, b = w.member("a"), w.memberWith("b", receiver)
	w.settle(a)
	return a, b
}

func TestNeverOnlineTogether(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	w.owner.stop()
	b.stop()
	file := noise(1, sized(1e6, 50e6))
	before := a.status().BytesOut
	s := reaches(t, a.send(b, "confidential.bin", file), outbox.Relayed)
	sent := a.status().BytesOut - before
	t.Logf("%d bytes took %d to the broker, and were counted as %d", len(file), sent, s.WireBytes)
	if sent > int64(len(file))*102/100 || s.WireBytes < sent*99/100 || s.WireBytes > sent*101/100 {
		t.Error("that is too much, or miscounted")
	}
	a.stop()

	stored := 0
	eachFile(t, w.servers[0].Data(), func(path string, content []byte) {
		stored += len(content)
		for _, secret := range [][]byte{[]byte("confidential"), []byte("office"), file[5000:5032]} {
			if bytes.Contains(content, secret) {
				t.Errorf("the broker can read %q in %s", secret, path)
			}
		}
	})
	if stored < len(file) {
		t.Fatalf("only %d bytes were searched", stored)
	}

	b.start()
	eventually(t, "b has the file", func() bool { return b.Inbox().Last() > 0 })
	w.emptied(b)
	b.stop()
	b.holds(map[string][]byte{"a/confidential.bin": file})

	a.start()
	a.drain()
	if stats := a.Peers().Stats(b.id); stats.Files != 1 {
		t.Errorf("a has %d receipts", stats.Files)
	}
	w.emptied(a)
	if n := len(w.parcels(b)); n > 0 {
		t.Errorf("a sent %d more envelopes", n)
	}
}

// pausing stops a link's first attempt after some parcels, until it is told to go on.
type pausing struct {
	delivery.Link
	*pause
}

type pause struct {
	mu            sync.Mutex
	left          int
	reached, goOn chan struct{}
}

func (p *pause) pass(m *peerv1.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.GetParcel() == nil {
		return
	}
	if p.left--; p.left == 0 {
		close(p.reached)
		<-p.goOn
	}
}

func (l pausing) Send(ctx context.Context, m *peerv1.Message) error {
	l.pass(m)
	return l.Link.Send(ctx, m)
}

func (l pausing) Receive() (*peerv1.Message, error) {
	m, err := l.Link.Receive()
	l.pass(m)
	return m, err
}

// pauseAt restarts a gateway so that it pauses at a parcel, sent or received.
func (g *gateway) pauseAt(parcel int) *pause {
	p := &pause{left: parcel, reached: make(chan struct{}), goOn: make(chan struct{})}
	g.stop()
	g.opt.Wrap = func(l delivery.Link) delivery.Link { return pausing{l, p} }
	g.start()
	g.opt.Wrap = nil
	return p
}

// Each server is killed in its turn, so that the leader and the one in use are among them.
func TestClusterLosesAServerInMidTransfer(t *testing.T) {
	w := newWorld(t, 3)
	a, b := w.twoMembers(fleet.Settings{})
	want := map[string][]byte{}
	for i, server := range w.servers[:sized(1, 3)] {
		p, name := a.pauseAt(8), fmt.Sprint("large-", i)
		want["a/"+name] = noise(byte(i), sized(1e6, 4e6))
		job := a.send(b, name, want["a/"+name])
		<-p.reached
		close(p.goOn)
		server.Kill()
		for j := range 5 {
			small := fmt.Sprint("small-", i, j)
			want["a/"+small] = noise(byte(10*i+j+10), 2000)
			a.send(b, small, want["a/"+small])
		}
		a.drain()
		t.Logf("without server %d, %d bytes cost %d in %d attempts", i+1, job.Status().Size, job.Status().WireBytes, job.Status().Attempts)
		server.Start()
	}
	b.holds(want)
	if got := a.Peers().Stats(b.id).Files; got != int64(len(want)) {
		t.Errorf("a has %d receipts for %d files", got, len(want))
	}
	w.emptied(b)
}

func TestKeyRotationWhileAFileWaits(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	want := map[string][]byte{}
	// After two rotations the key that the file is sealed to is gone, and it must be sent again.
	for rotations := 1; rotations <= 2; rotations++ {
		b.stop()
		name := fmt.Sprint("after-", rotations)
		want["a/"+name] = noise(byte(rotations), 200_000)
		job := a.send(b, name, want["a/"+name])
		reaches(t, job, outbox.Relayed)
		b.offline(func() {
			for range rotations {
				_, err := b.RotateKey()
				must(t, err)
			}
		})
		if s := reaches(t, job, outbox.Delivered); s.WireBytes/s.Size != int64(rotations) {
			t.Errorf("after %d rotations the file cost %d bytes", rotations, s.WireBytes)
		}
		eventually(t, "a has the new key", func() bool { return a.Peers().Key(b.id).Counter() == b.KeyCounter() })
	}
	b.holds(want)

	// A member that has never dealt with b finds the key in the bucket.
	w.asBroker(func(ctx context.Context, c *broker.Conn) error {
		key, err := c.Get(ctx, broker.Keys, b.id.String())
		if err == nil && !bytes.Equal(key, b.DB().SealKey().Public().Bytes()) {
			err = errors.New("the key is old")
		}
		return err
	})
}

func TestBrokerTampersWithEnvelopes(t *testing.T) {
	suite.Slow(t)
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	post := func(from, to *gateway, envelopes []broker.Entry) {
		w.asBroker(func(ctx context.Context, c *broker.Conn) (err error) {
			for _, e := range envelopes {
				if err := c.Post(ctx, from.id, to.id, broker.Files, e.Value); err != nil {
					return err
				}
			}
			return nil
		})
	}
	type envelopes = []broker.Entry
	want := map[string][]byte{}
	var history envelopes
	for i, c := range []struct {
		name     string
		tamper   func(envelopes) envelopes
		attempts int64
	}{
		{"repeated", func(l envelopes) envelopes { return slices.Concat(l[:2], l[1:], l) }, 1},
		{"altered", func(l envelopes) envelopes { l[1].Value[100] ^= 1; return l }, 2},
		{"cut", func(l envelopes) envelopes { l[1].Value = l[1].Value[:1000]; return l }, 2},
		{"swapped", func(l envelopes) envelopes { l[1], l[2] = l[2], l[1]; return l }, 2},
		{"headless", func(l envelopes) envelopes { return l[1:] }, 2},
	} {
		b.stop()
		want["a/"+c.name] = noise(byte(i), 250_000)
		job := a.send(b, c.name, want["a/"+c.name])
		reaches(t, job, outbox.Relayed)
		taken := w.parcels(b)
		history = append(history, w.parcels(b)...)
		w.asBroker(func(ctx context.Context, c *broker.Conn) error {
			return c.Discard(ctx, b.id, taken[len(taken)-1].Seq+1)
		})
		post(a, b, c.tamper(taken))
		b.start()
		if s := reaches(t, job, outbox.Delivered); s.WireBytes/s.Size != c.attempts {
			t.Errorf("%s: %d bytes were sent, want %d attempts' worth", c.name, s.WireBytes, c.attempts)
		}
		w.emptied(b)
	}
	b.logs("refused a relayed envelope")

	// All of it again, to a node that has forgotten the attempts, and in another member's name.
	b.stop()
	post(a, b, history)
	post(w.owner, b, history)
	b.start()
	w.emptied(b)
	b.holds(want)
	if p := a.peer(b); p.Points > 0 || a.Peers().Stats(b.id).Files != int64(len(want)) {
		t.Errorf("a gave b %d points, and counts %d deliveries", p.Points, a.Peers().Stats(b.id).Files)
	}
}

func TestQuotaBoundsTheRelayAndNotTheFile(t *testing.T) {
	suite.Slow(t)
	const quota = 4 << 20
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{Quota: new(int64(quota))})
	b.stop()
	want := map[string][]byte{"a/large": noise(1, quota+1e6), "a/small": noise(2, 40_000)}
	large := a.send(b, "large", want["a/large"])
	eventually(t, "a's share is used up", func() bool { return int64(len(w.parcels(b))) == broker.Capacity(quota)/2 })
	small := a.send(b, "small", want["a/small"])
	if s := reaches(t, small, outbox.Waiting); !strings.Contains(s.Err, "full") {
		t.Errorf("the file waits because %s", s.Err)
	}
	before, tries := a.status().BytesOut, small.Status().Attempts
	eventually(t, "a has tried again", func() bool { return small.Status().Attempts > tries+1 })
	if cost, tries := a.status().BytesOut-before, int64(small.Status().Attempts-tries); cost > 2000*tries {
		t.Errorf("%d tries at a full mailbox cost %d bytes", tries, cost)
	}
	b.start()
	a.drain()
	b.holds(want)
	if s := large.Status(); s.WireBytes > s.Size*11/10 {
		t.Errorf("%d bytes cost %d", s.Size, s.WireBytes)
	}
}

func TestBacklogOfSmallFiles(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	b.stop()
	want := map[string][]byte{}
	var jobs []*outbox.Job
	for i := range 2*delivery.MaxInFlight + 10 {
		want[fmt.Sprint("a/", i)] = noise(byte(i), 100)
		jobs = append(jobs, a.send(b, fmt.Sprint(i), want[fmt.Sprint("a/", i)]))
	}
	for _, job := range jobs {
		reaches(t, job, outbox.Relayed)
	}
	if n := len(w.parcels(b)); n != len(jobs) {
		t.Errorf("%d files took %d envelopes", len(jobs), n)
	}
	b.start()
	a.drain()
	b.holds(want)
	for _, job := range jobs {
		if s := job.Status(); s.WireBytes > 4000 {
			t.Errorf("%s cost %d bytes, so it was sent twice", s.Name, s.WireBytes)
		}
	}
}

func TestRestartsInMidTransfer(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	interrupt := func(g *gateway, p *pause) {
		<-p.reached
		stopped := make(chan error)
		go func() { stopped <- g.Close() }()
		eventually(t, g.name+" has let go of the broker", func() bool { return !g.status().Connected })
		close(p.goOn)
		must(t, <-stopped)
		g.start()
	}
	want := map[string][]byte{"a/first": noise(1, 600_000), "a/second": noise(2, 600_000)}

	// The broker still has what the receiver had read, so the sender pays once.
	p := b.pauseAt(4)
	job := a.send(b, "first", want["a/first"])
	interrupt(b, p)
	if s := reaches(t, job, outbox.Delivered); s.WireBytes > s.Size*11/10 {
		t.Errorf("%d bytes cost %d", s.Size, s.WireBytes)
	}

	// What the sender had left half done is cleared away.
	p = a.pauseAt(4)
	a.send(b, "second", want["a/second"])
	interrupt(a, p)
	a.drain()
	b.holds(want)
	w.emptied(b)
}

// The receipt must stay with the broker until the sender has stored its verdict.
func TestReceiptStaysUntilItIsRecorded(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	b.stop()
	reaches(t, a.send(b, "file", noise(1, 1000)), outbox.Relayed)
	a.stop()
	b.start()
	w.emptied(b)
	b.stop()

	var armed atomic.Bool
	reached, goOn := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	a.opt.FS = faults.New(func(durable.Op, string) error {
		if !armed.Load() || !a.Outbox().Auditing(b.id) {
			return nil
		}
		reach()
		<-goOn
		return nil
	})
	a.offline(func() { armed.Store(true) })
	<-reached
	eventually(t, "a has read its mailbox", a.Fleet().Collected)
	eventually(t, "a has discarded what it may", func() bool { return a.Fleet().SweepOnce(t.Context()) })
	if len(w.envelopes(a)) == 0 {
		t.Error("the receipt was discarded before it was stored")
	}
	close(goOn)
	a.drain()
	w.emptied(a)
}

func TestSendsAgainOnlyWhatTheBrokerLost(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	b.stop()
	a.stop()
	a.opt.Config.RetryMax = a.opt.Config.RetryMin / 5
	a.start()
	file := noise(1, 1000)
	job := a.send(b, "file", file)
	reaches(t, job, outbox.Relayed)
	eventually(t, "a has grown impatient", func() bool { return strings.Count(a.log.String(), "the relay still holds") > 1 })
	envelopes := w.parcels(b)
	if len(envelopes) != 1 {
		t.Fatalf("one file took %d envelopes", len(envelopes))
	}
	w.asBroker(func(ctx context.Context, c *broker.Conn) error { return c.Discard(ctx, b.id, envelopes[0].Seq+1) })
	b.start()
	a.drain()
	b.holds(map[string][]byte{"a/file": file})
}

func TestDirectComesFirstAndOutlastsTheBroker(t *testing.T) {
	w := newWorld(t, 1)
	a, b := w.twoMembers(fleet.Settings{})
	address := b.listen()
	w.change(a)(w.owner.Fleet().Set(t.Context(), "b", fleet.Settings{Address: &address}))
	want := map[string][]byte{"a/up": noise(1, 300_000), "a/down": noise(2, 1000)}
	eventually(t, "a has dialled b", func() bool { return a.Link(b.id).Connected })
	before := a.status().BytesOut
	reaches(t, a.send(b, "up", want["a/up"]), outbox.Delivered)
	if relayed := a.status().BytesOut - before; relayed > 10_000 {
		t.Errorf("%d bytes went to the broker", relayed)
	}

	w.servers[0].Kill()
	a.stop()
	a.start()
	reaches(t, a.send(b, "down", want["a/down"]), outbox.Delivered)
	b.holds(want)

	// A file that needs the relay waits for it.
	job := a.send(w.owner, "later", want["a/down"])
	reaches(t, job, outbox.Waiting)
	w.servers[0].Start()
	reaches(t, job, outbox.Delivered)
}
