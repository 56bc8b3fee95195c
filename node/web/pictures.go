package web

import (
	"bytes"
	"context"
	"image"
	"image/jpeg"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/picture"
	"github.com/edged/edged/storage/inbox"
)

const thumbnailSide = 320

// A received file never reaches the browser. Every picture is a JPEG made here from its samples.

func (s *Site) servePreview(w http.ResponseWriter, r *http.Request) {
	var drawn []byte
	for _, a := range s.service.Node.Previews() {
		if a.Key != r.PathValue("key") || a.Preview == nil {
			continue
		}
		if preview, err := a.Preview(r.Context()); err == nil {
			drawn = encode(preview)
		}
	}
	servePicture(w, drawn)
}

func (s *Site) serveThumbnail(w http.ResponseWriter, r *http.Request) {
	var drawn []byte
	in := s.service.Node.Inbox()
	seq, _ := strconv.ParseUint(r.PathValue("seq"), 10, 64)
	if a, err := in.Get(seq); err == nil {
		drawn = s.thumbnails.get(r.Context(), s.service.Node.ReceiveBudget(), in.Dir(), a)
	}
	servePicture(w, drawn)
}

func servePicture(w http.ResponseWriter, drawn []byte) {
	if drawn == nil {
		http.Error(w, "There is no picture of this file.", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "image/jpeg")
	_, _ = w.Write(drawn)
}

func encode(m image.Image) []byte {
	var b bytes.Buffer
	if jpeg.Encode(&b, m, nil) != nil {
		return nil
	}
	return b.Bytes()
}

// thumbnails makes one thumbnail at a time, so that the page cannot crowd out deliveries.
type thumbnails struct {
	mu     sync.Mutex
	newest map[uint64][]byte // by arrival; nil for a file that is no image
}

func newThumbnails() *thumbnails {
	return &thumbnails{newest: map[uint64][]byte{}}
}

func (t *thumbnails) get(ctx context.Context, budget *codec.Budget, dir string, a inbox.Arrival) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if thumbnail, ok := t.newest[a.Seq]; ok {
		return thumbnail
	}
	file, err := os.OpenInRoot(dir, a.Path)
	if err != nil {
		return nil
	}
	defer file.Close()
	var thumbnail []byte
	err = budget.Lend(ctx, picture.Memory, func(memory int64) {
		if small, err := picture.Draw(io.NewSectionReader(file, 0, a.Size), thumbnailSide, memory); err == nil {
			thumbnail = encode(small)
		}
	})
	if err != nil { // the browser left while this waited its turn
		return nil
	}
	if len(t.newest) >= 2*shownFiles {
		delete(t.newest, slices.Min(slices.Collect(maps.Keys(t.newest))))
	}
	t.newest[a.Seq] = thumbnail
	return thumbnail
}
