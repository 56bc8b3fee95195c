package main

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"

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
		viaHTTPS, put := b.https(true)
		for _, path := range all {
			put(path)
		}
		row("%s | %d | %d | %.3f | %d | %d | %d | %d", filepath.Base(dir), size(all...), ours, float64(ours)/float64(size(all...)),
			backlog, alone, viaHTTPS.total(), viaRsync.count(func() { rsync(dir, viaRsync.address, "-z") }))
	}
}

// https returns a link to a server, and a function that uploads a file to it by PUT
// over TLS 1.3 with X25519: on one connection, or on a new one each time.
func (b *bench) https(keepAlive bool) (l *link, put func(path string)) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { must(io.Copy(io.Discard, r.Body)) }))
	b.cleanups = append(b.cleanups, server.Close)
	l, client := b.link(server.Listener.Addr().String(), wire.Options{}), server.Client()
	transport := client.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.TLSClientConfig.CurvePreferences = !keepAlive, []tls.CurveID{tls.X25519}
	return l, func(path string) {
		request := must(http.NewRequest(http.MethodPut, "https://"+l.address+"/"+filepath.Base(path), bytes.NewReader(must(os.ReadFile(path)))))
		response, err := client.Do(request)
		check(err)
		check(response.Body.Close())
	}
}

// await runs a command until its output holds a text.
func (d *daemon) await(text string, args ...string) {
	awaitTrue(text, func() bool {
		out, _ := exec.Command(d.edgectl, append([]string{"--dir", d.dir, "--json"}, args...)...).Output()
		return bytes.Contains(out, []byte(text))
	})
}
