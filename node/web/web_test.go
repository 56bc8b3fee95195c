package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/preview"
)

type response struct {
	code   int
	header http.Header
	body   string
}

// request takes further headers as names and values.
func (s *scene) request(t *testing.T, method, url, host string, headers ...string) response {
	t.Helper()
	return s.send(t, method, url, host, "", headers...)
}

func (s *scene) send(t *testing.T, method, url, host, content string, headers ...string) response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(content))
	must(t, err)
	req.Host = host
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	res, err := s.server.Client().Do(req)
	must(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	must(t, err)
	return response{res.StatusCode, res.Header, string(body)}
}

func TestSite(t *testing.T) {
	suite.Slow(t)
	s := newScene(t)
	t.Run("access", s.testAccess)
	t.Run("downloads", s.testDownloads)
	t.Run("writes", s.testWrites)
	t.Run("metrics", s.testMetrics)
	t.Run("browser", s.testBrowser)
}

func (s *scene) testAccess(t *testing.T) {
	root := s.server.URL
	for _, c := range []struct {
		method, url, host string
		want              int
	}{
		{"GET", s.link, "", 200},
		{"GET", strings.TrimSuffix(s.link, "/"), "", 200},
		{"GET", s.link + "files", "localhost:8080", 200},
		{"GET", s.link + "files", "[::1]:8080", 200},
		{"GET", s.link + "files", "Gateway.example", 200},
		{"GET", s.link + "files", "elsewhere.example", 403},
		{"GET", s.link + "files", "192.0.2.1", 403},
		{"GET", root + "/metrics", "elsewhere.example", 200},
		{"GET", root + "/", "", 403},
		{"GET", root + "/changes", "", 403},
		{"GET", root + "/download/1", "", 403},
		{"GET", root + "/" + strings.Repeat("A", 26) + "/files", "", 403},
		{"GET", s.link + "files?until=soon", "", 400},
		{"POST", s.link + "files", "", 405},
		{"GET", s.link + "inbox/camera/page.html", "", 404},
		{"GET", s.link + "thumbnail/0", "", 404},
		{"GET", s.link + "download/99999", "", 404},
		{"GET", s.link + "picture/" + s.seq(t, "camera/page.html"), "", 404},
	} {
		if got := s.request(t, c.method, c.url, c.host).code; got != c.want {
			t.Errorf("%s %s as %q: got %d, want %d", c.method, c.url, c.host, got, c.want)
		}
	}
	for _, header := range [][]string{{"User-Agent", "Mozilla/5.0"}, {"Accept-Language", ""}} {
		own, other := s.request(t, "GET", root+"/metrics", "", header...), s.request(t, "GET", root+"/metrics", "elsewhere.example", header...)
		if own.code != 200 || other.code != 403 {
			t.Errorf("a browser with %q got %d for the metrics, and %d under another name", header, own.code, other.code)
		}
	}
}

func (s *scene) testDownloads(t *testing.T) {
	got := s.request(t, "GET", s.link+"download/"+s.seq(t, "camera/page.html"), "", "Range", "bytes=1-6")
	if got.body != "script" {
		t.Errorf("got %q", got.body)
	}
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment; filename=page.html",
		"Content-Security-Policy": "sandbox;", "X-Content-Type-Options": "nosniff",
	} {
		if !strings.HasPrefix(got.header.Get(name), want) {
			t.Errorf("%s is %q, want %q", name, got.header.Get(name), want)
		}
	}
}

func (s *scene) testWrites(t *testing.T) {
	ids := fmt.Sprintf("[%q]", s.page(t, "files?tab=previews").Files[0].ID)
	for _, path := range []string{"fetch", "discard"} {
		for what, got := range map[string]response{
			"GET":               s.send(t, "GET", s.link+path, "", ids),
			"no token":          s.send(t, "POST", s.server.URL+"/"+path, "", ids),
			"another host name": s.send(t, "POST", s.link+path, "elsewhere.example", ids),
			"another site":      s.send(t, "POST", s.link+path, "", ids, "Origin", "http://elsewhere.example"),
			"no offer":          s.send(t, "POST", s.link+path, "", `["AAAA", ""]`),
		} {
			if got.code != http.StatusForbidden && got.code != http.StatusNotFound {
				t.Errorf("a %s with %s got %d", path, what, got.code)
			}
		}
		if got := s.send(t, "POST", s.link+path, "", "all"); got.code != http.StatusBadRequest {
			t.Errorf("a %s without a list got %d", path, got.code)
		}
	}
	if files := s.page(t, "files?tab=previews").Files; len(files) != 2 || files[0].Offer != "offered" {
		t.Errorf("the previews are %+v", files)
	}
}

