// Package manifest reads and writes the list of a batch's files. It has the
// format of sha256sum, so that anyone can check a folder against it.
package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

const (
	// Suffix makes a manifest's name of its folder's.
	Suffix = ".sha256"
	// MaxSize keeps a receipt that holds the manifest within one message of the admin API.
	MaxSize = 3 << 20
)

// ErrTooLarge says that a folder has too many files for one batch.
var ErrTooLarge = errors.New("the list of the folder's files would exceed 3 MiB; send its subfolders as batches")

// An Entry is one file of a batch.
type Entry struct {
	Name   string // as it is sent, so it begins with the folder's
	SHA256 [sha256.Size]byte
}

var (
	escaper   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
)

// Format sorts the entries, so that the same folder always has the same manifest.
func Format(entries []Entry) (text []byte, err error) {
	for _, e := range slices.SortedFunc(slices.Values(entries), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }) {
		name := escaper.Replace(e.Name)
		if name != e.Name {
			text = append(text, '\\')
		}
		text = fmt.Appendf(text, "%x  %s\n", e.SHA256, name)
	}
	if len(text) > MaxSize {
		return nil, ErrTooLarge
	}
	return text, nil
}

// Folder returns the folder that the manifest with a name is of.
func Folder(name string) string { return strings.TrimSuffix(name, Suffix) }

// Read parses the manifest with a name. Each of its entries lies within its Folder.
func Read(name string, r io.Reader) (entries []Entry, err error) {
	text, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > MaxSize:
		return nil, ErrTooLarge
	case len(text) == 0 || Folder(name) == name:
		return nil, fmt.Errorf("a manifest is named FOLDER%s, and lists at least one file", Suffix)
	}
	for line := range bytes.Lines(text) {
		rest, escaped := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), `\`)
		digits, file, _ := strings.Cut(rest, "  ")
		if escaped {
			file = unescaper.Replace(file)
		}
		sum, err := hex.DecodeString(digits)
		if err != nil || len(sum) != sha256.Size || !fs.ValidPath(file) || !strings.HasPrefix(file, Folder(name)+"/") {
			return nil, fmt.Errorf("line %d of the manifest is not a SHA-256 and a file in its folder", len(entries)+1)
		}
		entries = append(entries, Entry{file, [sha256.Size]byte(sum)})
	}
	return entries, nil
}
