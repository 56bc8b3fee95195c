package queue

import (
	"slices"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
)

// duplicate finds a transfer to a peer, queued or past, that is as good as r.
func (q *Queue) duplicate(r *record, peer identity.ID, latestOnly bool) *Job {
	q.mu.Lock()
	j := q.line(peer).latest[string(r.Name)]
	q.mu.Unlock()
	if j != nil && r.metBy(j.entry.SHA256, j.entry.Fidelity, j.entry.MaxError) {
		// Whoever sends a stuck file again has probably mended the cause.
		if s := j.Status(); (s.State == Failed || s.State == Waiting) && q.Retry(s.ID) != nil {
			return nil
		}
		return j
	}
	key := sentKey(peer, r.Name, r.SHA256)
	if latestOnly {
		if j != nil {
			return nil
		}
		key = sentKey(peer, r.Name, nil)
	}
	if d := q.lastDelivery(key); d != nil && r.metBy(d.SHA256, d.Fidelity, d.MaxError) {
		s := d.status()
		s.Name, s.Skipped, s.Attempts, s.WireBytes = string(r.Name), true, 0, 0
		return q.finished(s)
	}
	return nil
}

func (r *record) metBy(sha []byte, f codec.Fidelity, maxError int) bool {
	return slices.Equal(r.SHA256, sha) && (f == codec.Exact || f == r.Fidelity && maxError == r.MaxError)
}
