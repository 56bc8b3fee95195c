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
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/sim/wire"
)

func (b *bench) sequence(name string) string {
	return filepath.Join(b.corpus, "sequences", "bench", name)
}

// sequences sends each source's files one at a time, on one connection.
func (b *bench) sequences() {
	header("Source", "files", "edged", "ratio", "as one backlog", "without references", "HTTPS", "rsync -z")
	viaRsync := b.link(b.rsyncServer(), wire.Options{})
	for _, dir := range files(b.sequence("")) {
		all := files(dir)
		sender, receiver, l := b.pair(&wire.Options{})
		for _, path := range all {
			sender.send(path)
			if !bytes.Equal(must(os.ReadFile(path)), must(os.ReadFile(filepath.Join(receiver.dir, "inbox", "sender", filepath.Base(path))))) {
				panic(path + " arrived changed")
			}
		}
		ours := l.total()
		backlog := l.count(func() { sender.send(dir) }) // which is another source, by its folder
		sender.ctl("peer", "set", "receiver", "--references=false")
		alone := l.count(func() { sender.send(dir) })
		row("%s | %d | %d | %.3f | %d | %d | %d | %d", filepath.Base(dir), size(all...), ours, float64(ours)/float64(size(all...)),
			backlog, alone, b.https(all, true), viaRsync.count(func() { rsync(dir, viaRsync.address, "-z") }))
	}
}

// https returns what it costs to upload files by PUT over TLS 1.3 with X25519,
// on one connection or on a new one for each.
func (b *bench) https(paths []string, keepAlive bool) int64 {
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { must(io.Copy(io.Discard, r.Body)) }))
	defer server.Close()
	l, client := b.link(server.Listener.Addr().String(), wire.Options{}), server.Client()
	transport := client.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.TLSClientConfig.CurvePreferences = !keepAlive, []tls.CurveID{tls.X25519}
	for _, path := range paths {
		request := must(http.NewRequest(http.MethodPut, "https://"+l.address+"/"+filepath.Base(path), bytes.NewReader(must(os.ReadFile(path)))))
		response, err := client.Do(request)
		check(err)
		check(response.Body.Close())
	}
	return l.total()
}

// wakes is a camera that starts, sends one picture and stops.
func (b *bench) wakes() {
	pictures := files(b.sequence("meter-water-lit"))[:24]
	header("24 pictures of meter-water-lit, a start for each", "bytes", "of their size")
	line := func(name string, cost int64) {
		row("%s | %d | %.3f", name, cost, float64(cost)/float64(size(pictures...)))
	}
	wake := func(camera *daemon, links ...*link) (cost int64) {
		camera.stop()
		for _, l := range links {
			cost -= l.total()
		}
		for _, path := range pictures {
			camera.start()
			camera.send(path)
			time.Sleep(300 * time.Millisecond) // for whatever follows the receipt
			camera.stop()
		}
		for _, l := range links {
			cost += l.total()
		}
		return cost
	}

	camera, _, l := b.pair(&wire.Options{})
	camera.await("connected", "peer", "list")
	line("edged", wake(camera, l))
	for _, direct := range []bool{true, false} {
		camera, links := b.fleet(direct)
		line(map[bool]string{true: "edged in a fleet, direct", false: "edged in a fleet, relayed"}[direct], wake(camera, links...))
	}
	line("HTTPS", b.https(pictures, false))
	viaRsync := b.link(b.rsyncServer(), wire.Options{})
	for _, path := range pictures {
		run("rsync", "-z", "--chmod=u+w", path, fmt.Sprintf("rsync://%s/in/", viaRsync.address))
	}
	line("rsync -z, unencrypted", viaRsync.total())

	header("Fixed cost", "bytes")
	connect := func() {
		camera.start()
		camera.await("connected", "peer", "list")
	}
	row("a resumed connection | %d", l.count(connect))
	camera.send(b.file("first", nil))
	row("an empty file on an open connection | %d", l.count(func() { camera.send(b.file("empty", nil)) }))
	camera.stop()
	check(os.RemoveAll(filepath.Join(camera.dir, "sessions")))
	row("a new connection | %d", l.count(connect))
}

// fleet returns a camera in a fleet whose owner is its receiver, and the links
// that carry all of the camera's bytes.
func (b *bench) fleet(direct bool) (camera *daemon, links []*link) {
	owner, camera := b.daemon(), b.daemon()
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
	toBroker.uncounted.Store(false)
	token := regexp.MustCompile(`edged1_[^"\s]+`).Find(owner.ctl("fleet", "invite", "sender"))
	camera.ctl("fleet", "join", string(token))
	camera.await("receiver", "peer", "list")
	owner.await("sender", "peer", "list")
	return camera, links
}

// await runs a command until its output holds a text.
func (d *daemon) await(text string, args ...string) {
	awaitTrue(text, func() bool {
		out, _ := exec.Command(d.edgectl, append([]string{"--dir", d.dir, "--json"}, args...)...).Output()
		return bytes.Contains(out, []byte(text))
	})
}
