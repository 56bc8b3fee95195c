package durable

import (
	"errors"
	"os"
)

// dirSync is the state of a folder that is being synced.
type dirSync struct {
	running *round
	next    *round // shared by all who came while running was under way
}

type round struct {
	done chan struct{}
	err  error
}

// SyncDir makes all changes to a folder's entries so far last. Concurrent
// callers share one sync, and a lone caller waits for nobody.
func (f *FS) SyncDir(path string) error {
	f.mu.Lock()
	d := f.syncs[path]
	if d == nil {
		if f.syncs == nil {
			f.syncs = map[string]*dirSync{}
		}
		d = &dirSync{}
		f.syncs[path] = d
	}
	if r := d.next; r != nil {
		f.mu.Unlock()
		<-r.done
		return r.err
	}
	r := &round{done: make(chan struct{})}
	if earlier := d.running; earlier != nil {
		// That sync may have begun before our change.
		d.next = r
		f.mu.Unlock()
		<-earlier.done
		f.mu.Lock()
		d.next = nil
	}
	d.running = r
	f.mu.Unlock()

	r.err = f.do(SyncDir, path, func() error {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(dir.Sync(), dir.Close())
	})

	f.mu.Lock()
	if d.next == nil {
		delete(f.syncs, path)
	}
	f.mu.Unlock()
	close(r.done)
	return r.err
}
