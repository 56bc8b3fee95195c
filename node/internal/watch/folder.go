package watch

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/storage/db"
)

const never = time.Duration(math.MaxInt64)

// A folder is one watched folder at work.
type folder struct {
	Folder     // with To as it is now
	given      Folder
	recipients recipients
	opt        Options
	data       string // the data folder, whose keys must never be sent
	inbox      string
	share      *share // makes every call to the folder's file system
	terms      uint32 // see termsOf
	prefix     digest // of its keys in recordsBucket
	forwarding *atomic.Bool
	flushes    *atomic.Int32
	// newFrom is the queue's NextDelivery at the start, until the first scan is over.
	newFrom uint64

	stop      func()
	stopped   <-chan struct{}
	questions chan func()
	status    atomic.Pointer[Status]
	knownRoot atomic.Pointer[string] // root, for other goroutines; nil until it has been found
	deleting  sync.Map               // the records of the files that are about to be deleted, by path within root
	slowPages atomic.Bool            // a document here has grown after it was taken

	// The rest belongs to the folder's goroutine.
	clock    clock
	root     string // Path without links, as of the last scan
	events   *fsnotify.Watcher
	watched  map[string]bool // the folders that events come from, by path within root
	skipped  skipList
	problem  error // with the folder as a whole
	warned   map[string]bool
	troubled bool // as last reported

	keptQueuedFor []identity.ID // the peers that all of a camera's kept pictures are queued for
	retake        retake
	history       cameraHistory
	loginAt       time.Time // before which a camera that has refused the login is not asked

	files   map[string]*file // the window, by path within root
	limit   int              // of the window
	backlog backlog
	ready   []*file             // those that are due, in order
	awaited map[identity.ID]int // jobs that files hold

	roomAt     time.Duration // when to offer the files again that there was no room for
	sawHeld    bool          // a file was held, so releases matter
	fullRounds int           // batches that met a full disk since room was last freed

	lookAtAll      bool // the next scan passes over no file
	waitsLong      bool // a file has a wait that goes on after a restart
	planAt, scanAt time.Duration
	restUntil      time.Duration // scans that are not regular wait until then
}

// start touches no file system, since that might hang. root is the folder's path without links, if that is known.
func (w *Watcher) start(settings Folder, root *string) *folder {
	f := &folder{
		Folder: settings, opt: w.opt, data: w.data, inbox: w.inbox, prefix: digestOf(settings.Path), forwarding: &w.forwarding,
		watched: map[string]bool{}, warned: map[string]bool{},
		files: map[string]*file{}, limit: minWindow, awaited: map[identity.ID]int{},
	}
	f.given, f.recipients = settings, w.resolve(settings)
	f.To, f.newFrom = f.recipients.To, w.opt.Outbox.NextDelivery()
	f.terms = termsOf(settings, f.recipients)
	f.opt.Log = w.opt.Log.With("folder", f.Path)
	f.status.Store(&Status{Folder: settings})
	if root != nil {
		f.setRoot(*root)
	}
	ctx, cancel := context.WithCancel(w.ctx)
	f.share = newShare(ctx, f.reportHang)
	var wg sync.WaitGroup
	f.flushes, f.stopped, f.questions = &w.flushes, ctx.Done(), make(chan func())
	f.stop = func() {
		cancel()
		wg.Wait()
	}
	launch := func(work func()) {
		wg.Go(func() {
			select {
			case <-w.started:
				work()
			case <-ctx.Done():
			}
		})
	}
	if f.Camera != nil {
		launch(func() { f.poll(ctx) })
		return f
	}
	w.holders.Store(f.Path, f)
	ended := wake.New()
	if f.Delete {
		f.opt.Deleting()
		transfers := f.opt.Outbox.Subscribe()
		wg.Go(func() { followTransfers(ctx, transfers, ended) })
	}
	if f.OfferRetention > 0 {
		launch(f.opt.Outbox.RetentionChanged)
	}
	launch(func() { f.run(ctx, ended) })
	return f
}

func (f *folder) setRoot(root string) {
	f.root = root
	f.knownRoot.Store(&root)
	if within(root, f.inbox) {
		f.forwarding.Store(true)
	}
}

// followTransfers raises ended whenever a transfer ends or begins to wait.
func followTransfers(ctx context.Context, transfers *outbox.Subscription, ended wake.Signal) {
	defer transfers.Close()
	for {
		changes, err := transfers.Next(ctx)
		behind := errors.Is(err, outbox.ErrBehind) // which is harmless, since the folder asks its jobs
		if err != nil && !behind {
			return
		}
		if behind || slices.ContainsFunc(changes, func(s outbox.Status) bool {
			return s.State.Final() || s.State == outbox.Waiting || s.State == outbox.Offered
		}) {
			ended.Raise()
		}
	}
}

