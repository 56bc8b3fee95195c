package fleet_test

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
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

func TestMain(m *testing.M) {
	fleettest.Main()
	suite.RunInMemory(m)
}

// A world is a fleet with real servers. Its owner is called "office".
type world struct {
	t       *testing.T
	config  config.Config
	servers []*fleettest.Server
	owner   *gateway
}

func newWorld(t *testing.T, servers int) *world {
	t.Helper()
	return newWorldOf(t, servers, "")
}

// newWorldOf adds a line to the servers' JetStream settings.
func newWorldOf(t *testing.T, servers int, setting string) *world {
	t.Helper()
	t.Parallel()
	w := &world{t: t, config: config.Default()}
	w.config.RetryMin, w.config.RetryMax, w.config.ProgressTimeout = 50*time.Millisecond, 2*time.Second, 5*time.Second
	w.config.Heartbeat, w.config.QuietAfter = time.Minute, 10*time.Second
	w.config.FailoverAfter = 5 * time.Second
	w.owner = w.gateway("office")
	_, err := w.owner.Fleet().Init("office", fleettest.Addresses(servers), fleet.Settings{})
	must(t, err)
	files, err := w.owner.Fleet().ServerFiles()
	must(t, err)
	for name, text := range files {
		files[name] = strings.Replace(text, "jetstream {", "jetstream {\n"+setting, 1)
	}
	w.servers = fleettest.Start(t, files, servers)
	return w
}

// A gateway is a node that listens nowhere, unless a test gives it a listener.
type gateway struct {
	*daemon.Node
	t    *testing.T
	name string
	id   identity.ID
	opt  daemon.Options
	log  logBook
}

