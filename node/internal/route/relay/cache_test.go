package relay

import (
	"os"
	"testing"

	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/node/internal/fleet/broker"
)

// On a slow link, the broker's word that an answer is stored comes behind all that is being read. So a wake may discard nothing.
func TestWakesThatDiscardNothingStillReadAWholeMailbox(t *testing.T) {
	const eachWake, large = 300 << 10, 100 << 10
	for name, sizes := range map[string][]int{
		"large first": {large, large, large, large, large},
		"small first": {500, large, large, large, large},
		"many small":  {20 << 10, 20 << 10, 20 << 10, 20 << 10, 20 << 10, 20 << 10, 20 << 10, 20 << 10, 20 << 10, 20 << 10, large, large},
	} {
		dir, read := t.TempDir(), 0
		for range 3 {
			c, at := &cache{fs: new(durable.FS), dir: dir}, new(broker.Cursor)
			if err := c.replay(at, func(broker.Entry) error { return nil }); err != nil {
				t.Fatal(err)
			}
			read = int(at.Seq)
			for left := eachWake; read < len(sizes) && sizes[read] <= left; read++ {
				left -= sizes[read]
				c.add(1, broker.Entry{Seq: uint64(read + 1), Key: "peer.0", Value: make([]byte, sizes[read])})
			}
		}
		if read < len(sizes) {
			t.Errorf("%s: three wakes have read %d of %d envelopes", name, read, len(sizes))
		}
	}
}

func TestAWakeThatGetsOnWritesNoEnvelope(t *testing.T) {
	c := &cache{fs: new(durable.FS), dir: t.TempDir()}
	for place := range uint64(100) {
		c.add(1, broker.Entry{Seq: place + 1, Key: "peer.0", Value: make([]byte, 1000)})
		if files, _ := os.ReadDir(c.dir); len(files) > 0 {
			t.Fatalf("envelope %d was written", place+1)
		}
		c.discard(place + 1)
	}
}
