package demo

import (
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/sim/cheat"
)

// A recording is one file as it crossed the link, sealed and opened.
type recording struct {
	sealed []byte
	frames []codec.Frame
}

// A tap records what the archive receives, one file at a time.
type tap struct {
	mu sync.Mutex
	recording
}

func (t *tap) take() (r recording) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, t.recording = t.recording, recording{}
	return r
}

// Wrap implements cheat.Wrapper.
func (t *tap) Wrap(n *daemon.Node, l delivery.Link) delivery.Link {
	return tappedLink{l, t, cheat.NewReader(n, l)}
}

type tappedLink struct {
	delivery.Link
	tap    *tap
	reader *cheat.Reader
}

func (l tappedLink) Receive() (*peerv1.Message, error) {
	m, err := l.Link.Receive()
	if c, ok := l.reader.Open(m.GetParcel()); ok {
		t := l.tap
		t.mu.Lock()
		defer t.mu.Unlock()
		t.frames = append(t.frames, c.Frames...)
		for _, part := range m.GetParcel().GetParts() {
			t.sealed = append(t.sealed, part...)
		}
	}
	return m, err
}
