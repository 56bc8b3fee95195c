package codec

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/edged/edged/codec/internal/spill"
)

// DefaultBudget is the memory of a call that is given no Budget.
const DefaultBudget = 320 << 20

// LargeImage is the memory above which an image counts as large.
const LargeImage = 24 << 20

// A Budget is the memory and the cores that concurrent calls share. A call waits
// until its part is free, so a node needs one for sending and another for
// receiving: with a single one, two nodes that send to each other could wait for ever.
//
// Calls are served in order, but one may pass any that it does not delay, and a
// reserve is open to small calls alone.
type Budget struct {
	limit   int64 // the most that one call, or all outside the reserve, may hold
	reserve int64
	cache   func(most int64) (freed int64)

	mu      sync.Mutex
	tickets uint64
	shares  []*share // those that hold or want memory, by ticket
	garbage int64    // given back since the last collection
	turns   []*turn  // running or waiting, in order of arrival
}

// NewBudget returns a budget that keeps its calls within so many resident bytes.
// Images get less, since compressors' tables and garbage count too.
func NewBudget(bytes int64) *Budget {
	images := bytes - min(bytes/4, 12<<20+bytes/32)
	reserve := min(images/8, LargeImage)
	return &Budget{limit: images - reserve, reserve: reserve}
}

// SetCache lets a cache use the memory that is Free. Before a call uses more,
// shrink is told how much the cache may keep. Set it before any call.
func (b *Budget) SetCache(shrink func(most int64) (freed int64)) { b.cache = shrink }

// Free returns how many bytes no call holds.
func (b *Budget) Free() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	free := b.limit + b.reserve
	for _, s := range b.shares {
		free -= s.held
	}
	return free
}

// Lend waits for so many bytes, or for the most that one call may hold, and
// calls use with their number. It is for other work on images.
func (b *Budget) Lend(ctx context.Context, bytes int64, use func(bytes int64)) error {
	s := newShare(b)
	defer s.shrink(0)
	if err := s.await(ctx, bytes); err != nil {
		return err
	}
	use(s.held)
	return nil
}

// A share is what one call holds of a budget. Only that call changes held.
type share struct {
	*Budget
	ticket       uint64
	held, wanted int64
	granted      chan struct{} // set while it waits for wanted
	expected     int64         // a guess at its need, before that is known

	time  *timeLimit // of an encoder
	disk  Disk
	space *spill.Space // its scratch file, if it has one

	starting func(need int64) error // nil once it has been called
	err      error                  // from starting
}

func newShare(b *Budget) *share {
	if b == nil {
		b = NewBudget(DefaultBudget)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tickets++
	return &share{Budget: b, ticket: b.tickets}
}

// await gives up what is held and waits for n bytes, or for the limit if that is
// less. No call waits while it holds memory, so none can block another for good.
func (s *share) await(ctx context.Context, n int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	granted := make(chan struct{})
	s.change(func() { s.garbage, s.held, s.wanted, s.granted = s.garbage+s.held, 0, min(n, s.limit), granted })
	select {
	case <-granted:
		return s.prepare(s.held)
	case <-ctx.Done():
		s.change(func() { s.held, s.granted = 0, nil })
		return ctx.Err()
	}
}

// grow holds at least n bytes, if that takes no waiting.
func (s *share) grow(n int64) (ok bool) {
	more := n - s.held
	if more <= 0 {
		return s.err == nil
	}
	s.change(func() {
		if ok = s.mayHoldLocked(n); ok {
			s.held = n
		}
	})
	return ok && s.prepare(more) == nil
}

// shrink holds at most n bytes.
func (s *share) shrink(n int64) {
	if n < s.held {
		s.change(func() { s.garbage, s.held = s.garbage+s.held-n, n })
	}
}

// discard says that the call has dropped n bytes and will allocate as many again.
func (s *share) discard(n int64) {
	s.change(func() { s.garbage += n })
	s.collect(n)
}

// workers returns how many goroutines the cores and the free memory allow, if
// the call uses so many bytes with the first, and each further one takes so many more.
func (s *share) workers(used, each int64) int {
	// More workers do not make an image large.
	s.starting = nil
	n := 1
	for n < runtime.GOMAXPROCS(0) && s.grow(used+int64(n)*each) {
		n++
	}
	return n
}

// change edits the share, and then serves all whom that lets go on.
func (s *share) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.shares = slices.DeleteFunc(s.shares, func(other *share) bool { return other == s })
	if s.held > 0 || s.granted != nil {
		at := len(s.shares)
		for at > 0 && s.shares[at-1].ticket > s.ticket {
			at--
		}
		s.shares = slices.Insert(s.shares, at, s)
	}
	for _, w := range s.shares {
		if w.granted != nil && w.mayHoldLocked(w.wanted) {
			w.held = w.wanted // before the waiter wakes, since it reads this without the lock
			close(w.granted)
			w.granted = nil
		}
	}
	s.startTurnsLocked()
}

// mayHoldLocked reports whether s may hold n bytes in place of what it has.
func (s *share) mayHoldLocked(n int64) bool {
	all, small := n, int64(0)
	var first *share // the oldest that waits ahead of s
	var passing int64
	for _, other := range s.shares {
		if other == s {
			continue
		}
		all += other.held
		if other.held <= s.reserve {
			small += other.held
		}
		if first != nil {
			passing += other.held
		} else if other.granted != nil && other.ticket < s.ticket {
			first = other
		}
	}
	if n <= s.reserve {
		if small += n; small <= s.reserve {
			return all <= s.limit+s.reserve
		}
	}
	return all-min(small, s.reserve) <= s.limit && (first == nil || first.wanted+passing+n <= s.limit)
}

// prepare comes between a grant of so many more bytes and their use.
func (s *share) prepare(more int64) error {
	if s.starting != nil && s.held > LargeImage {
		s.err, s.starting = s.starting(s.held), nil
	}
	if s.cache != nil {
		if freed := s.cache(s.Free()); freed > 0 {
			s.change(func() { s.garbage += freed })
		}
	}
	s.collect(more)
	return s.err
}

// collect frees what earlier calls left, if n new bytes would not fit beside it.
// The runtime keeps up with small allocations, but makes a large one first and
// collects afterwards.
func (b *Budget) collect(n int64) {
	if n < max(b.limit/16, 2<<20) {
		return
	}
	b.mu.Lock()
	garbage, resident := b.garbage, b.garbage
	for _, s := range b.shares {
		resident += s.held
	}
	b.mu.Unlock()
	if resident <= b.limit+b.reserve {
		return
	}
	debug.FreeOSMemory()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.garbage = max(b.garbage-garbage, 0)
}
