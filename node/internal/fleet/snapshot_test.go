package fleet_test

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/edged/edged/node/internal/control/settings"
)

func TestTheOwnerPollsOnlyListedCamerasAndTheirPasswordsShowNowhere(t *testing.T) {
	const password = "hunter2-secret"
	var pictures, strays atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); r.URL.Path != "/snapshot" {
			strays.Add(1)
		} else if given != password {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else if pictures.Add(1); jpeg.Encode(w, image.NewGray(image.Rect(0, 0, 64, 64)), nil) != nil {
			t.Error("the picture was not taken whole")
		}
	}))
	defer server.Close()
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	c.stop()
	c.opt.Config.Managed = []string{server.URL + "/snapshot"}
	c.start()

	const file = "%s\n[[watch]]\npath = '%s?pwd=" + password + "'\nevery = '1h'\nto = 'hub'"
	login := strings.Replace(server.URL, "://", "://admin:"+password+"@", 1)
	var shown string
	for _, path := range []string{"/reboot", "/snapshot/../reboot", "/snapshot2", "/"} {
		w.configure("cam", file, "", login+path)
		shown += fmt.Sprint(w.awaitSettings("cam", settings.Refused))
		w.configure("cam", "")
		w.awaitSettings("cam", settings.Applied)
	}
	for _, other := range []string{"", "allowance = '1 GB' # " + password} {
		w.configure("cam", file, other, login+"/snapshot")
		w.awaitSettings("cam", settings.Applied)
		eventually(t, "a picture arrives", func() bool { return c.Peers().Stats(hub.id).Files == 1 })
	}
	if pictures.Load() != 1 || strays.Load() != 0 {
		t.Errorf("the camera was asked for %d pictures and %d other pages", pictures.Load(), strays.Load())
	}
	c.stop()
	c.start()
	eventually(t, "the watch outlasts a restart", func() bool { return pictures.Load() > 1 })

	text, _, err := w.owner.Settings().Show("cam")
	if must(t, err); !bytes.Contains(text, []byte(server.URL+"/snapshot")) {
		t.Errorf("the file is shown as %s", text)
	}
	shown += fmt.Sprint(string(text), c.Watcher().List()[0].Path, c.Health().List())
	for _, g := range []*gateway{w.owner, c.gateway} {
		for _, name := range []string{"edged.db", "edged.copy"} {
			stored, err := os.ReadFile(filepath.Join(g.opt.Dir, name))
			if must(t, err); strings.Contains(string(stored)+shown, password) {
				t.Errorf("the password is in %s of %s, or in %s", name, g.name, shown)
			}
		}
	}
}
