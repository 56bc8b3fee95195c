package watch

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/snapshot"
)

// A camera keeps no copy of its picture. So one that the queue cannot take for a
// destination, such as a hub that is being replaced, is kept in the data folder until it can.
const (
	keptRoot = "snapshots"
	keptHead = "edged snapshot v1\n"
)

// A picture is one from a camera.
type picture struct {
	Name   string    `json:"name"`
	Taken  time.Time `json:"taken"`
	Queued []string  `json:"queued"` // the destinations that it has been queued for
	// Watch has the settings that it was taken under, in case that watch is gone by then.
	Watch Folder `json:"watch"`

	// Size and Key are those of the sealed content, which follows in the file.
	Size int64                 `json:"size"`
	Key  [seal.SecretSize]byte `json:"key"`

	content *io.SectionReader
}

func (f *folder) keptDir() string {
	return filepath.Join(f.data, keptRoot, fmt.Sprintf("%x", f.prefix))
}

// keep stores a picture, or replaces the one at path.
func (f *folder) keep(path string, p *picture) error {
	key := seal.NewSecret()
	p.Size, p.Key = p.content.Size(), key.Reveal()
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	disk := f.opt.DB.FS()
	if err := disk.MkdirAll(f.keptDir(), 0o700); err != nil {
		return err
	}
	wrapped := f.opt.DB.StoreKey().Wrap(keptHead, text)
	return disk.Replace(path, func(w io.Writer) error {
		_, err := w.Write(append(binary.BigEndian.AppendUint32([]byte(keptHead), uint32(len(wrapped))), wrapped...))
		if err == nil {
			_, err = seal.Encrypt(w, io.NewSectionReader(p.content, 0, p.Size), key)
		}
		return err
	})
}

// keepNew leaves the queue room for the largest picture, or those that are kept could never leave.
func (f *folder) keepNew(count uint64, p *picture) error {
	if err := f.opt.DB.FS().Room(f.data, p.content.Size()+snapshot.MaxSize); err != nil {
		return err
	}
	p.Watch = f.given
	p.Watch.Camera = nil
	// The count begins again if the watch is removed and added, so it is not enough for a name.
	return f.keep(filepath.Join(f.keptDir(), fmt.Sprintf("%012d.%x", count, digestOf(p.Name))), p)
}

// openKept returns a picture whose content can be read until it is closed.
func (f *folder) openKept(path string) (*picture, io.Closer, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	head, length := make([]byte, len(keptHead)+4), 0
	if _, err := io.ReadFull(file, head); err == nil {
		length = int(min(binary.BigEndian.Uint32(head[len(keptHead):]), 1<<20))
	}
	wrapped := make([]byte, length)
	_, _ = io.ReadFull(file, wrapped) // what is missing does not unwrap
	text, err := f.opt.DB.StoreKey().Unwrap(keptHead, wrapped)
	p := new(picture)
	if err != nil || json.Unmarshal(text, p) != nil {
		file.Close()
		return nil, nil, fmt.Errorf("the kept picture %s is damaged; delete it", path)
	}
	sealed := io.NewSectionReader(file, int64(len(head)+length), seal.EncryptedSize(p.Size))
	p.content = io.NewSectionReader(seal.NewDecrypter(sealed, p.Size, seal.SecretFrom(p.Key)), 0, p.Size)
	return p, file, nil
}

// queueKept queues the kept pictures, oldest first. It reads them only if the
// destinations that take files are not those of the last time.
func (f *folder) queueKept(ctx context.Context) (first error) {
	open, _ := f.accepting(f.To)
	if len(open) == 0 || slices.Equal(open, f.keptQueuedFor) {
		return nil
	}
	files, err := os.ReadDir(f.keptDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		err := f.queueOneKept(ctx, filepath.Join(f.keptDir(), file.Name()))
		if first = cmp.Or(first, err); isFull(err) || ctx.Err() != nil {
			return cmp.Or(first, ctx.Err())
		}
	}
	if first == nil {
		f.keptQueuedFor = open
	}
	return first
}

// queueOrphansLocked queues the kept pictures of cameras that are no longer watched, or under another URL.
func (w *Watcher) queueOrphansLocked(ctx context.Context) {
	dirs, _ := os.ReadDir(filepath.Join(w.data, keptRoot)) // most nodes have none
	for _, dir := range dirs {
		f := &folder{opt: w.opt, data: w.data}
		if _, err := hex.Decode(f.prefix[:], []byte(fmt.Sprintf("%.16s", dir.Name()))); err != nil {
			continue
		}
		paths, _ := os.ReadDir(f.keptDir())
		for _, path := range paths {
			if p, file, err := f.openKept(filepath.Join(f.keptDir(), path.Name())); err == nil {
				file.Close()
				f.Folder = p.Watch
				break
			}
		}
		if f.Path == "" || w.folders[f.Path] != nil {
			continue
		}
		f.recipients = w.resolve(f.Folder)
		f.To = f.recipients.To
		if err := f.queueKept(ctx); err != nil {
			w.opt.Log.Warn("cannot queue a former camera's pictures yet", "camera", f.Path, "err", err)
		}
	}
}

func (f *folder) queueOneKept(ctx context.Context, path string) error {
	if strings.HasSuffix(path, durable.TempSuffix) { // a power cut left it
		return f.opt.DB.FS().Remove(path)
	}
	p, file, err := f.openKept(path)
	if err != nil {
		return err
	}
	defer file.Close()
	before := len(p.Queued)
	err = f.queuePicture(ctx, p)
	switch {
	case errors.Is(err, seal.ErrOpen):
		return fmt.Errorf("the kept picture %s is damaged; delete it", path)
	case len(f.lacking(p)) == 0:
		return f.opt.DB.FS().Remove(path)
	case len(p.Queued) > before:
		return errors.Join(err, f.keep(path, p))
	}
	return err
}

// lacking returns the peers that a picture has yet to be queued for.
func (f *folder) lacking(p *picture) []identity.ID {
	return slices.DeleteFunc(slices.Clone(f.To), func(peer identity.ID) bool {
		return slices.Contains(p.Queued, f.recipients.destination(peer))
	})
}

// queuePicture queues a picture for those that lack it and take files just now.
func (f *folder) queuePicture(ctx context.Context, p *picture) error {
	to, _ := f.accepting(f.lacking(p))
	if len(to) == 0 {
		return nil
	}
	r := f.request(p.Name, to)
	r.ModTime, r.Body, r.Size = p.Taken, io.NewSectionReader(p.content, 0, p.content.Size()), p.content.Size()
	jobs, err := f.opt.Outbox.Add(ctx, r)
	for i, job := range jobs {
		if refusal := refusalOf(job.Status()); refusal != nil {
			err = refusal
		} else {
			p.Queued = append(p.Queued, f.recipients.destination(to[i]))
		}
	}
	return err
}

// accepting returns those of some peers that files can be queued for, and why one of the others is not among them.
func (f *folder) accepting(all []identity.ID) (open []identity.ID, refusal error) {
	for _, peer := range all {
		p, err := f.opt.Peers.Trusted(peer)
		if err == nil && !p.Direction.Sends() {
			err = fmt.Errorf("this node may not send to %s", p.Name)
		}
		if err == nil {
			open = append(open, peer)
		} else {
			refusal = cmp.Or(f.checkPeer(peer), err)
		}
	}
	return open, refusal
}
