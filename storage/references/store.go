package references

import (
	"cmp"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/storage/db"
)

const (
	// maxSources is how many sources are kept for a peer.
	maxSources = 32
	// maxMemory is the most that stays in memory, if the codec does not need it.
	maxMemory = 48 << 20
	// maxSpare is what a source keeps in memory beside its current and its
	// newest reference: those of files that are still in flight.
	maxSpare = 8 << 20

	// A source is first written this long after it changes, for a gateway that is
	// switched off after one picture. From then on it spares the card.
	firstSave, laterSaves = time.Second, 10 * time.Minute
)

// A Key names one source of one peer.
type Key struct {
	Peer   identity.ID
	Source uint32
}

// Options are what a Store is made from. All must be set.
type Options struct {
	DB     *db.DB
	Folder string        // within the data folder
	Budget *codec.Budget // whose free memory the store uses
	Limit  int64         // bytes on disk
	Log    *slog.Logger
}

// A Store is safe for concurrent use.
type Store struct {
	disk
	budget *codec.Budget

	changed wake.Signal
	memory  atomic.Int64 // changes under lock

	// lock is held while the disk works, so it is not a mutex: simulated time
	// would stand still for one.
	lock     chan struct{}
	sources  map[identity.ID][]*source
	resident []*source // those with references in memory
	uses     uint64
}

// A source is the references of one camera's run of pictures.
type source struct {
	key     Key
	current codec.ReferenceID // the last that both ends are known to have
	newest  codec.ReferenceID
	held    []*codec.Reference // in memory, oldest first
	memory  int64              // what they hold
	files   [roles]file
	synced  file             // the last current one that was
	scenes  map[string]int64 // the size of each that has a file
	uses    []*Use

	used      uint64    // Store.uses at its last use
	usedAt    time.Time // by the monotonic clock, as is savedAt
	savedAt   time.Time // zero until it is first written in this run
	unsaved   bool
	declined  int  // files that are to go without references
	forMemory bool // is why
	restarted bool // and no file has been delivered against a reference since
}

func newSource(key Key) *source { return &source{key: key, scenes: map[string]int64{}} }

// Open lists what an earlier run left.
func Open(opt Options) *Store {
	s := &Store{
		disk: newDisk(opt), budget: opt.Budget, sources: map[identity.ID][]*source{},
		changed: wake.New(), lock: make(chan struct{}, 1),
	}
	for key, src := range s.list() {
		src.current, src.newest, src.synced = src.files[current].id, src.files[current].id, src.files[current]
		s.sources[key.Peer] = append(s.sources[key.Peer], src)
		s.sweepLocked(src)
	}
	s.budget.SetCache(s.shrink)
	return s
}

func (s *Store) enter() (leave func()) {
	s.lock <- struct{}{}
	return func() { <-s.lock }
}

// useLocked returns a source, which it makes if need be.
func (s *Store) useLocked(key Key) (src *source, known bool) {
	all := s.sources[key.Peer]
	if i := slices.IndexFunc(all, func(src *source) bool { return src.key == key }); i >= 0 {
		src, known = all[i], true
	} else {
		if len(all) >= maxSources {
			s.dropLocked(slices.MinFunc(all, byUse))
		}
		src = newSource(key)
		s.sources[key.Peer] = append(s.sources[key.Peer], src)
	}
	s.uses++
	src.used, src.usedAt = s.uses, time.Now()
	return src, known
}

func byUse(a, b *source) int { return cmp.Compare(a.used, b.used) }

// Wanted counts a file of a source, and reports whether it should use references.
// If learning from it is costly, that waits until the source has shown a second file.
func (s *Store) Wanted(key Key, costly bool) bool {
	defer s.enter()()
	src, known := s.useLocked(key)
	if !known && costly {
		s.write(src, current, nil)
		return false
	}
	src.declined = max(src.declined-1, 0)
	return src.declined == 0
}

// Declined reports whether Wanted says no because of Decline, and whether that was for want of memory here.
func (s *Store) Declined(key Key) (declined, forMemory bool) {
	defer s.enter()()
	src, _ := s.useLocked(key)
	return src.declined > 0, src.declined > 0 && src.forMemory
}

// DeclineForMemory is Decline for a source whose references this node lacks the memory to use.
func (s *Store) DeclineForMemory(key Key) {
	defer s.enter()()
	src, _ := s.useLocked(key)
	s.declineLocked(src)
	src.forMemory = true
}

