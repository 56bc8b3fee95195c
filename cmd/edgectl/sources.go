package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/edged/edged/storage/inbox"
)

// A source is a file to send, or the reason why it cannot be.
type source struct {
	path, name string
	size       int64
	err        error

	batch *batch
	role  inbox.BatchRole
}

// findSources lists the file at root, or the files in the folder at root.
func findSources(root string) []source {
	info, err := os.Stat(root)
	if err != nil {
		return []source{{path: root, err: err}}
	}
	abs, err := filepath.Abs(root)
	if err != nil {
		return []source{{path: root, err: err}}
	}
	base := strings.Trim(filepath.Base(abs), "/")
	if info.Mode().IsRegular() {
		return []source{{path: root, name: base, size: info.Size()}}
	}
	if !info.IsDir() {
		return []source{{path: root, err: errors.New("it is not a regular file; save its contents to one first")}}
	}
	var sources []source
	// The final separator makes the walk enter a root that is a symbolic link.
	_ = filepath.WalkDir(root+"/", func(file string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil:
			sources = append(sources, source{path: file, err: err})
		case info.Mode().IsRegular():
			rel, err := filepath.Rel(root, file)
			sources = append(sources, source{path: file, name: path.Join(base, rel), size: info.Size(), err: err})
		case !info.IsDir():
			fmt.Fprintf(os.Stderr, "edgectl: left out %s, which is a link or a special file\n", printable(file))
		}
		return nil
	})
	return sources
}
