package daemon_test

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// A proxy takes all that it is given at once, as a modem's does, and passes it on at 20 kB/s.
// After three seconds it drops the connection, with all that it holds.
type proxy struct {
	silent  bool // and tells neither end
	carried *atomic.Int64
}

const proxyRate, proxyLife = 20_000, 3 * time.Second

func (p proxy) shape(far net.Conn) net.Conn {
	near, middle := net.Pipe()
	end := time.Now().Add(proxyLife)
	closeAll := func() { near.Close(); middle.Close(); far.Close() }
	for _, way := range [][2]net.Conn{{middle, far}, {far, middle}} {
		held := make(chan []byte, 1<<14)
		go func() {
			defer close(held)
			for {
				packet := make([]byte, 1400)
				n, err := way[0].Read(packet)
				if err != nil {
					closeAll()
					return
				}
				held <- packet[:n]
			}
		}()
		go func() {
			for packet := range held {
				if time.Now().Before(end) {
					time.Sleep(time.Duration(len(packet)) * time.Second / proxyRate)
					n, _ := way[1].Write(packet) // the reader meets the same error
					p.carried.Add(int64(n))
				}
			}
		}()
	}
	if !p.silent {
		time.AfterFunc(proxyLife, closeAll)
	}
	return near
}

func TestFilesCrossAProxyThatBuffersAndCuts(t *testing.T) {
	t.Parallel()
	const total = 650_000
	for name, c := range map[string]struct {
		proxy
		files             int
		toCamera, restart bool
	}{
		"one file":                 {files: 1},
		"to the end that dials":    {files: 1, toCamera: true},
		"several files":            {files: 5},
		"small files":              {files: 26},
		"nobody is told of a cut":  {files: 1, proxy: proxy{silent: true}},
		"each cut is of the power": {files: 1, restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				c.carried = new(atomic.Int64)
				w.setShape(c.shape)
				from, to := w.gateway("camera", behindNAT), w.gateway("hub")
				pair(to, from)
				if c.toCamera {
					from, to = to, from
				}
				want := map[string][]byte{}
				for i := range c.files {
					want[fmt.Sprint(from.name, "/", i)] = noise(byte(i), total/c.files)
					from.send(to, fmt.Sprint(i), noise(byte(i), total/c.files))
				}
				const ideal = total/(proxyRate*3) + 1
				for from.Outbox().Totals()[to.id].Files > 0 && w.dials.Load() <= 2*ideal {
					if time.Sleep(proxyLife - time.Millisecond); c.restart {
						from.restart()
					}
				}
				written := from.Peers().Stats(to.id).BytesOut
				t.Logf("%d connections; %d bytes written, %d carried both ways", w.dials.Load(), written, c.carried.Load())
				to.holds(want)
				if c.carried.Load() > total*14/10 {
					t.Error("want at most 40% more carried than the files have")
				}
				// A node that starts afresh for each connection cannot know that it will be cut.
				if !c.restart && written > 3*total {
					t.Error("the allowance has paid for the files more than three times")
				}
				from.stop()
				to.stop()
				time.Sleep(time.Second) // for the proxy to end
			})
		})
	}
}
