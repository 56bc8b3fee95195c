package daemon_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

// inBubble runs a test in simulated time, with real nodes on a network in memory.
func inBubble(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &world{t: t, listeners: map[string]*bufconn.Listener{}}) })
}

// A world is a network, and counts what crosses it.
type world struct {
	t *testing.T

	mu        sync.Mutex
	listeners map[string]*bufconn.Listener
	shape     func(net.Conn) net.Conn // around the dialling end of new connections

	bytes, writes, dials atomic.Int64
}

func (w *world) setShape(shape func(net.Conn) net.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shape = shape
}

func (w *world) dial(ctx context.Context, address string) (net.Conn, error) {
	w.mu.Lock()
	l, shape := w.listeners[address], w.shape
	w.mu.Unlock()
	if l == nil {
		return nil, fmt.Errorf("no route to %s", address)
	}
	c, err := l.DialContext(ctx)
	if err != nil {
		return nil, err
	}
	w.dials.Add(1)
	c = &tap{Conn: c, see: func(p []byte) { w.bytes.Add(int64(len(p))); w.writes.Add(1) }}
	if shape != nil {
		c = shape(c)
	}
	return c, nil
}

// A tap shows the bytes that pass either way.
type tap struct {
	net.Conn
	see func([]byte)
}

func (c *tap) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.see(p[:n])
	return n, err
}

func (c *tap) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.see(p[:n])
	return n, err
}

// A gateway is a node that can be stopped and started again.
type gateway struct {
	*daemon.Node
	w       *world
	name    string
	address string // empty behind NAT
	id      identity.ID
	opt     daemon.Options
}

type option func(*gateway)

func behindNAT(g *gateway) { g.address = "" }

func setting(change func(*config.Config)) option {
	return func(g *gateway) { change(&g.opt.Config) }
}

func (w *world) gateway(name string, options ...option) *gateway {
	g := &gateway{w: w, name: name, address: name + ":1", opt: daemon.Options{Dir: w.t.TempDir(), Config: config.Default(), Dial: w.dial}}
	if testing.Verbose() {
		g.opt.Log = slog.New(slog.NewTextHandler(w.t.Output(), nil)).With("node", name)
	}
	for _, o := range options {
		o(g)
	}
	g.start()
	w.t.Cleanup(g.stop)
	return g
}

func (g *gateway) start() {
	g.w.t.Helper()
	if g.address != "" {
		l := bufconn.Listen(64 << 10)
		g.opt.Listener = l
		g.w.mu.Lock()
		g.w.listeners[g.address] = l
		g.w.mu.Unlock()
	}
	n, err := daemon.New(g.opt)
	must(g.w.t, err)
	g.Node, g.id = n, n.ID()
}

func (g *gateway) stop() { must(g.w.t, g.Close()) }

func (g *gateway) restart() {
	g.stop()
	g.start()
}

func (g *gateway) know(other *gateway) {
	must(g.w.t, g.Peers().Add(peers.Peer{Name: other.name, ID: other.id, Address: other.address}))
}

func pair(a, b *gateway) {
	a.know(b)
	b.know(a)
}

// pair returns two gateways that know each other, with their introductions over.
func (w *world) pair(options ...option) (a, b *gateway) {
	a, b = w.gateway("a"), w.gateway("b", options...)
	pair(a, b)
	time.Sleep(time.Second)
	return a, b
}

func (g *gateway) peer(other *gateway) peers.Peer {
	p, err := g.Peers().Get(other.id)
	must(g.w.t, err)
	return p
}

func request(to *gateway, name string, content []byte) outbox.Request {
	return outbox.Request{Name: name, Body: bytes.NewReader(content), To: []identity.ID{to.id}, Quality: codec.Quality{MaxError: codec.DefaultMaxError}}
}

func (g *gateway) add(r outbox.Request) *outbox.Job {
	g.w.t.Helper()
	jobs, err := g.Outbox().Add(g.w.t.Context(), r)
	must(g.w.t, err)
	return jobs[0]
}

func (g *gateway) send(to *gateway, name string, content []byte) *outbox.Job {
	g.w.t.Helper()
	return g.add(request(to, name, content))
}

func ends(t *testing.T, j *outbox.Job, want outbox.State) outbox.Status {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	s, err := j.Wait(ctx)
	if err != nil || s.State != want {
		t.Fatalf("%s is %v (%s), want %v: %v", s.Name, s.State, s.Err, want, err)
	}
	return s
}

func delivered(t *testing.T, j *outbox.Job) outbox.Status {
	t.Helper()
	return ends(t, j, outbox.Delivered)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start, pause := time.Now(), time.Millisecond; !holds(); pause = min(2*pause, time.Second) {
		if time.Since(start) > time.Hour {
			t.Fatalf("an hour passed waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

func (g *gateway) drain() {
	g.w.t.Helper()
	eventually(g.w.t, g.name+"'s queue is empty", func() bool { return len(g.Outbox().List())+len(g.Outbox().Totals()) == 0 })
}

// files reads the inbox from the disk, as another program would.
func (g *gateway) files() map[string][]byte {
	files, root := map[string][]byte{}, os.DirFS(filepath.Join(g.opt.Dir, "inbox"))
	must(g.w.t, fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			files[path], err = fs.ReadFile(root, path)
		}
		if path != "." && errors.Is(err, fs.ErrNotExist) { // it was deleted since its folder was read
			delete(files, path)
			return nil
		}
		return err
	}))
	return files
}

// holds checks that the inbox has exactly these files.
func (g *gateway) holds(want map[string][]byte) {
	g.w.t.Helper()
	got := g.files()
	for path, content := range want {
		if have, ok := got[path]; !ok || !bytes.Equal(have, content) {
			g.w.t.Errorf("%s's inbox: %s has %d bytes (there: %v), want the %d sent", g.name, path, len(have), ok, len(content))
		}
		delete(got, path)
	}
	for path := range got {
		g.w.t.Errorf("%s's inbox has %s, and should not", g.name, path)
	}
}

func (g *gateway) trusts(other *gateway) {
	g.w.t.Helper()
	if p := g.peer(other); p.Points != 0 || p.Evicted {
		g.w.t.Errorf("honest %s has %d points (evicted: %v)", other.name, p.Points, p.Evicted)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noise is a file that no coding shrinks.
func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = io.ReadFull(rand.NewChaCha8([32]byte{seed}), b)
	return b
}

// picture is a grey PGM of soft shading with dark strokes and a little grain.
func picture(seed uint64, width, height int) []byte {
	r := rand.New(rand.NewPCG(seed, 0))
	b := fmt.Appendf(nil, "P5\n%d %d\n255\n", width, height)
	for y := range height {
		for x := range width {
			v := 150 + 60*x/width + 30*y/height + r.IntN(7)
			if y%24 < 9 && (x/3+y/24)%4 == 0 {
				v -= 130
			}
			b = append(b, byte(v))
		}
	}
	return b
}
