package delivery

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/storage/db"
)

// shortages holds, for each memory setting by its name, its value, a score and any peer's name.
var shortages = db.Plain("shortages")

// A picture that suffers adds to the score, and any other takes 1 off. So three in
// a row are a problem, and so is more than one in five for long.
const (
	shortageWeight = 4
	shortageAlarm  = 10
	shortageMost   = 16
)

// A shortage tells health when pictures keep going uncoded, or without their
// references, for want of memory. It is stored, since a camera may send one a run.
type shortage struct {
	x       *Exchange
	warning health.Warning
	setting string
	memory  int64
	score   atomic.Int64
	peer    atomic.Pointer[string] // the last that was short, if it is not this node
}

func (x *Exchange) openShortage(setting string, memory int64, w health.Warning) *shortage {
	s := &shortage{x: x, setting: setting, warning: w, memory: memory}
	s.peer.Store(new(""))
	_ = x.opt.DB.View(func(tx *db.Tx) error { // Without it, the score starts again.
		if stored := tx.Get(shortages, []byte(setting)); len(stored) >= 9 && int64(binary.BigEndian.Uint64(stored)) == memory {
			s.score.Store(int64(stored[8]))
			s.peer.Store(new(string(stored[9:])))
		}
		return nil
	})
	s.report()
	return s
}

// note counts a picture. The card is written only while the score moves.
func (s *shortage) note(short bool) {
	step := int64(-1)
	if short {
		step = shortageWeight
	}
	before := s.score.Load()
	after := min(max(before+step, 0), shortageMost)
	// Of two pictures that end at the same moment, it does no harm to miss one.
	if after == before || !s.score.CompareAndSwap(before, after) {
		return
	}
	s.report()
	_ = s.x.opt.DB.Update(func(tx *db.Tx) error { // Health tells of a failing database itself.
		tx.Put(shortages, []byte(s.setting), append(append(binary.BigEndian.AppendUint64(nil, uint64(s.memory)), byte(after)), *s.peer.Load()...))
		return nil
	})
}

// noteMemory counts a picture that has been coded, and gives it a reason if its references are declined.
func (o *Outgoing) noteMemory(c *coded, result *codec.Result) {
	o.x.sendShortage.note(result.ShortOfMemory || errors.Is(c.declined, errDeclinedForMemory))
	if result.ShortOfMemory { // Else both ends would go on storing scenes in vain.
		o.x.sent.DeclineForMemory(c.source)
	}
	if c.declined != nil && (result.Fidelity == codec.Exact || errors.Is(c.declined, errDeclinedForMemory)) {
		result.Reason = c.declined.Error()
	}
}

// NotePeerMemory counts a picture that a peer has taken: coded, or uncoded after it was short of memory.
func (x *Exchange) NotePeerMemory(peer string, short bool) {
	if short {
		x.peerShortage.peer.Store(&peer)
	}
	x.peerShortage.note(short)
}

func (s *shortage) report() {
	if s.score.Load() >= shortageAlarm {
		s.x.opt.Health.Set(s.warning, s.setting, s.setting, *s.peer.Load())
	} else {
		s.x.opt.Health.Clear(s.warning.Kind, s.setting)
	}
}
