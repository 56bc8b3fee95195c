package delivery

import (
	"bytes"
	"context"
	"errors"
	"slices"

	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

var errSuperseded = errors.New("a later attempt took over")

// claim makes this the only attempt at its transfer, and at its file. An earlier
// one, as on a link that died unnoticed, is stopped. If that one has the whole
// file and our sender is waiting anyway, it may finish.
func (in *incoming) claim() (release func(), err error) {
	x, peer := in.s.x, in.s.peer
	for {
		var earlier *incoming
		x.mu.Lock()
		if i := slices.IndexFunc(x.claims[peer], in.conflicts); i >= 0 {
			earlier = x.claims[peer][i]
		} else {
			x.claims[peer] = append(x.claims[peer], in)
		}
		x.mu.Unlock()
		switch {
		case earlier == nil:
			return in.release, nil
		case earlier.Scope == in.Scope && !bytes.Equal(earlier.Header.GetReplyKey(), in.Header.GetReplyKey()):
			// Two copies of one card have each used the ID for a file of their own.
			return nil, refuse(peerv1.Reason_REASON_SETTLED, "another file is coming under this transfer ID")
		case earlier.s != in.s && !earlier.s.Ended() && in.s.Cloned():
			return nil, refuse(peerv1.Reason_REASON_UNSPECIFIED, "a copy of this node is sending the same file")
		case !earlier.whole.Load() || !in.Header.GetAsk():
			earlier.cancel(errSuperseded)
		}
		select {
		case <-earlier.done:
		case <-in.ctx.Done():
			return nil, context.Cause(in.ctx)
		}
	}
}

func (in *incoming) conflicts(other *incoming) bool {
	fingerprint := in.Header.GetFingerprint()
	return other.Scope == in.Scope || fingerprint != nil && bytes.Equal(other.Header.GetFingerprint(), fingerprint)
}

func (in *incoming) release() {
	x, peer := in.s.x, in.s.peer
	x.mu.Lock()
	defer x.mu.Unlock()
	x.claims[peer] = slices.DeleteFunc(x.claims[peer], func(other *incoming) bool { return other == in })
	close(in.done)
}
