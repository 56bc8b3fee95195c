package sim

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/delivery"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

// Each file of a run has a name of its own, by which it is recognised wherever it turns up.
const (
	namePrefix = "secret-"
	nameLength = len(namePrefix) + 8
)

func fileName(number int) string {
	return fmt.Sprintf("%s%0*d", namePrefix, nameLength-len(namePrefix), number)
}

// An eavesdropper sees all parcels as a relay would: inside TLS, without keys.
// It notes each file whose name it can read.
type eavesdropper struct{ read sync.Map }

// Wrap implements cheat.Wrapper.
func (e *eavesdropper) Wrap(_ *daemon.Node, l delivery.Link) delivery.Link { return tappedLink{l, e} }

type tappedLink struct {
	delivery.Link
	e *eavesdropper
}

func (l tappedLink) Receive() (*peerv1.Message, error) {
	m, err := l.Link.Receive()
	for _, part := range m.GetParcel().GetParts() {
		if i := bytes.Index(part, []byte(namePrefix)); i >= 0 {
			l.e.read.Store(string(part[i:min(i+nameLength, len(part))]), true)
		}
	}
	return m, err
}
