package references

import (
	"context"
	"slices"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
)

func (src *source) isSpare(ref *codec.Reference) bool {
	return ref.ID() != src.current && ref.ID() != src.newest
}

// spareSize leaves out the latest spare, which is kept whatever its size.
func spareSize(src *source) (size int64) {
	var last int64
	for _, ref := range src.held {
		if src.isSpare(ref) {
			size, last = size+last, ref.Size()
		}
	}
	return size
}

func (s *Store) releaseLocked(src *source, i int) {
	defer s.recountLocked(src)
	if src.held = slices.Delete(src.held, i, i+1); len(src.held) == 0 {
		s.resident = slices.DeleteFunc(s.resident, func(other *source) bool { return other == src })
	}
}

// recountLocked brings the memory that a source holds up to date.
func (s *Store) recountLocked(src *source) {
	before := src.memory
	src.memory = 0
	for _, ref := range src.held {
		src.memory += ref.Resident()
	}
	s.memory.Add(src.memory - before)
}

// shrink leaves at most so many bytes in memory, and returns how many it freed.
func (s *Store) shrink(most int64) int64 {
	before := s.memory.Load()
	if before <= most {
		return 0
	}
	defer s.enter()()
	s.shrinkLocked(most)
	return max(0, before-s.memory.Load())
}

// shrinkLocked drops spares first. The others go to disk, the least used first.
func (s *Store) shrinkLocked(most int64) {
	if s.memory.Load() <= most {
		return
	}
	order := slices.SortedFunc(slices.Values(s.resident), byUse)
	for _, src := range order {
		for i := slices.IndexFunc(src.held, src.isSpare); i >= 0 && s.memory.Load() > most; i = slices.IndexFunc(src.held, src.isSpare) {
			s.releaseLocked(src, i)
		}
	}
	for _, src := range order {
		if s.memory.Load() > most {
			s.unloadLocked(src)
		}
	}
}

func (s *Store) unloadLocked(src *source) {
	s.saveLocked(src)
	if i := src.find(src.newest); i >= 0 && src.stored(src.newest) == roles && src.newest != src.current {
		s.write(src, ahead, src.held[i])
		s.makeRoomLocked(src)
	}
	for len(src.held) > 0 {
		s.releaseLocked(src, 0)
	}
	s.sweepLocked(src)
}

func (s *Store) saveLocked(src *source) {
	if i := src.find(src.current); src.unsaved && i >= 0 {
		s.write(src, ahead, src.held[i])
		s.promote(src, ahead)
		src.savedAt = time.Now()
		s.makeRoomLocked(src)
	}
	src.unsaved = false
}

// makeRoomLocked follows a write for a source. It keeps the disk within its limit,
// at the cost of the sources that were used longest ago.
func (s *Store) makeRoomLocked(written *source) {
	s.recountLocked(written)
	if s.sweepLocked(written); !s.overLimit() {
		return
	}
	var all []*source
	for _, sources := range s.sources {
		all = append(all, sources...)
	}
	slices.SortFunc(all, byUse)
	for i := 0; i < len(all) && s.overLimit(); i++ {
		switch src := all[i]; {
		case len(src.scenes) == 0: // What it has in memory still serves.
			for r := range roles {
				s.remove(src, r)
			}
		case src == written: // Each of its pictures would be written in vain.
			s.declineLocked(src)
		default:
			s.clearLocked(src)
		}
	}
}

// Save writes all that is unsaved, as before the program ends.
func (s *Store) Save() {
	defer s.enter()()
	for _, src := range slices.Clone(s.resident) {
		s.saveLocked(src)
	}
}

// SavePeer is Save for the sources of one peer.
func (s *Store) SavePeer(peer identity.ID) {
	defer s.enter()()
	for _, src := range s.sources[peer] {
		s.saveLocked(src)
	}
}

// Sync is Save for a machine whose power may be cut next.
func (s *Store) Sync() {
	s.Save()
	defer s.enter()()
	changed := false
	for _, sources := range s.sources {
		for _, src := range sources {
			changed = s.sync(src) || changed
		}
	}
	if changed {
		_ = s.fs.SyncDir(s.dir) // a failure costs only the references
	}
}

// Run saves sources when that is due, and gives back the memory of those that have
// gone quiet, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for {
		var due <-chan time.Time
		if wait, ok := s.saveDue(); ok {
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-s.changed:
		case <-ctx.Done():
			return
		}
	}
}

// saveDue returns how long it is until more is due, if any will be.
func (s *Store) saveDue() (wait time.Duration, ok bool) {
	defer s.enter()()
	wait = laterSaves
	for _, src := range slices.Clone(s.resident) {
		save := time.Until(src.savedAt.Add(laterSaves))
		if src.savedAt.IsZero() {
			save = time.Until(src.usedAt.Add(firstSave))
		}
		if src.unsaved && save <= 0 {
			s.saveLocked(src)
		} else if src.unsaved {
			wait = min(wait, save)
		}
		if quiet := time.Until(src.usedAt.Add(laterSaves)); quiet <= 0 {
			s.unloadLocked(src)
		} else {
			wait = min(wait, quiet)
		}
	}
	return wait, len(s.resident) > 0
}