// Decline forgets a source's references, and wants none for a while.
func (s *Store) Decline(key Key) {
	defer s.enter()()
	src, _ := s.useLocked(key)
	s.declineLocked(src)
}

func (s *Store) declineLocked(src *source) {
	s.clearLocked(src)
	src.declined, src.forMemory = 256, false
}

// Restart forgets a source's references, since the peer lacks one. Many files in
// flight may say so, and only the first of them counts. It
// reports whether this one did.
func (s *Store) Restart(key Key) bool {
	defer s.enter()()
	src, _ := s.useLocked(key)
	if src.restarted {
		return false
	}
	s.clearLocked(src)
	src.restarted = true
	return true
}

// Worked says that a file was delivered against a reference.
func (s *Store) Worked(key Key) {
	defer s.enter()()
	src, _ := s.useLocked(key)
	src.restarted = false
}

// Current returns the last reference that both ends are known to have, or the zero ID.
func (s *Store) Current(key Key) codec.ReferenceID {
	defer s.enter()()
	src, _ := s.useLocked(key)
	return src.current
}

// Has reports whether a Use would look for a reference.
func (s *Store) Has(key Key, id codec.ReferenceID) bool {
	defer s.enter()()
	src, _ := s.useLocked(key)
	return src.find(id) >= 0 || src.stored(id) < roles
}

// Put adds the newest reference of a source. With isCurrent, it is Confirm too.
func (s *Store) Put(key Key, ref *codec.Reference, isCurrent bool) {
	defer s.enter()()
	src, _ := s.useLocked(key)
	if src.newest = ref.ID(); src.find(ref.ID()) < 0 {
		if len(src.held) == 0 {
			s.resident = append(s.resident, src)
		}
		src.held = append(src.held, ref)
		s.recountLocked(src)
	}
	if isCurrent {
		s.confirmLocked(src, ref.ID())
	}
	for size := spareSize(src); size > maxSpare; size = spareSize(src) {
		s.releaseLocked(src, slices.IndexFunc(src.held, src.isSpare))
	}
	s.shrinkLocked(min(maxMemory, s.budget.Free()))
	s.changed.Raise()
}

// Confirm makes a reference the current one, if it is still there. The sender
// has no more use for those before it.
func (s *Store) Confirm(key Key, id codec.ReferenceID) {
	defer s.enter()()
	src, _ := s.useLocked(key)
	s.confirmLocked(src, id)
	for src.find(id) > 0 {
		s.releaseLocked(src, 0)
	}
	s.sweepLocked(src)
	s.changed.Raise()
}

func (s *Store) confirmLocked(src *source, id codec.ReferenceID) {
	switch r := src.stored(id); {
	case id == src.current:
	case r < roles:
		s.promote(src, r)
		src.current, src.unsaved = id, false
	case src.find(id) >= 0:
		src.current, src.unsaved = id, true
		// If its scene has been written, little is left to spare the card.
		if src.held[src.find(id)].LatestIsShelved() {
			s.saveLocked(src)
		}
	}
}

// DropPeer deletes a peer's references.
func (s *Store) DropPeer(peer identity.ID) {
	defer s.enter()()
	for _, src := range slices.Clone(s.sources[peer]) {
		s.dropLocked(src)
	}
}

// Peers returns those of which a source is known.
func (s *Store) Peers() (peers []identity.ID) {
	defer s.enter()()
	for peer := range s.sources {
		peers = append(peers, peer)
	}
	return peers
}

func (s *Store) dropLocked(src *source) {
	s.clearLocked(src)
	peer := src.key.Peer
	if s.sources[peer] = slices.DeleteFunc(s.sources[peer], func(other *source) bool { return other == src }); len(s.sources[peer]) == 0 {
		delete(s.sources, peer)
	}
}

func (s *Store) clearLocked(src *source) {
	for len(src.held) > 0 {
		s.releaseLocked(src, 0)
	}
	for r := range roles {
		s.remove(src, r)
	}
	src.current, src.newest, src.unsaved = codec.ReferenceID{}, codec.ReferenceID{}, false
	s.sweepLocked(src)
}

func (src *source) find(id codec.ReferenceID) int {
	return slices.IndexFunc(src.held, func(ref *codec.Reference) bool { return ref.ID() == id })
}

// stored returns the role of the file that holds a reference, or roles.
func (src *source) stored(id codec.ReferenceID) (r role) {
	for r < roles && (src.files[r].id != id || src.files[r].size == 0) {
		r++
	}
	return r
}
