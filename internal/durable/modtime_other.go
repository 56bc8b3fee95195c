//go:build !(linux && (386 || arm))

package durable

import (
	"io/fs"
	"os"
	"time"
)

// ModTime returns the modification time of the file at path, which info describes.
func ModTime(_ string, info fs.FileInfo) time.Time { return info.ModTime() }

func setModTime(path string, t time.Time) error { return os.Chtimes(path, time.Time{}, t) }
