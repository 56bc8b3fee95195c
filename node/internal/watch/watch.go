package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/hold"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/outbox/target"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

// Errors that callers may want to tell apart.
var (
	ErrInvalid  = errors.New("it cannot be watched")
	ErrNotFound = errors.New("no such watch")
)

// foldersBucket holds each Folder under its Path.
var foldersBucket = db.Guarded("watch.folders", func(path, _ []byte) ([]byte, string) {
	return nil, fmt.Sprintf("the watch on %q may have been removed or changed, so it is off: add it again", path)
})

// A Folder is a folder to watch. Its files are sent under its name, as `send` would.
type Folder struct {
	Path   string        `json:"path"` // absolute, or as HideURL gives it
	Camera *Camera       `json:"camera,omitzero"`
	To     []identity.ID `json:"to"`
	// Targets are more to send to, in the forms of package target, and follow the roster.
	Targets []string `json:"targets,omitzero"`
	Managed bool     `json:"-"` // by a fleet's owner; see SetManaged
	codec.Quality
	Delete bool `json:"delete,omitzero"` // each file, once all of To have it

	Priority    outbox.Priority   `json:"priority,omitzero"`
	NewestFirst bool              `json:"newest_first,omitzero"`
	Preview     bool              `json:"preview,omitzero"`
	Tags        map[string]string `json:"tags,omitempty"`

	PreviewSize int  `json:"preview_size,omitzero"`
	SendChanged bool `json:"send_changed,omitzero"`
	// OfferRetention is the size beyond which offered originals are dropped, and so their files deleted.
	OfferRetention int64 `json:"offer_retention,omitzero"`

	Exclude []string `json:"exclude,omitempty"` // see excludes
}

// Options are what a Watcher is made from. All must be set.
type Options struct {
	DB      *db.DB
	Peers   *peers.Store
	Outbox  *outbox.Outbox
	Targets *target.Resolver
	Inbox   *inbox.Inbox
	Health  *health.Tracker
	Holds   *hold.Set
	Settle  time.Duration // how long a file must stay unchanged
	Rescan  time.Duration // between looks at every file, for changes that raised no event
	Log     *slog.Logger
	// Deleting is called when a watch starts that frees the disk by sending.
	Deleting func()

	Managed    []string // the folders inside which a fleet's owner may watch, and the cameras' URLs
	RescanOnly bool     // ask for no events; may be left unset
}

// A Watcher is the watched folders of one node. It is safe for concurrent use.
type Watcher struct {
	opt   Options
	data  string // the data folder, free of links
	inbox string // likewise

	forwarding atomic.Bool  // a folder in the inbox is or was watched
	flushes    atomic.Int32 // under way

	ctx     context.Context // ends all watches
	started chan struct{}   // closed by Run

	// holders is folders for Holds, which must not wait for mu. A watch stays in
	// it while it is being restarted, and after Run.
	holders sync.Map

	mu      sync.Mutex
	folders map[string]*folder // nil after Run
}

