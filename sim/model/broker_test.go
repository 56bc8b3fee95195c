package model

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const brokerHost = "broker"

var (
	brokerWiped   = newEffect("the broker was wiped")
	brokerPutBack = newEffect("the broker was put back")
)

// A broker is a real NATS server, on the files that the owner has written for it.
type broker struct {
	*world
	home     string
	server   *server.Server // nil while it is stopped
	listener net.Listener
	distance atomic.Int64 // how much longer it takes to dial
	copied   bool
	lostData bool
}

func (b *broker) install(files map[string]string) {
	b.must(os.Mkdir(b.home, 0o700))
	// The files name each other from the folder that a server is started in.
	absolute := strings.NewReplacer(`"server.`, `"`+b.home+`/server.`, `"data-1`, `"`+b.data())
	for name, content := range files {
		b.must(os.WriteFile(filepath.Join(b.home, name), []byte(absolute.Replace(content)), 0o600))
	}
}

func (b *broker) data() string { return filepath.Join(b.home, "data-1") }

func (b *broker) start() {
	if b.server != nil {
		return
	}
	b.tell("the broker starts")
	options, err := server.ProcessConfigFile(filepath.Join(b.home, "nats-1.conf"))
	b.must(err)
	options.DontListen, options.NoSigs, options.NoLog = true, true, true
	// Otherwise it gives a connection from its own process only 50 ms to begin with TLS.
	options.TLSHandshakeFirstFallback = time.Minute
	b.server, err = server.NewServer(options)
	b.must(err)
	b.server.Start()
	b.listener, err = b.net.Listen(brokerHost)
	b.must(err)
	go accept(b.listener, b.server)
}

// accept hands the simulated network's connections to the server.
func accept(listener net.Listener, s *server.Server) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		outer := newBufferedConn(conn)
		inner, err := s.InProcessConn()
		if err != nil {
			outer.Close()
			continue
		}
		pump := func(to, from net.Conn) {
			_, _ = io.Copy(to, from) // it ends with either of them
			to.Close()
		}
		go pump(inner, outer)
		go pump(outer, inner)
	}
}

func (b *broker) stop() {
	if b.server == nil {
		return
	}
	b.tell("the broker stops")
	b.listener.Close()
	b.net.Cut(brokerHost)
	b.server.Shutdown()
	b.server.WaitForShutdown()
	b.server = nil
}

func (m *machine) stopOrStartBroker() {
	if m.broker.server == nil {
		m.broker.start()
	} else if m.broker.stop(); m.chance(0.5) {
		m.broker.start()
	}
}

func (m *machine) wipeBroker() {
	b := m.broker
	b.stop()
	m.must(os.RemoveAll(b.data()))
	b.lostData = true
	m.done.saw(brokerWiped)
	b.start()
}

func (m *machine) copyOrPutBackBroker() {
	if !m.broker.copied || m.chance(0.3) {
		m.broker.copy()
		return
	}
	if m.chance(0.3) {
		m.camera().publishSettings() // the broker loses this change before anyone has read it
	}
	m.broker.putBack()
}

func (b *broker) copy() {
	b.tell("the broker is copied")
	b.replaceFolder(filepath.Join(b.home, "copy"), b.data())
	b.copied = true
}

func (b *broker) putBack() {
	b.tell("the broker is put back")
	b.replaceFolder(b.data(), filepath.Join(b.home, "copy"))
	b.lostData = true
	b.done.saw(brokerPutBack)
}

func (b *broker) replaceFolder(folder, with string) {
	b.stop()
	b.must(errors.Join(os.RemoveAll(folder), os.CopyFS(folder, os.DirFS(with))))
	b.start()
}
