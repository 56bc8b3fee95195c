package outbox

import (
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/edged/edged/storage/db"
)

// A pool is a peer's offered originals that share an offer_retention. Those of a watch that
// deletes have the folder that it sends them under. All others are in nodePool.
type pool string

const nodePool pool = ""

func (e entry) pool() pool {
	if !e.Keep {
		return nodePool
	}
	folder, _, _ := strings.Cut(string(e.Name), "/")
	return pool(folder + "/")
}

// prefix follows that of offeredLane.
func (p pool) prefix() []byte {
	sum := sha256.Sum256([]byte(p))
	return sum[:8]
}

// SetRetention replaces the offer_retention of the config.
func (o *Outbox) SetRetention(limit int64) {
	if o.retention.Swap(limit) != limit {
		o.RetentionChanged()
	}
}

// RetentionChanged drops what is over a new limit. It does not wait.
func (o *Outbox) RetentionChanged() {
	if o.enter() != nil {
		return
	}
	go func() {
		defer o.wg.Done()
		if await(o.ctx, o.started) == nil {
			for _, s := range o.allSenders() {
				s.dropOldOffers()
			}
		}
	}()
}

func (o *Outbox) limit(p pool) int64 {
	if p == nodePool {
		return o.retention.Load()
	}
	return o.opt.Retention(strings.TrimSuffix(string(p), "/"))
}

func (s *sender) pools() map[pool]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.sum.pools)
}

// dropOldOffers keeps each pool within its limit. Unchanged pictures go first, and the oldest of them.
func (s *sender) dropOldOffers() {
	s.dropping.Lock()
	defer s.dropping.Unlock()
	o := s.outbox
	for p := range s.pools() {
		for last := ""; ; {
			if limit := o.limit(p); limit == 0 || s.pools()[p] <= limit {
				break
			}
			first, _ := o.readJob(func(tx *db.Tx) *entry {
				for _, id := range tx.Scan(laneBucket, slices.Concat(lanePrefix(s.peer, offeredLane), p.prefix())) {
					return o.index.get(tx, string(id))
				}
				return nil
			})
			if first == nil || first.id == last { // it would not go
				break
			}
			last = first.id
			if err := first.apply(expire{p}); err == nil {
				o.opt.Log.Info("dropped an original under offer_retention", "name", string(first.entry().Name))
			} else if !errors.Is(err, ErrNotFound) {
				return // the next offer tries again
			}
		}
	}
}
