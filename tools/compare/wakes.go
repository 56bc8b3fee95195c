package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"

	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/sim/wire"
)

// wakes is a camera that starts, sends one picture and stops.
func (b *bench) wakes() {
	all := files(b.sequence("meter-water-lit"))
	pictures := all[:24]
	header("24 pictures of meter-water-lit, a start for each", "bytes", "of their size", "a wake, with TCP and IP headers", "round trips")
	line := func(name string, wake func(path string), links ...*link) {
		sum := func() (payload, carried int64) {
			for _, l := range links {
				carried += l.carried()
				payload += l.total()
			}
			return payload, carried
		}
		payloadBefore, carriedBefore := sum()
		for _, path := range pictures {
			wake(path)
		}
		payload, carried := sum()
		for _, l := range links {
			l.distant.Store(true)
		}
		trips := elapsed(func() { wake(all[len(pictures)]) }) / longTrip
		row("%s | %d | %.3f | %d | %d", name, payload-payloadBefore, float64(payload-payloadBefore)/float64(size(pictures...)),
			(carried-carriedBefore)/int64(len(pictures)), int(trips))
	}

	camera, hub, l := b.pair(&wire.Options{})
	camera.await("connected", "peer", "list")
	line("edged --once", b.sleeper(camera, hub, camera.once), l)

	camera, hub, l = b.pair(&wire.Options{})
	camera.await("connected", "peer", "list")
	line("edged, and both ends killed after each flush", b.sleeper(camera, hub, func() {
		camera.start()
		camera.ctl("flush")
		camera.kill()
		hub.kill()
		hub.startAgain()
	}), l)

	for _, route := range []string{"direct", "relayed"} {
		camera, owner, links := b.fleet(route == "direct")
		line("edged --once in a fleet, "+route, b.sleeper(camera, owner, camera.once), links...)
	}
	l, put := b.https(false)
	line("HTTPS", put, l)
	l = b.link(b.rsyncServer(), wire.Options{})
	line("rsync -z, unencrypted", func(path string) { run("rsync", "-z", "--chmod=u+w", path, fmt.Sprintf("rsync://%s/in/", l.address)) }, l)
	b.fixedCosts()
}

// sleeper has a camera watch a folder and stops it. It returns a function that takes a picture and wakes the camera.
func (b *bench) sleeper(camera, hub *daemon, wake func()) func(path string) {
	folder := filepath.Join(b.folder(), "camera")
	check(os.Mkdir(folder, 0o700))
	camera.ctl("watch", "add", folder, "--to", "receiver", "--delete", "--newest-first")
	camera.ctl("flush")
	camera.stop()
	return func(path string) {
		picture, name := must(os.ReadFile(path)), filepath.Base(path)
		check(os.WriteFile(filepath.Join(folder, name), picture, 0o600))
		wake()
		awaitTrue(name+" has arrived", func() bool {
			arrived, _ := os.ReadFile(filepath.Join(hub.dir, "inbox", "sender", "camera", name))
			return bytes.Equal(arrived, picture)
		})
	}
}

func (b *bench) fixedCosts() {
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
