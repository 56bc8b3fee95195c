package queue

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/storage/db"
)

// adding is what calls of Add have under way.
type adding struct {
	mu    sync.Mutex
	names map[string]chan struct{} // closed when the name is free
	files map[string]int           // entries of a spool file that are not yet in the index
}

// lockName lets one Add at a time decide whether a name's file is a duplicate.
func (a *adding) lockName(ctx context.Context, name string) (unlock func(), err error) {
	for {
		a.mu.Lock()
		taken, busy := a.names[name]
		if !busy {
			taken = make(chan struct{})
			a.names[name] = taken
		}
		a.mu.Unlock()
		if !busy {
			return func() {
				a.mu.Lock()
				defer a.mu.Unlock()
				delete(a.names, name)
				close(taken)
			}, nil
		}
		select {
		case <-taken:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// enter keeps a spool file until each of its entries has entered and left.
func (a *adding) enter(file string, entries int) (leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.files[file] == 0 {
		a.files[file] = entries
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.files[file]--; a.files[file] == 0 {
			delete(a.files, file)
		}
	}
}

func (a *adding) holds(file string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.files[file] > 0
}

// A plan is what to do about one peer of a request.
type plan struct {
	sender *sender
	job    *Job // one that makes sending needless
	to     destination
	lost   string // the ID of a lost file that this one replaces
}

// plan looks for a transfer to a peer, queued or past, that is as good as a new one.
func (q *Queue) plan(s *sender, rec *record, req Request) (*plan, error) {
	p := &plan{sender: s, to: destination{Peer: s.peer, Again: req.Again, Via: req.Via[s.peer]}}
	p.to.Fingerprint = q.fingerprint(rec, req.Latest)
	var others []*sender
	if p.to.Via.ToAny() {
		others = q.allSenders()
	}
	var queued, newest *row
	var earlier, last *past
	var timeless bool
	err := s.view(func(tx *db.Tx) {
		key, sent := q.index.nameKey(s.peer, rec.Name, rec.SHA256), sentKey(s.peer, rec.Name, rec.SHA256)
		queued, earlier = q.index.find(tx, nameBucket, key), findDelivery(tx, sent)
		if queued != nil && queued.State.Lost {
			p.lost, queued = queued.ID, nil
		}
		if req.Latest {
			newest, last = q.index.find(tx, nameBucket, key[:nameKeySize]), findDelivery(tx, sent[:nameKeySize])
			changed := newest != nil && !bytes.Equal(newest.SHA256, rec.SHA256) || newest == nil && last != nil && !bytes.Equal(last.SHA256, rec.SHA256)
			// The time tells a change back from the same version offered again, as after
			// a crash beside a second folder of this name. A camera may have no clock, though.
			timeless = rec.Modified == nil || newest != nil && rec.hasTime(newest.Modified) || newest == nil && last != nil && rec.hasTime(last.Modified)
			same := !timeless && (queued != nil && rec.hasTime(queued.Modified) || earlier != nil && rec.hasTime(earlier.Modified))
			p.to.Again = p.to.Again || changed && !same && (queued != nil || earlier != nil)
		}
		if !p.to.Again && queued != nil && meets(queued.Quality, rec.Quality) && (!req.Move || queued.Had != hadIfKept) {
			p.job = q.jobLocked(s, queued)
		} else if other, r := q.elsewhere(tx, others, rec, p.to.Via); r != nil && !p.to.Again {
			p.job = q.jobLocked(other, r)
		}
	})
	if err != nil || p.job != nil {
		return p, err
	}
	switch {
	case req.Again, p.to.Again && timeless:
		p.to.Fingerprint = randomFingerprint()
	case p.to.Again, !earlier.meets(rec.Quality):
	case req.Move && req.NewFrom > 0 && earlier.number >= req.NewFrom:
		p.job = q.newJob(nil, earlier.skipped(rec.Name))
	case req.Move:
		if p.to.Had = hadIfProved; earlier.Fingerprint != nil {
			p.to.Fingerprint = earlier.Fingerprint
		}
	case s.isChecked():
		p.job = q.newJob(nil, earlier.skipped(rec.Name))
	default:
		p.to.Had = hadIfKept
	}
	return p, nil
}

func (r *record) hasTime(modified *int64) bool {
	return r.Modified != nil && modified != nil && *r.Modified == *modified
}

// isChecked reports whether the peer is linked, and has shown what it has.
func (s *sender) isChecked() bool {
	session := s.checked.Load()
	return session != nil && !session.Ended()
}

// meets reports whether the same content at one quality is as good as at another.
func meets(have, want codec.Quality) bool { return have.Fidelity == codec.Exact || have == want }

// meets reports false for no delivery.
func (p *past) meets(want codec.Quality) bool {
	return p != nil && meets(codec.Quality{Fidelity: p.Fidelity, MaxError: p.MaxError}, want)
}

// fingerprint is the same whenever this node sends the same file under the same
// name, even if it has forgotten doing so. Of a version, the time counts too.
func (q *Queue) fingerprint(r *record, version bool) []byte {
	detail := []byte{byte(r.Fidelity), byte(r.MaxError)}
	if version && r.Modified != nil {
		detail = binary.BigEndian.AppendUint64(detail, uint64(*r.Modified))
	}
	sum := q.index.key.MAC("fingerprint v1", r.Name, r.SHA256, detail)
	return sum[:delivery.FingerprintSize]
}
