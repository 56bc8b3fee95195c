package inbox

import (
	"fmt"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
)

// reserve sets aside size bytes of a peer's quota, and unwritten bytes of the
// disk. Only what can be finished is begun. Else the partial files of several
// transfers could fill the disk between them, and none would ever end.
func (in *Inbox) reserve(peer identity.ID, size, unwritten int64) error {
	staged, promised := in.addStaged(peer, size), in.unwritten.Add(unwritten)
	err := in.checkRoom(peer, staged, promised)
	if err != nil {
		// Other programs take files away without telling.
		if err = in.sweepIfStale(); err == nil {
			err = in.checkRoom(peer, staged, promised)
		}
	}
	if err != nil {
		in.unreserve(peer, size, unwritten)
	}
	return err
}

func (in *Inbox) unreserve(peer identity.ID, size, unwritten int64) {
	in.addStaged(peer, -size)
	in.unwritten.Add(-unwritten)
}

// addStaged adds to the bytes promised to a peer's staged files, and returns their sum.
func (in *Inbox) addStaged(peer identity.ID, size int64) int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.staged[peer] += size
	return in.staged[peer]
}

func (in *Inbox) checkRoom(peer identity.ID, staged, promised int64) error {
	used, err := in.used(peer)
	if err != nil {
		return err
	}
	if quota := in.opts.Quota; quota > 0 && used+staged > quota {
		return fmt.Errorf("%w: the sender's files would take %d bytes, and its inbox quota is %d; remove some or raise the quota", durable.ErrFull, used+staged, quota)
	}
	if in.opts.Shared != nil && in.opts.Shared() {
		// Whoever has the most is stopped first, and the others go on.
		promised += (used + max(staged, in.partials.usedBy(peer))) / 10
	}
	return in.fs.Room(in.staging, promised)
}
