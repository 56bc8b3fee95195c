package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/sim/wire"
)

// month is what a carrier bills for a camera that starts, sends one picture and stops.
func (b *bench) month() {
	for _, camera := range []struct {
		run            string
		pictures, aDay int
	}{{"meter-water-lit", 24, 96}, {"trap-peru-a", 20, 20}} {
		b.wakes(camera.run, camera.pictures, camera.aDay)
		b.cleanUp()
	}
}

// wakes sends the first n pictures of a run in each way, and scales their cost to 30 days.
func (b *bench) wakes(name string, n, aDay int) {
	all := files(b.sequence(name))
	total := size(all[:n]...)
	month := func(bytes int64) float64 { return float64(bytes) / float64(n) * float64(30*aDay) / 1e6 }
	header(fmt.Sprintf("%s, %d wakes, %d a day", name, n, aDay), "TCP payload", "of the files", "billed for a wake", "MB billed in a month", "round trips")
	row("the files alone | %d | | | %.1f |", total, month(total))
	line := func(way string, wake func(path string), links ...*link) {
		sum := func() (payload, billed int64) {
			for _, l := range links {
				billed += l.billed()
				payload += l.total()
			}
			return payload, billed
		}
		payloadBefore, billedBefore := sum()
		for _, path := range all[:n] {
			wake(path)
		}
		payload, billed := sum()
		payload, billed = payload-payloadBefore, billed-billedBefore
		trips := ""
		if total/int64(n) < 100_000 { // a large picture's coding would be taken for round trips
			for _, l := range links {
				l.distant.Store(true)
			}
			trips = fmt.Sprint(int(elapsed(func() { wake(all[n]) }) / longTrip))
		}
		row("%s | %d | %.4f | %d | %.1f | %s", way, payload, float64(payload)/float64(total), billed/int64(n), month(billed), trips)
	}

	once := func(camera, _ *daemon) { camera.once() }
	paired := func(way string, wake func(camera, hub *daemon), watchFlags ...string) {
		camera, hub, l := b.pair(&wire.Options{})
		camera.await("connected", "peer", "list")
		line(way, b.sleeper(camera, hub, wake, watchFlags...), l)
	}
	paired("edged, paired", once)
	paired("edged, paired, both ends killed after each flush", func(camera, hub *daemon) {
		camera.start()
		camera.ctl("flush")
		camera.kill()
		hub.kill()
		hub.startOn(hub.Listen, filepath.Join(b.work, "edged"))
	})
	paired("edged, paired, previews only", once, "--preview")
	for _, route := range []string{"direct", "relayed"} {
		camera, owner, links := b.fleet(route == "direct")
		line("edged in a fleet, "+route, b.sleeper(camera, owner, once), links...)
	}
	l := b.link(b.rsyncServer(), wire.Options{})
	line("rsync -z, unencrypted", func(path string) { run("rsync", "-z", "--chmod=u+w", path, fmt.Sprintf("rsync://%s/in/", l.address)) }, l)
	l, put := b.https()
	line("HTTPS", put, l)
}

// sleeper has a camera watch a folder and stops it. It returns a function that takes a picture and wakes the camera.
func (b *bench) sleeper(camera, hub *daemon, wake func(camera, hub *daemon), watchFlags ...string) func(path string) {
	folder := filepath.Join(b.folder(), "camera")
	check(os.Mkdir(folder, 0o700))
	camera.ctl(append([]string{"watch", "add", folder, "--to", "receiver", "--delete", "--newest-first"}, watchFlags...)...)
	camera.ctl("flush")
	camera.stop()
	return func(path string) {
		picture, name := must(os.ReadFile(path)), filepath.Base(path)
		check(os.WriteFile(filepath.Join(folder, name), picture, 0o600))
		wake(camera, hub)
		if slices.Contains(watchFlags, "--preview") {
			hub.await(name, "inbox", "--previews")
			return
		}
		awaitTrue(name+" has arrived", func() bool {
			arrived, _ := os.ReadFile(filepath.Join(hub.dir, "inbox", "sender", "camera", name))
			return bytes.Equal(arrived, picture)
		})
	}
}

// connections is what a transfer costs besides its file.
func (b *bench) connections() {
	header("Fixed cost", "bytes")
	camera, _, l := b.pair(&wire.Options{})
	connect := func() {
		camera.start()
		camera.await("connected", "peer", "list")
	}
	camera.await("connected", "peer", "list")
	camera.stop()
	row("a resumed connection | %d", l.count(connect))
	camera.send(b.file("first", nil))
	camera.ctl("flush") // which sends its first health report
	row("an empty file on an open connection | %d", l.count(func() { camera.send(b.file("empty", nil)) }))
	camera.stop()
	check(os.RemoveAll(filepath.Join(camera.dir, "sessions")))
	row("a new connection | %d", l.count(connect))
}

// fleet returns a camera in a fleet whose owner is its receiver, and the links
// that carry all of the camera's bytes.
func (b *bench) fleet(direct bool) (camera, owner *daemon, links []*link) {
	owner, camera = b.daemon(), b.daemon()
	server, folder := fleettest.Addresses(1)[0], filepath.Join(b.folder(), "nats")
	// Both are told the same address, and the owner connects first.
	toBroker := b.link(server, wire.Options{})
	toBroker.uncounted.Store(true)
	init := []string{"fleet", "init", "receiver", "--server", toBroker.address, "--out", folder}
	if links = append(links, toBroker); direct {
		links = append(links, b.link(owner.Listen, wire.Options{}))
		init = append(init, "--address", links[1].address)
	}
	owner.ctl(init...)
	config := filepath.Join(folder, fleettest.ConfigFile(0))
	check(os.WriteFile(config, regexp.MustCompile(`(?m)^(listen|port):.*$`).ReplaceAll(must(os.ReadFile(config)), []byte("listen: "+server)), 0o600))
	b.serve(must(fleettest.Command(folder, fleettest.ConfigFile(0))), func() bool {
		conn, err := net.Dial("tcp", server)
		return err == nil && conn.Close() == nil
	})
	owner.await(`"connected":true`, "fleet", "status")
	token := regexp.MustCompile(`edged1_[^"\s]+`).Find(owner.ctl("fleet", "invite", "sender"))
	camera.ctl("fleet", "join", string(token))
	camera.await("receiver", "peer", "list")
	owner.await("sender", "peer", "list")
	toBroker.uncounted.Store(false)
	return camera, owner, links
}

// https returns a link to a server, and a function that uploads a file to it by PUT
// over TLS 1.3 with X25519, on a new connection each time.
func (b *bench) https() (l *link, put func(path string)) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { must(io.Copy(io.Discard, r.Body)) }))
	b.cleanups = append(b.cleanups, server.Close)
	l, client := b.link(server.Listener.Addr().String(), wire.Options{}), server.Client()
	transport := client.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.TLSClientConfig.CurvePreferences = true, []tls.CurveID{tls.X25519}
	return l, func(path string) {
		request := must(http.NewRequest(http.MethodPut, "https://"+l.address+"/"+filepath.Base(path), bytes.NewReader(must(os.ReadFile(path)))))
		response, err := client.Do(request)
		check(err)
		check(response.Body.Close())
	}
}