// Open reads the watches that were added earlier. They start with Run, and end with ctx.
func Open(ctx context.Context, opt Options) (*Watcher, error) {
	var stored []Folder
	err := opt.DB.View(func(tx *db.Tx) error {
		for _, value := range tx.Scan(foldersBucket, nil) {
			var f Folder
			if err := json.Unmarshal(value, &f); err != nil {
				return err
			}
			stored = append(stored, f)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the watched folders: %w", err)
	}
	w := &Watcher{ctx: ctx, started: make(chan struct{}), opt: opt, data: resolved(opt.DB.Dir()), inbox: resolved(opt.Inbox.Dir()), folders: map[string]*folder{}}
	for _, f := range stored {
		w.folders[f.Path] = w.start(f, nil)
	}
	return w, nil
}

// Run watches until ctx ends, and then waits for the work under way.
func (w *Watcher) Run(ctx context.Context) error {
	close(w.started)
	w.followTargets(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.folders {
		f.stop()
	}
	w.folders = nil
	return nil
}

// Add starts to watch a folder, also after restarts. Files already in it are sent too.
func (w *Watcher) Add(f Folder) error {
	if f.Camera == nil {
		f.Path = filepath.Clean(f.Path)
	}
	root, err := w.locate(f, time.Now().Add(hangAfter), func() error { return w.check(f) })
	if errors.Is(err, errHung) {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	} else if err != nil {
		return err
	}
	value, err := json.Marshal(f)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.folders == nil {
		return outbox.ErrClosed
	}
	if other := w.folders[f.Path]; other != nil && reflect.DeepEqual(f, other.given) {
		return nil
	}
	if err := w.checkOverlapLocked(f, root); err != nil {
		return err
	}
	err = w.opt.DB.Update(func(tx *db.Tx) error {
		tx.Put(foldersBucket, []byte(f.Path), value)
		return nil
	})
	if err == nil {
		w.folders[f.Path] = w.start(f, &root)
	}
	return err
}

func (w *Watcher) checkOverlapLocked(f Folder, root string) error {
	for _, other := range w.folders {
		switch a, b := root, *cmp.Or(other.knownRoot.Load(), &other.Path); {
		case a == b:
			return fmt.Errorf("%w: %s is watched already; remove it first to change its settings", ErrInvalid, other.Path)
		case (f.Delete || other.Delete) && (within(a, b) || within(b, a)):
			return fmt.Errorf("%w: it overlaps %s, and one would delete files before the other has sent them", ErrInvalid, other.Path)
		}
	}
	return nil
}

// unusable says what is wrong with a folder's path, or returns "".
func (w *Watcher) unusable(f Folder) (why string) {
	info, err := os.Stat(f.Path)
	path := resolved(f.Path)
	switch {
	case !utf8.ValidString(f.Path):
		why = "its path is not UTF-8; rename it, or watch a link to it"
	case err != nil:
		why = fmt.Sprintf("%v; make it, or let the daemon's user reach it", err)
	case !info.IsDir():
		why = f.Path + " is not a folder; use `edgectl send` for one file"
	case unix.Access(path, unix.R_OK|unix.X_OK) != nil:
		why = "let the daemon's user read " + f.Path
	case f.Delete && errors.Is(unix.Access(path, unix.W_OK), unix.EROFS):
		why = "--delete needs to write in " + f.Path + ", which is read-only to the daemon; for the service, add it to ReadWritePaths= with `systemctl edit edged`"
	case f.Delete && unix.Access(path, unix.W_OK) != nil:
		why = "--delete needs the daemon to be allowed to write in " + f.Path
	case within(path, w.data) && !within(path, filepath.Join(w.data, "inbox")):
		why = "it belongs to the data folder, of which only the inbox may be watched"
	}
	return why
}

func (w *Watcher) check(f Folder) error {
	if err := f.validate(); err != nil {
		return err
	}
	if f.Camera == nil {
		if why := w.unusable(f); why != "" {
			return fmt.Errorf("%w: %s", ErrInvalid, why)
		}
	}
	for _, peer := range f.To {
		if _, err := w.opt.Peers.Get(peer); err != nil {
			return err
		}
	}
	return nil
}

// Remove stops watching a folder. Files that are already queued are still sent, but not deleted.
func (w *Watcher) Remove(path string) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !snapshot.IsURL(path) {
		path = filepath.Clean(path)
	} else if path, err = w.findCameraLocked(path); err != nil {
		return err
	}
	f := w.folders[path]
	if f == nil {
		return fmt.Errorf("%w: %s; see `edgectl watch list`", ErrNotFound, path)
	}
	if f.Managed {
		return fmt.Errorf("%w: the fleet's owner has set the watch on %s; change it there, with `edgectl fleet configure`", ErrInvalid, path)
	}
	return w.removeLocked(f)
}

func (w *Watcher) removeLocked(f *folder) error {
	f.stop()
	err := w.opt.DB.Update(func(tx *db.Tx) error {
		tx.Delete(foldersBucket, []byte(f.Path))
		tx.Delete(clocksBucket, f.prefix[:])
		tx.Delete(picturesBucket, f.prefix[:])
		tx.Delete(historyBucket, f.prefix[:])
		f.dropChecklist(tx)
		for key := range tx.Scan(recordsBucket, f.prefix[:]) {
			tx.Delete(recordsBucket, key)
		}
		return nil
	})
	if err != nil {
		w.folders[f.Path] = w.start(f.given, f.knownRoot.Load())
		return err
	}
	w.dropLocked(f)
	return nil
}

// dropLocked forgets a watch that has stopped.
func (w *Watcher) dropLocked(f *folder) {
	delete(w.folders, f.Path)
	w.holders.Delete(f.Path)
	w.opt.Health.Clear(health.Watch, f.Path)
	w.opt.Holds.Release()
}

// List returns the watched folders, by path.
func (w *Watcher) List() []Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	var list []Status
	for _, path := range slices.Sorted(maps.Keys(w.folders)) {
		list = append(list, w.folders[path].describe())
	}
	return list
}

// Ping returns once the watches can be listed and changed.
func (w *Watcher) Ping() {
	w.mu.Lock()
	defer w.mu.Unlock()
}

// resolved returns path without links, if it exists.
func resolved(path string) string {
	target, _ := filepath.EvalSymlinks(path)
	return cmp.Or(target, path)
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