func (f *folder) run(ctx context.Context, ended wake.Signal) {
	// A clock that cannot be read starts again, which only makes waits longer.
	_ = f.opt.DB.View(func(tx *db.Tx) error {
		base := time.Duration(tx.Number(clocksBucket, f.prefix[:]))
		f.clock = clock{base: base, saved: base}
		return nil
	})
	f.clock.started = time.Now()

	var events <-chan fsnotify.Event
	var overflow <-chan error
	var err error
	if !f.opt.RescanOnly {
		f.events, err = fsnotify.NewWatcher()
	}
	if err != nil {
		f.opt.Log.Warn("new files will be found by rescans alone", "err", err)
	} else if f.events != nil {
		defer f.share.close(f.events)
		events, overflow = f.events.Events, f.events.Errors
	}
	lost, released := f.opt.Outbox.LostChanged(), f.opt.Holds.Released()
	f.retakeLost()
	f.advance(ctx) // the first scan finds the root, which a question may need
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			f.collectReceipts() // or the next run would have to ask for them again
			f.waitsLong = len(f.files) > 0
			f.saveWaiting()
			return
		case event := <-events:
			f.handle(ctx, event)
			f.planAt = min(f.planAt, f.clock.now()+f.opt.Settle/5)
		case question := <-f.questions:
			question()
		case <-overflow:
			f.unwatch(".") // a rename may be among the lost events
			f.lookAtAll = true
			f.scanSoon()
		case <-lost:
			lost = f.opt.Outbox.LostChanged()
			f.retakeLost()
		case <-released:
			released = f.opt.Holds.Released()
			if f.Delete && f.sawHeld {
				f.retryHeld()
			}
		case <-ended:
			if len(f.files) > 0 {
				f.roomFreed()
				f.planAt = min(f.planAt, f.clock.now()+f.planPause())
			}
		case <-timer.C:
			f.advance(ctx)
		}
		if len(f.ready) > 0 {
			timer.Reset(0)
		} else {
			timer.Reset(min(f.planAt, f.scanAt) - f.clock.now())
		}
	}
}

// advance does one short piece of whatever is due.
func (f *folder) advance(ctx context.Context) {
	switch start := f.clock.now(); {
	case len(f.ready) > 0:
		f.work(ctx)
		f.planAt = min(f.planAt, f.clock.now()+f.planPause())
	case start >= f.scanAt:
		f.scan(ctx)
		end := f.clock.now()
		f.restUntil = end + 2*(end-start)
		f.scanAt = max(end+f.opt.Rescan, f.restUntil)
		fallthrough
	case start >= f.planAt:
		if ctx.Err() == nil {
			f.plan()
			f.report()
		}
	}
}

func (f *folder) scanSoon() { f.scanAt = min(f.scanAt, f.restUntil) }

// planPause keeps planning, which goes through the whole window, to a small share of the time.
func (f *folder) planPause() time.Duration {
	return time.Millisecond + time.Duration(len(f.files))*20*time.Microsecond
}

// plan lists the files that are due, and decides when to plan and scan next.
func (f *folder) plan() {
	f.collectReceipts()
	now, next := f.clock.now(), never
	var due, full []ranked
	var unqueued backlog
	f.waitsLong = false
	for _, file := range f.files {
		rank, at := f.rank(file, now), file.due
		if len(file.jobs) == 0 {
			unqueued.add(rank)
		}
		signed := file.isTaken() && len(file.owed) == 0
		f.waitsLong = f.waitsLong || signed || file.deferred && isSettling(file.err)
		switch {
		case signed:
			at = max(at, f.deleteAt(file))
		case len(file.jobs) > 0 && len(file.jobs) == len(file.owed), f.Delete && len(f.takers(file)) == 0:
			continue // until a transfer ends
		case isFull(file.err):
			at = f.roomAt
		case file.stale && file.err == nil && f.flushing(): // it may be whole already
			at = now
		}
		switch {
		case at > now:
			next = min(next, at)
		case isFull(file.err):
			full = append(full, ranked{file, rank})
		default:
			due = append(due, ranked{file, rank})
		}
	}
	slices.SortFunc(due, inOrder)
	// A small file needs the least room, and frees some the soonest.
	slices.SortFunc(full, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.current.Size, b.current.Size), inOrder(a, b)) })
	for _, file := range append(due, full...) {
		f.ready = append(f.ready, file.file)
	}

	if f.backlog.ready > 0 && unqueued.ready == 0 || f.backlog.all > 0 && unqueued.all == 0 {
		f.scanSoon()
	}
	if f.waitsLong {
		if now >= f.clock.saveDue(f.opt.Settle) {
			_ = f.save(nil)
		}
		next = min(next, f.clock.saveDue(f.opt.Settle))
	}
	f.planAt = max(next, now+f.planPause())
}

// warnOnce logs a message the first time that it applies to this folder in this run.
func (f *folder) warnOnce(message string, args ...any) {
	if !f.warned[message] {
		f.warned[message] = true
		f.opt.Log.Warn(message, args...)
	}
}

func (f *folder) path(rel string) string { return filepath.Join(f.root, rel) }

// name returns the name that a file is sent under.
func (f *folder) name(rel string) string { return filepath.Join(filepath.Base(f.Path), ownName(rel)) }
