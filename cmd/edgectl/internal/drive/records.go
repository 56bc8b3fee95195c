package drive

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// An item is cut into parts, since FAT holds no file of 4 GiB. A part is the line
// below, and then records. A record is a length and a wrapped message, and an
// empty message ends the item.
const (
	magic          = "edged drive v"
	version        = "1\n"
	recordOverhead = 4 + 24 + 16
	maxRecord      = 256<<10 + recordOverhead
)

// ErrDamaged says that an item is not as it was written.
var ErrDamaged = errors.New("it is damaged, or was not written to its end")

// label ties a record to its place.
func label(it Item, n int) string { return fmt.Sprintf("%s%s%s %d", magic, version, it, n) }

// Write stores and syncs the messages that produce gives to put, in place of any
// that the item had. After an error the item is gone.
func (f *Folder) Write(it Item, produce func(put func(message []byte) error) error) (size int64, err error) {
	if err := errors.Join(f.drive.MkdirAll(f.dir, 0o777), f.Remove(it)); err != nil {
		return 0, err
	}
	w := &writer{folder: f, item: it}
	if err = produce(w.put); err == nil {
		err = w.put(nil)
	}
	if closeErr := w.closePart(); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = f.Remove(it) // what stays counts as damaged
	}
	return w.size, err
}

type writer struct {
	folder         *Folder
	item           Item
	file           *os.File
	parts, records int
	size           int64
}

func (w *writer) put(message []byte) (err error) {
	f := w.folder
	var out []byte
	if w.size >= int64(w.parts)*f.partSize {
		if err := w.closePart(); err != nil {
			return err
		}
		if w.file, err = f.drive.OpenFile(f.part(w.item, w.parts), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666); err != nil {
			return err
		}
		w.parts, out = w.parts+1, []byte(magic+version)
	}
	wrapped := f.key.Wrap(label(w.item, w.records), message)
	n, err := w.file.Write(append(binary.BigEndian.AppendUint32(out, uint32(len(wrapped))), wrapped...))
	w.records, w.size = w.records+1, w.size+int64(n)
	return err
}

func (w *writer) closePart() error {
	file := w.file
	if w.file = nil; file == nil {
		return nil
	}
	return errors.Join(file.Sync(), file.Close())
}

// Read gives take each message of an item. It returns ErrDamaged on meeting damage.
func (f *Folder) Read(it Item, take func(message []byte) error) error {
	r := &reader{folder: f, item: it, take: take}
	for n := 0; !r.ended; n++ {
		err := r.readPart(f.part(it, n))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.ErrUnexpectedEOF) {
			return ErrDamaged
		} else if err != nil {
			return err
		}
	}
	return nil
}

type reader struct {
	folder  *Folder
	item    Item
	take    func([]byte) error
	records int
	ended   bool
}

func (r *reader) readPart(name string) error {
	if info, err := r.folder.drive.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return ErrDamaged // opening a pipe would never end
	}
	file, err := r.folder.drive.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	in := bufio.NewReader(file)
	line, _ := in.ReadSlice('\n')
	switch v, ours := strings.CutPrefix(string(line), magic); {
	case ours && len(v) == len(version) && v > version && v <= "9\n":
		return fmt.Errorf("it has version %c: upgrade edged to read it", v[0])
	case !ours || v != version:
		return ErrDamaged
	}
	for ; ; r.records++ {
		var length uint32
		if err := binary.Read(in, binary.BigEndian, &length); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if length > maxRecord {
			return ErrDamaged
		}
		wrapped := make([]byte, length)
		if _, err := io.ReadFull(in, wrapped); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		message, err := r.folder.key.Unwrap(label(r.item, r.records), wrapped)
		if err != nil {
			return ErrDamaged
		}
		if r.ended = len(message) == 0; r.ended {
			return nil
		}
		if err := r.take(message); err != nil {
			return err
		}
	}
}
