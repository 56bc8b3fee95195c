package watch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/edged/edged/internal/snapshot"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/storage/db"
)

const (
	minEvery = 100 * time.Millisecond
	// retryCamera is the longest wait after a failure, so that a camera that starts later than its gateway misses little.
	retryCamera = time.Minute
	urlLabel    = "camera URL v1"
)

var errKept = errors.New("its pictures are kept until they can be queued")

// picturesBucket counts each camera's pictures, under its prefix.
var picturesBucket = db.Kept("watch.pictures")

// A Camera is what a watch polls in place of reading a folder.
type Camera struct {
	URL   []byte        `json:"url"` // with its login, wrapped by the store key
	Every time.Duration `json:"every"`
	Pin   string        `json:"pin,omitzero"` // the SHA-256 of its certificate
}

// HideURL takes a camera whose Path is its whole URL. It wraps that, and gives it a Path without secrets.
// A folder stays as it is.
func (w *Watcher) HideURL(f Folder) (Folder, error) {
	if f.Camera == nil {
		return f, nil
	}
	u, err := checkCamera(f.Path, f.Camera.Every)
	if err != nil {
		return Folder{}, err
	}
	if _, err := snapshot.ParseNew(f.Path); err != nil {
		return Folder{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	f.Path, f.Camera = w.cameraPath(u), &Camera{w.opt.DB.StoreKey().Wrap(urlLabel, []byte(u.String())), f.Camera.Every, f.Camera.Pin}
	return f, nil
}

func checkCamera(address string, every time.Duration) (*url.URL, error) {
	if !snapshot.IsURL(address) {
		return nil, fmt.Errorf("%w: an interval is for a camera's URL; a folder's files are sent as they appear", ErrInvalid)
	}
	u, err := snapshot.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if every < minEvery {
		return nil, fmt.Errorf("%w: say with --every how often to ask the camera, or in a file with `every`; the least is %v", ErrInvalid, minEvery)
	}
	return u, nil
}

func (w *Watcher) sameURL(a, b *Camera) bool {
	first, firstErr := w.opt.DB.StoreKey().Unwrap(urlLabel, a.URL)
	second, secondErr := w.opt.DB.StoreKey().Unwrap(urlLabel, b.URL)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// cameraPath ends in a code, since the channels of a recorder differ only in the query.
func (w *Watcher) cameraPath(u *url.URL) string {
	return snapshot.Public(u) + "#" + cameraCode(w.opt.DB, u)
}

func cameraCode(d *db.DB, u *url.URL) string {
	sum := d.StoreKey().MAC(urlLabel, []byte(snapshot.Public(u)), []byte(u.RawQuery))
	return fmt.Sprintf("%x", sum[:3])
}

// findCameraLocked takes a camera's Path, or the URL that it was added by.
func (w *Watcher) findCameraLocked(address string) (path string, err error) {
	if w.folders[address] != nil {
		return address, nil
	}
	u, err := snapshot.Parse(address)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return w.cameraPath(u), nil
}

// poll takes a picture at once, so that a gateway that sleeps gets one at each wake.
func (f *folder) poll(ctx context.Context) {
	due := time.NewTimer(0)
	f.recall()
	for {
		start, wait := time.Now(), f.Camera.Every
		changed := f.opt.Targets.Changed()
		keptErr := f.queueKept(ctx)
		err := f.takePicture(ctx)
		if ctx.Err() != nil {
			return
		}
		if f.reportCamera(err, keptErr); errors.Is(err, snapshot.ErrLogin) {
			wait = max(min(wait, retryCamera), f.loginAt.Sub(start))
		} else if err != nil && !errors.Is(err, errKept) {
			wait = min(wait, retryCamera)
		}
		due.Reset(wait - time.Since(start))
		f.retake = retake{missed: err, at: time.Now(), due: due}
		for waiting := true; waiting; {
			select {
			case question := <-f.questions:
				question()
			case <-changed:
				changed = f.opt.Targets.Changed()
				_ = f.queueKept(ctx) // the next picture tries again, and reports it
			case <-due.C:
				waiting = false
			case <-ctx.Done():
				return
			}
		}
	}
}

func (f *folder) takePicture(ctx context.Context) error {
	address, err := f.opt.DB.StoreKey().Unwrap(urlLabel, f.Camera.URL)
	if err != nil {
		return err
	}
	u, err := snapshot.Parse(string(address))
	if err != nil {
		return err
	}
	if time.Now().Before(f.loginAt) {
		return resting(snapshot.ErrLogin)
	}
	buffer := &buffer{fs: f.opt.DB.FS(), dir: f.keptDir()}
	defer buffer.close()
	taken, err := snapshot.Take(ctx, u, f.Camera.Pin, buffer.fill)
	if errors.Is(err, snapshot.ErrLogin) {
		f.noteRefusal()
		return resting(err)
	} else if err != nil {
		return err
	}
	f.noteFrame(taken.Frame)
	// The count keeps names apart and in order on a board without a clock.
	var count uint64
	err = f.opt.DB.Update(func(tx *db.Tx) error {
		count = tx.Number(picturesBucket, f.prefix[:]) + 1
		tx.PutNumber(picturesBucket, f.prefix[:], count)
		return f.storeHistory(tx)
	})
	if err != nil {
		return err
	}
	now := time.Now()
	name := fmt.Sprintf("%s-%s/%s-%06d%s", u.Hostname(), cameraCode(f.opt.DB, u), now.UTC().Format("20060102T150405Z"), count, taken.Extension)
	// The picture cannot be taken again, so it is stored even if the watch is stopping.
	p := &picture{Name: name, Taken: now, content: taken.Content}
	if err = f.queuePicture(context.WithoutCancel(ctx), p); len(f.lacking(p)) == 0 {
		return nil
	}
	_, refusal := f.accepting(f.To)
	if refusal == nil { // a full disk or quota, which a second place must not get round
		return err
	}
	if err := f.keepNew(count, p); err != nil {
		return err
	}
	for _, peer := range f.lacking(p) {
		f.keptQueuedFor = without(f.keptQueuedFor, peer)
	}
	return fmt.Errorf("%w: %w", errKept, refusal)
}

func (f *folder) reportCamera(takeErr, keptErr error) {
	s, err := &Status{Folder: f.given}, cmp.Or(takeErr, keptErr)
	what := "are being missed"
	switch certificate, _ := errors.AsType[*snapshot.CertificateError](err); {
	case certificate != nil: // a fleet's owner sees only this text
		what += ", since no pin names its certificate " + certificate.Fingerprint
	case errors.Is(err, snapshot.ErrLogin):
		what += ", since it refuses the login"
	case err == nil && f.frozen():
		what, err = "no longer change", errFrozen
	case takeErr == nil || errors.Is(takeErr, errKept):
		what = "cannot be queued yet"
	}
	if err == nil {
		f.opt.Health.Clear(health.Watch, f.Path)
	} else {
		s.Problem = err.Error()
		f.opt.Health.Set(health.CameraFails, f.Path, f.Path, what)
		if !f.troubled {
			f.opt.Log.Warn("a camera's pictures "+what, "problem", s.Problem)
		}
	}
	f.troubled = err != nil
	f.status.Store(s)
}