func (s *scene) page(t *testing.T, path string) (p page) {
	t.Helper()
	must(t, json.Unmarshal([]byte(s.request(t, "GET", s.link+path, "").body), &p))
	return p
}

func TestPreviewsArePaged(t *testing.T) {
	s := serve(t, startNode(t, nil))
	for i, name := range []string{"before", "cam", "after"} {
		id := identity.ID{byte(1 + i)}
		must(t, s.office.Peers().Add(peers.Peer{Name: name, ID: id}))
		for n := range 1 + i%2*(pageFiles+1) {
			modified := time.Date(2020, 1, 1+i, 0, n, 0, 0, time.UTC)
			must(t, s.office.Offers().Put(preview.Offer{Peer: id, PeerName: name, ID: "x", Name: fmt.Sprintf("%02d", n), ModTime: modified}, container.InMemory(nil)))
		}
	}
	shows := func(query, want string) page {
		t.Helper()
		p := s.page(t, "files?tab=previews&"+query)
		if got := fmt.Sprintln(p.Previous, p.Files[0].Path, p.Files[len(p.Files)-1].Path, p.Next); got != want+"\n" {
			t.Errorf("%s gives %s, want %s", query, got, want)
		}
		return p
	}
	shows("", "false after/00 cam/03 true")
	shows("in=cam&before=", "true cam/47 cam/00 false")
	first := shows("in=cam", "false cam/49 cam/02 true")
	second := shows("in=cam&after="+first.Files[pageFiles-1].Place, "true cam/01 cam/00 false")
	shows("in=cam&before="+second.Files[0].Place, "false cam/49 cam/02 true")
}

func TestStreamHasOnlyChanges(t *testing.T) {
	s := serve(t, startNode(t, nil))
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.link+"changes", nil)
	must(t, err)
	res, err := s.server.Client().Do(req)
	must(t, err)
	defer res.Body.Close()
	lines := json.NewDecoder(res.Body)
	next := func() (c update) {
		must(t, lines.Decode(&c))
		delete(c.Set, "node/") // the disk's free space may change at any time
		return c
	}
	await := func() (c update) {
		eventually(t, "a change", func() bool { c = next(); return len(c.Set)+len(c.Drop) > 0 })
		return c
	}

	s.office.Health().Set(health.Warning{Kind: "a", Text: "first"}, "")
	await()
	s.office.Health().Set(health.Warning{Kind: "b", Text: "second"}, "")
	if c := await(); len(c.Set) != 1 || c.Set["problem/b"] == nil {
		t.Errorf("a new problem gave %s", c.Set)
	}
	s.office.Health().Clear("a", "")
	if c := await(); len(c.Set) != 0 || !slices.Equal(c.Drop, []string{"problem/a"}) {
		t.Errorf("the end of a problem gave %s and %s", c.Set, c.Drop)
	}
	if c := next(); len(c.Set)+len(c.Drop) > 0 {
		t.Errorf("a heartbeat has %s and %s", c.Set, c.Drop)
	}
}

func (s *scene) testMetrics(t *testing.T) {
	metrics := s.request(t, "GET", s.server.URL+"/metrics", "").body
	for _, want := range []string{
		`edged_inbox_files 118`, `edged_queued_files{peer="away"} 20`, `edged_queued_bytes{peer="away"} 120`,
		`edged_delivered_files_total{peer="camera"} 1`, `edged_peer_connected{peer="camera"} 1`, `edged_peer_evicted{peer="away"} 0`,
		`edged_problems 3`, `edged_problem{kind="watch"} 1`,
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

func TestPreviewSaysHowManyPagesItsOriginalHas(t *testing.T) {
	s := serve(t, startNode(t, listen(t)))
	_, err := s.pair(t, "scanner", nil).Outbox().Add(t.Context(), outbox.Request{
		Name: "scan.pdf", Body: strings.NewReader(threePages), To: []identity.ID{s.office.ID()}, Preview: true,
	})
	must(t, err)
	eventually(t, "the preview", func() bool { return len(s.page(t, "files").Files) > 0 })
	if got := s.page(t, "files").Files[0]; got.Pages != 3 {
		t.Errorf("it is listed as %+v", got)
	}
}
