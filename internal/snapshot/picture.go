package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edged/edged/internal/structure"
)

// A Picture is the bytes that a camera gave.
type Picture struct {
	Content   *io.SectionReader
	Extension string // for its name
	// Frame is a checksum that leaves out a JPEG's metadata, where a camera that has frozen still writes the time.
	Frame uint32
}

var extensions = map[string]string{"image/jpeg": ".jpg", "image/png": ".png", "image/gif": ".gif", "image/webp": ".webp", "image/bmp": ".bmp"}

// maxStray is how many bytes may come before a picture.
const maxStray = 16

// aboutLogin knows the page with which some cameras refuse a password, under the status 200.
func aboutLogin(page []byte) bool {
	text := strings.ToLower(string(page))
	return slices.ContainsFunc([]string{"login", "log in", "password", "unauthori", "authenticat"}, func(word string) bool { return strings.Contains(text, word) })
}

// firstFrame goes by the stream's own first line, since many cameras name another boundary than they use.
func firstFrame(stream *bufio.Reader) (*bufio.Reader, error) {
	head, err := stream.Peek(128)
	line, _, found := strings.Cut(strings.TrimSpace(string(head)), "\n")
	if !found || !strings.HasPrefix(line, "--") {
		return nil, cmp.Or(err, errors.New("a multipart stream that starts with no boundary"))
	}
	parts := multipart.NewReader(stream, strings.TrimSpace(line[2:]))
	part, err := parts.NextRawPart()
	for err == nil && !mayBeFrame(part.Header.Get("Content-Type")) { // such as an event
		part, err = parts.NextRawPart()
	}
	if err != nil {
		return nil, err
	}
	// The next boundary may come only with the next frame.
	if length, _ := strconv.ParseInt(part.Header.Get("Content-Length"), 10, 64); length > 0 {
		return bufio.NewReader(io.LimitReader(part, length)), nil
	}
	return bufio.NewReader(part), nil
}

func mayBeFrame(contentType string) bool {
	contentType = strings.ToLower(contentType)
	return contentType == "" || strings.HasPrefix(contentType, "image/") || strings.Contains(contentType, "jpeg") || strings.Contains(contentType, "octet-stream")
}

// read judges a picture by its own structure, since cameras get lengths wrong, and label their error pages as pictures.
func read(body *bufio.Reader, gaveSecret bool, hangUp func(), store func(io.Reader) (*io.SectionReader, error)) (p Picture, err error) {
	head, headErr := body.Peek(512)
	start := 0
	for ; start < min(len(head), maxStray); start++ {
		if p.Extension = extensions[http.DetectContentType(head[start:])]; p.Extension != "" {
			break
		}
	}
	notPicture := errors.New("the camera's answer is not a picture")
	if gaveSecret && aboutLogin(head) {
		notPicture = fmt.Errorf("%w, by a page that it gives for a picture", ErrLogin)
	}
	if p.Extension == "" && headErr != nil && !errors.Is(headErr, io.EOF) && len(head) == 0 {
		return p, plain(headErr)
	} else if p.Extension == "" {
		return p, notPicture
	}
	rest := &download{body: io.LimitReader(body, MaxSize+1), hangUp: hangUp, stray: start}
	if p.Content, err = store(rest); err != nil {
		return p, err
	}
	if p.Content.Size() > MaxSize {
		return p, fmt.Errorf("the camera's picture has more than %d MiB", MaxSize>>20)
	}
	picture := io.NewSectionReader(p.Content, int64(start), p.Content.Size()-int64(start))
	switch shape, err := structure.Of(picture, picture.Size()); {
	case err != nil:
		return p, err
	case shape.Kind == structure.Unknown:
		return p, notPicture
	case !shape.Whole() && !structure.LacksOnlyEndMark(picture, shape):
		return p, plain(rest.err)
	}
	p.Frame, err = checksum(picture)
	return p, err
}

const (
	// linger is how long a camera may stay silent and connected after what looks like a whole picture.
	linger = time.Second
	// maxHead is the part of a JPEG in which an end mark may be a thumbnail's.
	maxHead = 128 << 10
)

// A download ends quietly, so that what came before an error can be judged.
type download struct {
	body   io.Reader
	hangUp func() // ends a Read that waits
	stray  int
	err    error

	head, tail []byte
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.err != nil {
		return 0, io.EOF
	}
	if d.looksWhole() {
		defer time.AfterFunc(linger, d.hangUp).Stop()
	}
	n, d.err = d.body.Read(p)
	d.head = append(d.head, p[:min(n, maxHead-len(d.head))]...)
	d.tail = append(d.tail, p[max(0, n-64):n]...)
	d.tail = d.tail[max(0, len(d.tail)-64):]
	return n, nil
}

func (d *download) looksWhole() bool {
	end := bytes.TrimRight(d.tail, "\x00\r\n")
	if len(d.head) < d.stray || !bytes.HasSuffix(end, []byte("\xff\xd9")) && !bytes.HasSuffix(end, []byte("IEND\xaeB`\x82")) {
		return false
	}
	shape, _ := structure.Of(bytes.NewReader(d.head[d.stray:]), int64(len(d.head)-d.stray)) // memory cannot fail
	return shape.Whole() || len(d.head) == maxHead
}

func checksum(picture *io.SectionReader) (uint32, error) {
	at, head := int64(2), make([]byte, 4)
	for {
		if _, err := picture.ReadAt(head, at); err != nil || head[0] != 0xff || head[1] < 0xe0 { // not APPn or COM
			break
		}
		at += 2 + int64(head[2])<<8 + int64(head[3])
	}
	sum := crc32.NewIEEE()
	_, err := io.Copy(sum, io.NewSectionReader(picture, at, picture.Size()))
	return sum.Sum32(), err
}
