package web

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
)

const markup = "<img id=injected src=x>"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// A scene is an office's page while it has peers and files in every state.
type scene struct {
	office, camera *daemon.Node

	site   atomic.Pointer[Site]
	hung   atomic.Bool            // no response gets any further
	down   atomic.Bool            // no request is answered
	slow   atomic.Pointer[string] // the path whose response gets no further
	server *httptest.Server
	link   string
}

func newScene(t *testing.T) *scene {
	office := startNode(t, func(o *daemon.Options) {
		listen(t)(o)
		o.Dial = func(context.Context, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED }
		o.Config.InboxQuota, o.Config.Allowance = 1<<20, 500e6
		fillInbox(t, filepath.Join(o.Dir, "inbox"))
	})
	s := serve(t, office)
	office.Health().Set(health.Warning{Kind: health.Watch, Text: "$1", Advice: "$1"}, "/srv", markup)

	s.camera = s.pair(t, "camera", nil)
	s.camera.Health().Set(health.Warning{Kind: health.Watch, Text: "the lens is wet", Advice: "dry it"}, "/lens")
	deliver(t, s.camera, office, markup+".pgm", noise("P5 96 96 255\n", 96*96))
	deliver(t, s.camera, office, "page.html", []byte("<script>window.ran = true</script>"))
	deliver(t, s.camera, office, "polyglot.html", []byte("GIF89a<script>window.ran = true</script>"))
	deliver(t, s.camera, office, "IMG_0001.JPG", trapPicture(1))
	deliver(t, s.camera, office, "IMG_0001.JPG", trapPicture(2))
	deliver(t, office, s.camera, markup, []byte("audited"))

	for name, tags := range map[string]map[string]string{"keep.pgm": nil, "fetch.pgm": {"site": markup}} {
		_, err := s.camera.Outbox().Add(t.Context(), outbox.Request{
			Name: name, Body: bytes.NewReader(noise("P5 96 48 255\n", 96*48)), To: []identity.ID{office.ID()}, Preview: true, Tags: tags,
		})
		must(t, err)
	}
	eventually(t, "two previews", func() bool { files, _ := s.camera.Outbox().Offered(); return files == 2 })

	add(t, s.pair(t, "greedy", nil), office.ID(), "large", make([]byte, 2<<20))
	strict := s.pair(t, "strict", func(o *daemon.Options) { o.Config.MaxFileSize = 100 })
	deliver(t, strict, office, "hello", []byte("hello"))
	_, err := add(t, office, strict.ID(), "too large", make([]byte, 200)).Wait(t.Context())
	must(t, err)

	away, behind := identity.Generate().ID(), identity.Generate().ID()
	must(t, office.Peers().Add(peers.Peer{Name: "away", ID: away, Address: "127.0.0.1:1"}))
	must(t, office.Peers().Add(peers.Peer{Name: "behind", ID: behind}))
	var wg sync.WaitGroup // they share their syncs
	for i := range 50 {
		wg.Go(func() {
			if err := office.Peers().Add(peers.Peer{Name: fmt.Sprint("idle", i), ID: identity.Generate().ID()}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for i := range 20 {
		add(t, office, away, fmt.Sprint(i), []byte("queued"))
	}
	add(t, office, behind, markup, []byte("queued"))

	var allowance atomic.Int64
	allowance.Store(150_000)
	slow := s.pair(t, "slow", func(o *daemon.Options) {
		o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			return stallingConn{conn, &allowance, t.Context()}, err
		}
	})
	add(t, slow, office.ID(), "arriving.pgm", noise("P5 640 640 255\n", 640*640))
	eventually(t, "a file's latents", func() bool {
		return slices.ContainsFunc(office.Arriving(), func(a delivery.Arriving) bool { return a.Preview != nil })
	})
	eventually(t, "three problems", func() bool { return len(office.Health().List()) == 3 })
	return s
}

// fillInbox puts files where a new node finds them, and takes their times for those of their arrival.
func fillInbox(t *testing.T, dir string) {
	must(t, os.CopyFS(filepath.Join(dir, "formats"), os.DirFS("testdata")))
	must(t, os.MkdirAll(filepath.Join(dir, "trap/night"), 0o700))
	for i := range 100 {
		path, day := filepath.Join(dir, fmt.Sprintf("trap/night/%03d.pgm", i)), time.Date(2020, 1, 1+i, 12, 0, 0, 0, time.Local)
		must(t, os.WriteFile(path, trapPicture(i), 0o600))
		must(t, os.Chtimes(path, day, day))
	}
}

func trapPicture(i int) []byte {
	return append([]byte("P5 8 8 255\n"), bytes.Repeat([]byte{byte(2 * i)}, 64)...)
}

func listen(t *testing.T) func(*daemon.Options) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return func(o *daemon.Options) { o.Listener = listener }
}

func startNode(t *testing.T, change func(*daemon.Options)) *daemon.Node {
	options := daemon.Options{Dir: t.TempDir(), Config: config.Default()}
	options.Config.ProgressTimeout, options.Config.IdleTimeout = time.Hour, time.Hour
	if change != nil {
		change(&options)
	}
	n, err := daemon.New(options)
	must(t, err)
	t.Cleanup(func() { n.Close() })
	return n
}

func (s *scene) pair(t *testing.T, name string, change func(*daemon.Options)) *daemon.Node {
	n := startNode(t, change)
	must(t, s.office.Peers().Add(peers.Peer{Name: name, ID: n.ID()}))
	must(t, n.Peers().Add(peers.Peer{Name: "office", ID: s.office.ID(), Address: s.office.Addr().String()}))
	return n
}

func add(t *testing.T, from *daemon.Node, to identity.ID, name string, body []byte) *outbox.Job {
	jobs, err := from.Outbox().Add(t.Context(), outbox.Request{Name: name, Body: bytes.NewReader(body), To: []identity.ID{to}})
	must(t, err)
	return jobs[0]
}

func deliver(t *testing.T, from, to *daemon.Node, name string, body []byte) {
	if status, err := add(t, from, to.ID(), name, body).Wait(t.Context()); status.State != outbox.Delivered {
		t.Fatal(status, err)
	}
}

func (s *scene) seq(t *testing.T, path string) string {
	a, err := s.office.Inbox().At(path)
	must(t, err)
	return fmt.Sprint(a.Seq)
}

func serve(t *testing.T, office *daemon.Node) *scene {
	s := &scene{office: office}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for slow := s.slow.Load(); slow != nil && strings.HasSuffix(r.URL.Path, *slow) && sleep(r.Context(), 10*time.Millisecond); {
			slow = s.slow.Load()
		}
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
		s.site.Load().ServeHTTP(hangingWriter{w, &s.hung, r.Context()}, r)
	}))
	t.Cleanup(func() {
		s.server.Config.Close() // which ends the streams
		s.server.Close()
	})
	s.restart()
	s.link = s.site.Load().Link(s.server.Listener.Addr())
	return s
}

func (s *scene) restart() {
	site := New(&admin.Service{Node: s.office}, "gateway.example:0")
	site.tick = 50 * time.Millisecond
	s.site.Store(site)
	s.server.CloseClientConnections()
}

type hangingWriter struct {
	http.ResponseWriter
	hung    *atomic.Bool
	request context.Context
}

func (w hangingWriter) Write(p []byte) (int, error) {
	for w.hung.Load() && sleep(w.request, 10*time.Millisecond) {
		continue
	}
	return w.ResponseWriter.Write(p)
}

func (w hangingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// stallingConn writes nothing more once its allowance is spent.
type stallingConn struct {
	net.Conn
	allowance *atomic.Int64
	test      context.Context
}

func (c stallingConn) Write(p []byte) (int, error) {
	if c.allowance.Add(-int64(len(p))) < 0 {
		<-c.test.Done()
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func noise(header string, samples int) []byte {
	file := []byte(header)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range samples {
		file = append(file, byte(i*190/samples+random.IntN(64)))
	}
	return file
}
