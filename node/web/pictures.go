package web

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/edged/edged/codec/picture"
	"github.com/edged/edged/storage/inbox"
)

// largestStandIn is the size up to which a file is its own thumbnail, if only a browser can decode it.
const largestStandIn = 2 << 20

// withFile opens the arrival that a request names.
func (s *Site) withFile(serve func(http.ResponseWriter, *http.Request, inbox.Arrival, *io.SectionReader)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		in := s.service.Node.Inbox()
		seq, _ := strconv.ParseUint(r.PathValue("seq"), 10, 64)
		var file *os.File
		a, err := in.Get(seq)
		if err == nil {
			file, err = os.OpenInRoot(in.Dir(), a.Path)
		}
		if err != nil {
			http.Error(w, "This file is no longer in the inbox.", http.StatusNotFound)
			return
		}
		defer file.Close()
		serve(w, r, a, io.NewSectionReader(file, 0, a.Size))
	}
}

// serveInert is the only way out for what a peer has sent. The type is never
// one that a browser runs, and the policy would stop it if it were.
func serveInert(w http.ResponseWriter, r *http.Request, contentType string, content io.ReadSeeker) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	http.ServeContent(w, r, "", time.Time{}, content)
}

func serveDownload(w http.ResponseWriter, r *http.Request, a inbox.Arrival, file *io.SectionReader) {
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(a.Path)}))
	serveInert(w, r, "application/octet-stream", file)
}

// servePicture gives a file's picture at full size. With "drawn", it does not leave the decoding to the browser.
func (s *Site) servePicture(w http.ResponseWriter, r *http.Request, _ inbox.Arrival, file *io.SectionReader) {
	if contentType, ok := browserImage(file); ok && !r.URL.Query().Has("drawn") && !picture.Turned(file) {
		serveInert(w, r, contentType, file)
		return
	}
	serveDrawn(w, r, s.painter.full(r.Context(), file))
}

func (s *Site) servePages(w http.ResponseWriter, r *http.Request, _ inbox.Arrival, file *io.SectionReader) {
	asJSON(func(*http.Request) (any, error) { return s.painter.pages(r.Context(), file) })(w, r)
}

// browserImage returns the type of an image that browsers show well.
func browserImage(file io.ReaderAt) (contentType string, ok bool) {
	const pngDepth = 24 // its offset
	head := make([]byte, 32)
	_, _ = file.ReadAt(head, 0) // what is missing matches nothing
	if string(head[4:12]) == "ftypavif" {
		return "image/avif", true
	}
	contentType = http.DetectContentType(head)
	if contentType == "image/png" {
		return contentType, head[pngDepth] <= 8 // deeper samples seldom fill their range, and would look black
	}
	return contentType, slices.Contains([]string{"image/jpeg", "image/gif", "image/webp", "image/bmp"}, contentType)
}

func (s *Site) serveThumbnail(w http.ResponseWriter, r *http.Request, a inbox.Arrival, file *io.SectionReader) {
	drawn := s.painter.thumbnail(r.Context(), a.Seq, file)
	if contentType, ok := browserImage(file); ok && drawn == nil && a.Size <= largestStandIn {
		serveInert(w, r, contentType, file)
		return
	}
	serveDrawn(w, r, drawn)
}

// serveArriving gives the autoencoder's picture of a file that is still on its way.
func (s *Site) serveArriving(w http.ResponseWriter, r *http.Request) {
	var drawn []byte
	for _, a := range s.service.Node.Arriving() {
		if a.Key != r.PathValue("key") || a.Preview == nil {
			continue
		}
		if preview, err := a.Preview(r.Context()); err == nil {
			drawn = small.encode(preview)
		}
	}
	serveDrawn(w, r, drawn)
}

func serveDrawn(w http.ResponseWriter, r *http.Request, drawn []byte) {
	if drawn == nil {
		http.Error(w, "There is no picture of this file.", http.StatusNotFound)
		return
	}
	serveInert(w, r, http.DetectContentType(drawn), bytes.NewReader(drawn))
}
