package watch_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/internal/watch"
)

const password = "hunter2-secret"

func grayJPEG(t *testing.T) []byte {
	var b bytes.Buffer
	check(t, jpeg.Encode(&b, image.NewGray(image.Rect(0, 0, 256, 256)), nil))
	return b.Bytes()
}

// digestPasses checks a request as RFC 7616, section 3.4.1, says.
func digestPasses(r *http.Request) bool {
	field := map[string]string{}
	for _, m := range regexp.MustCompile(`(\w+)="?([^",]*)`).FindAllStringSubmatch(r.Header.Get("Authorization"), -1) {
		field[m[1]] = m[2]
	}
	h := func(parts ...string) string {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, ":"))))
	}
	return field["response"] == h(h("admin", "cam", password), "n0", field["nc"], field["cnonce"], "auth", h("GET", r.RequestURI))
}

func (s *site) watchCamera(address string, every time.Duration) {
	camera, err := s.Watcher().HideURL(watch.Folder{Path: address, Camera: &watch.Camera{Every: every}})
	check(s.T, err)
	camera.To = s.folder.To
	check(s.T, s.Watcher().Add(camera))
}

func (s *site) pictures() map[string]string {
	return contents(filepath.Join(s.hubs[0].DB().Dir(), "inbox", "cam"))
}

func TestCameraIsPolledThroughOutagesAndItsPasswordShowsNowhere(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]struct {
		user, query, challenge string
		passes                 func(*http.Request) bool
	}{
		"basic": {"admin:" + password + "@", "", `Basic realm="cam"`, func(r *http.Request) bool {
			user, given, _ := r.BasicAuth()
			return user == "admin" && given == password
		}},
		"digest": {"admin:" + password + "@", "?channel=1", `Digest realm="cam", nonce="n0", qop="auth", algorithm=SHA-256`, digestPasses},
		"query":  {"", "?pwd=" + password, "", func(r *http.Request) bool { return r.FormValue("pwd") == password }},
	} {
		t.Run(name, func(t *testing.T) {
			s, picture := newSite(t, "hub"), grayJPEG(t)
			log, err := os.Create(filepath.Join(s.opt.Dir, "log"))
			check(t, err)
			t.Cleanup(func() { log.Close() })
			s.opt.Log = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
			s.restart()
			other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host was asked") }))
			defer other.Close()
			var outage atomic.Pointer[http.HandlerFunc]
			camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, _, basic := r.BasicAuth(); basic && name != "basic" {
					t.Error("the password was sent in the clear")
				}
				switch fault := outage.Load(); {
				case !login.passes(r):
					w.Header().Set("WWW-Authenticate", login.challenge)
					w.WriteHeader(http.StatusUnauthorized)
				case fault != nil:
					(*fault)(w, r)
				case r.URL.Path == "/snap":
					http.Redirect(w, r, "/now.jpg"+login.query, http.StatusFound)
				default:
					_, _ = w.Write(picture)
				}
			}))
			defer camera.Close()
			address := "http://" + login.user + camera.Listener.Addr().String() + "/snap" + login.query
			s.watchCamera(address, 100*time.Millisecond)

			var shown []any
			for problem, fault := range map[string]http.HandlerFunc{
				"answers 503":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
				"refuses|wants":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
				"not a picture":     func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>busy")) },
				"cut short":         func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(picture[:len(picture)-50]) },
				"cut short|reached": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
				"more than 32 MiB": func(w http.ResponseWriter, _ *http.Request) {
					_, _ = w.Write(append(picture[:99:99], make([]byte, snapshot.MaxSize)...))
				},
				"another address": func(w http.ResponseWriter, r *http.Request) {
					http.Redirect(w, r, other.URL+r.RequestURI, http.StatusFound)
				},
				"not HTTP": func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Location", "http://%zz/"+password)
					w.WriteHeader(http.StatusFound)
				},
			} {
				outage.Store(&fault)
				s.eventually("it reports "+problem, func() bool { return regexp.MustCompile(problem).MatchString(s.Watcher().List()[0].Problem) })
				if len(s.Health().List()) == 0 {
					t.Errorf("%s does not show in health", problem)
				}
				shown = append(shown, s.Watcher().List(), s.Health().List())
				before := len(s.pictures())
				outage.Store(nil)
				s.eventually("pictures come again", func() bool { return len(s.pictures()) > before && s.Watcher().List()[0].Problem == "" })
			}
			before := len(s.pictures())
			s.restart()
			s.eventually("pictures come after a restart", func() bool { return len(s.pictures()) > before+2 })
			check(t, s.Watcher().Remove(address))
			shown = append(shown, s.Watcher().Remove(address))

			counts := map[string]bool{}
			for name, content := range s.pictures() {
				m := regexp.MustCompile(`^127\.0\.0\.1-\w{6}/\d{8}T\d{6}Z-(\d{6})\.jpg$`).FindStringSubmatch(name)
				if m == nil || counts[m[1]] || content != string(picture) {
					t.Fatalf("%s arrived, with %d bytes", name, len(content))
				}
				counts[m[1]] = true
			}
			if strings.Contains(fmt.Sprint(shown, slices.Collect(maps.Values(contents(s.opt.Dir)))), password) {
				t.Errorf("the password is in the data folder, the log, or %v", shown)
			}
		})
	}
}

func TestFlushWaitsForTheCamerasFirstPicture(t *testing.T) {
	s, picture := newSite(t, "hub"), grayJPEG(t)
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(500 * time.Millisecond) // a camera that is slower than an empty flush
		_, _ = w.Write(picture)
	}))
	defer camera.Close()
	s.watchCamera(camera.URL, time.Hour)
	if flushed, err := s.Flush(t.Context()); err != nil || len(flushed.Waiting) > 0 || len(s.pictures()) != 1 {
		t.Errorf("%d pictures arrived by %v (%v)", len(s.pictures()), flushed, err)
	}
}

func TestBadCameraURLIsRefusedWithoutQuotingIt(t *testing.T) {
	s := newSite(t)
	for _, address := range []string{"rtsp://u:secret@cam/1", "http://u:secret/x@cam/", "http://u:1/secret@cam/", "http://u:1#secret@cam/", "http://u:1?secret@cam/", "http:///secret", "http://cam/?pwd=a#secret", "http://cam/?pwd=secret#", "http://cam/?pwd=a secret"} {
		if _, err := s.Watcher().HideURL(watch.Folder{Path: address, Camera: &watch.Camera{Every: time.Minute}}); !errors.Is(err, watch.ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", address, err)
		}
	}
}
