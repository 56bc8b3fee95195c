package web

import (
	"bytes"
	"context"
	"image/jpeg"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/peers"
	"github.com/edged/edged/node/queue"
)

const markup = "<img id=injected src=x>"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scene is an office's page while it has files in every state, to and from a camera.
type scene struct {
	server *httptest.Server
	link   string
}

func newScene(t *testing.T) scene {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	office := startNode(t, node.Options{Listener: listener})
	var allowance atomic.Int64
	allowance.Store(1 << 40)
	camera := startNode(t, node.Options{Dial: func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return stallingConn{conn, &allowance, t.Context()}, err
	}})
	office.Health().Set("watch:/srv", markup, markup)
	away := identity.Generate().ID()
	must(t, office.Peers().Add(peers.Peer{Name: "camera", ID: camera.ID()}))
	must(t, office.Peers().Add(peers.Peer{Name: "away", ID: away}))
	must(t, camera.Peers().Add(peers.Peer{Name: "office", ID: office.ID(), Address: office.Addr().String()}))

	add := func(from *node.Node, to identity.ID, name string, body []byte) *queue.Job {
		jobs, err := from.Queue().Add(t.Context(), queue.Request{Name: name, Body: bytes.NewReader(body), To: []identity.ID{to}})
		must(t, err)
		return jobs[0]
	}
	for _, job := range []*queue.Job{
		add(camera, office.ID(), markup+".pgm", noise("P5 96 96 255\n", 96*96)),
		add(camera, office.ID(), "page.html", []byte("<script>alert(1)</script>")),
		add(office, camera.ID(), markup, []byte("audited")),
	} {
		_, err := job.Wait(t.Context())
		must(t, err)
	}
	add(office, away, markup, []byte("queued"))
	allowance.Store(150_000)
	add(camera, office.ID(), "arriving.pgm", noise("P5 640 640 255\n", 640*640))
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if slices.ContainsFunc(office.Previews(), func(a delivery.Arriving) bool { return a.Preview != nil }) {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("no preview came")
		}
	}

	site := New(&admin.Service{Node: office}, "gateway.example:0")
	server := httptest.NewServer(site)
	t.Cleanup(server.Close)
	return scene{server, site.Link(server.Listener.Addr())}
}

func startNode(t *testing.T, options node.Options) *node.Node {
	options.Dir, options.Config = t.TempDir(), config.Default()
	options.Config.ProgressTimeout = time.Hour
	n, err := node.New(options)
	must(t, err)
	t.Cleanup(func() { n.Close() })
	return n
}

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

func (s scene) request(t *testing.T, method, url, host string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	req.Host = host
	res, err := s.server.Client().Do(req)
	must(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	must(t, err)
	return res.StatusCode, string(body)
}

func TestSite(t *testing.T) {
	s := newScene(t)
	t.Run("access", s.testAccess)
	t.Run("pictures", s.testPictures)
	t.Run("metrics", s.testMetrics)
	t.Run("browser", s.testBrowser)
}

func (s scene) testAccess(t *testing.T) {
	root := s.server.URL
	for _, c := range []struct {
		method, url, host string
		want              int
	}{
		{"GET", s.link, "", 200},
		{"GET", strings.TrimSuffix(s.link, "/"), "", 200},
		{"GET", s.link + "state", "localhost:8080", 200},
		{"GET", s.link + "state", "[::1]:8080", 200},
		{"GET", s.link + "state", "Gateway.example", 200},
		{"GET", s.link + "state", "elsewhere.example", 403},
		{"GET", s.link + "state", "192.0.2.1", 403},
		{"GET", root + "/metrics", "elsewhere.example", 403},
		{"GET", root + "/", "", 403},
		{"GET", root + "/state", "", 403},
		{"GET", root + "/thumbnail/1", "", 403},
		{"GET", root + "/" + strings.Repeat("A", 26) + "/state", "", 403},
		{"POST", s.link + "state", "", 405},
		{"GET", s.link + "inbox/camera/page.html", "", 404},
		{"GET", s.link + "thumbnail/0", "", 404},
	} {
		if got, _ := s.request(t, c.method, c.url, c.host); got != c.want {
			t.Errorf("%s %s as %q: got %d, want %d", c.method, c.url, c.host, got, c.want)
		}
	}
}

func (s scene) testPictures(t *testing.T) {
	_, state := s.request(t, "GET", s.link+"state", "")
	pictures, refused := 0, 0
	for _, match := range regexp.MustCompile(`"picture":"(.+?)"`).FindAllStringSubmatch(state, -1) {
		code, body := s.request(t, "GET", s.link+match[1], "")
		if code == http.StatusNotFound {
			refused++
		} else if _, err := jpeg.Decode(strings.NewReader(body)); err == nil {
			pictures++
		}
	}
	if pictures != 2 || refused != 1 {
		t.Errorf("got %d pictures and %d refusals, want a preview, a thumbnail, and nothing for the HTML file: %s", pictures, refused, state)
	}
}

func (s scene) testMetrics(t *testing.T) {
	_, metrics := s.request(t, "GET", s.server.URL+"/metrics", "")
	for _, want := range []string{
		`edged_inbox_files 2`, `edged_queued_files{peer="away"} 1`, `edged_queued_bytes{peer="away"} 6`,
		`edged_delivered_files_total{peer="camera"} 1`, `edged_peer_connected{peer="camera"} 1`, `edged_peer_evicted{peer="away"} 0`,
		`edged_problems 1`, `edged_problem{kind="watch"} 1`,
	} {
		if !strings.Contains(metrics, "\n"+want+"\n") {
			t.Errorf("no %s in\n%s", want, metrics)
		}
	}
}

func TestAlertRulesNameOnlyMetricsThatExist(t *testing.T) {
	rules, err := os.ReadFile("../../packaging/edged.rules.yml")
	must(t, err)
	source, err := os.ReadFile("metrics.go")
	must(t, err)
	for _, match := range regexp.MustCompile(`edged_(\w+)`).FindAllSubmatch(rules, -1) {
		if !bytes.Contains(source, []byte(`"`+string(match[1])+`"`)) {
			t.Errorf("there is no metric %s", match[0])
		}
	}
}

func (s scene) testBrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--user-data-dir=" + t.TempDir(),
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1200,1600", "--virtual-time-budget=2500", "--dump-dom", s.link,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	out, err := exec.CommandContext(t.Context(), chromium, args...).Output()
	must(t, err)
	dom := string(out)
	for want, times := range map[string]int{
		"&lt;img id=injected src=x&gt;": 3, // in the chart, the queue and the inbox
		"<img id=injected":              0,
		`<polyline class="threshold"`:   1,
		"<progress":                     1,
		`<img src="preview/`:            1,
		`<img src="thumbnail/`:          1,
		"arriving, not yet verified":    1,
		">no preview<":                  1,
		`role="alert" hidden`:           1,
	} {
		if got := strings.Count(dom, want); got != times {
			t.Errorf("%s occurs %d times, want %d", want, got, times)
		}
	}
	if t.Failed() {
		t.Log(dom)
	}
}