// A logBook keeps what a node has logged.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (w *world) gateway(name string) *gateway {
	g := &gateway{t: w.t, name: name, opt: daemon.Options{Dir: w.t.TempDir(), Config: w.config}}
	g.opt.Log = slog.New(slog.NewTextHandler(&g.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	g.start()
	w.t.Cleanup(func() {
		if g.stop(); w.t.Failed() {
			w.t.Logf("%s logged:\n%s", name, &g.log)
		}
	})
	return g
}

func (g *gateway) start() {
	g.t.Helper()
	n, err := daemon.New(g.opt)
	must(g.t, err)
	g.Node, g.id = n, n.ID()
}

func (g *gateway) stop() { must(g.t, g.Close()) }

// offline starts a stopped gateway, which can reach nothing until f has returned.
func (g *gateway) offline(f func()) {
	done := make(chan struct{})
	defer close(done)
	g.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		select {
		case <-done:
		case <-ctx.Done():
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	g.start()
	f()
}

// listen restarts the gateway with a port, and returns its address.
func (g *gateway) listen() string {
	g.stop()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(g.t, err)
	g.opt.Listener = l
	g.start()
	return l.Addr().String()
}

func (w *world) invite(name string, s fleet.Settings) string {
	w.t.Helper()
	token, err := w.owner.Fleet().Invite(name, s)
	must(w.t, err)
	return token
}

// join uses a token, again while the servers or the owner are not yet there.
func (g *gateway) join(token string) (err error) {
	g.t.Helper()
	eventually(g.t, "the owner answers "+g.name, func() bool {
		err = g.Fleet().Join(g.t.Context(), token)
		return err == nil || errors.Is(err, fleet.ErrRefused) || errors.Is(err, fleet.ErrInFleet)
	})
	return err
}

func (w *world) member(name string, groups ...string) *gateway {
	w.t.Helper()
	return w.memberWith(name, fleet.Settings{Groups: groups})
}

func (w *world) memberWith(name string, s fleet.Settings) *gateway {
	w.t.Helper()
	g := w.gateway(name)
	must(w.t, g.join(w.invite(name, s)))
	w.envelopes(g) // which waits for its mailbox
	w.settle(g)
	return g
}

// change returns a check for the results of a change to the roster, which waits until the gateways have it.
func (w *world) change(gateways ...*gateway) func(fleet.Change, error) {
	return func(_ fleet.Change, err error) {
		w.t.Helper()
		must(w.t, err)
		w.settle(gateways...)
	}
}

// settle waits until the gateways have the owner's roster.
func (w *world) settle(gateways ...*gateway) {
	w.t.Helper()
	for _, g := range gateways {
		eventually(w.t, g.name+" has the roster", func() bool { return g.status().Roster.Version() == w.owner.status().Roster.Version() })
	}
}

func (g *gateway) status() fleet.Status {
	g.t.Helper()
	s, err := g.Fleet().Status()
	must(g.t, err)
	return s
}

func (g *gateway) peer(other *gateway) peers.Peer {
	p, _ := g.Peers().Get(other.id)
	return p
}

func (g *gateway) logs(text string) {
	g.t.Helper()
	eventually(g.t, g.name+" logs "+text, func() bool { return strings.Contains(g.log.String(), text) })
}

// asBroker runs f with the broker's power over the streams, until it succeeds.
func (w *world) asBroker(f func(ctx context.Context, c *broker.Conn) error) {
	w.t.Helper()
	eventually(w.t, "the broker does as the test says", func() bool {
		c, err := w.owner.Fleet().Connect(w.t.Context())
		if err != nil {
			return false
		}
		defer c.Close()
		return f(c.Context(), c) == nil
	})
}

// A collector is a broker.Reader that stops at the end of the stream.
type collector []broker.Entry

func (c *collector) Reset()          {}
func (c *collector) CaughtUp() error { return io.EOF }

func (c *collector) Take(_ context.Context, e broker.Entry) error {
	*c = append(*c, e)
	return nil
}

// envelopes returns what waits in a gateway's mailbox.
func (w *world) envelopes(g *gateway) (envelopes collector) {
	w.t.Helper()
	w.asBroker(func(ctx context.Context, c *broker.Conn) error {
		envelopes = nil
		if err := c.Follow(ctx, broker.Mailbox(g.id), new(broker.Cursor), &envelopes); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	})
	return envelopes
}

// parcels returns the envelopes that carry files. A report of health may wait among them.
func (w *world) parcels(g *gateway) collector {
	w.t.Helper()
	return slices.DeleteFunc(w.envelopes(g), func(e broker.Entry) bool { return !strings.HasSuffix(e.Key, "."+string(broker.Files)) })
}

func (w *world) emptied(g *gateway) {
	w.t.Helper()
	eventually(w.t, g.name+"'s mailbox is empty", func() bool { return len(w.envelopes(g)) == 0 })
}

func (g *gateway) send(to *gateway, name string, content []byte) *outbox.Job {
	g.t.Helper()
	jobs, err := g.Outbox().Add(g.t.Context(), outbox.Request{Name: name, Body: bytes.NewReader(content), To: []identity.ID{to.id}})
	must(g.t, err)
	return jobs[0]
}

func reaches(t *testing.T, j *outbox.Job, want outbox.State) outbox.Status {
	t.Helper()
	eventually(t, j.Status().Name+" is "+want.String(), func() bool { return j.Status().State == want })
	return j.Status()
}

func (g *gateway) drain() {
	g.t.Helper()
	eventually(g.t, g.name+"'s queue is empty", func() bool { return len(g.Outbox().List())+len(g.Outbox().Totals()) == 0 })
}

// holds checks that the inbox has exactly these files.
func (g *gateway) holds(want map[string][]byte) {
	g.t.Helper()
	found := 0
	eachFile(g.t, filepath.Join(g.opt.Dir, "inbox"), func(path string, content []byte) {
		if found++; !bytes.Equal(content, want[path]) {
			g.t.Errorf("%s has %s with %d bytes that were not sent", g.name, path, len(content))
		}
	})
	if found != len(want) {
		g.t.Errorf("%s has %d files, want %d", g.name, found, len(want))
	}
}

func eachFile(t *testing.T, dir string, visit func(path string, content []byte)) {
	t.Helper()
	root := os.DirFS(dir)
	must(t, fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		visit(path, content)
		return err
	}))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start, pause := time.Now(), 5*time.Millisecond; !holds(); pause = min(2*pause, 250*time.Millisecond) {
		if time.Since(start) > 3*time.Minute {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noise is a file that no coding shrinks.
func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// sized returns the full size where the corpus tests run, and else the light one.
func sized(light, full int) int {
	if os.Getenv("EDGED_CORPUS") != "" {
		return full
	}
	return light
}

// reports waits until the gateway's health tracker has a problem with text in it.
func (g *gateway) reports(text string) {
	g.t.Helper()
	eventually(g.t, g.name+" reports "+text, func() bool { return strings.Contains(fmt.Sprint(g.Health().List()), text) })
}

func (g *gateway) recovers() {
	g.t.Helper()
	eventually(g.t, g.name+" has no problem", func() bool { return len(g.Health().List()) == 0 })
}
