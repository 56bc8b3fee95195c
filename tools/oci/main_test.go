package main

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestImageHasCARootsWhereGoLooksForThem(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"edged", "edgectl", "NOTICES"} {
		check(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	r, roots := tar.NewReader(bytes.NewReader(archive(dir))), 0
	for file, err := r.Next(); err == nil; file, err = r.Next() {
		if file.Name == "etc/ssl/certs/ca-certificates.crt" {
			roots = bytes.Count(must(io.ReadAll(r)), []byte("BEGIN CERTIFICATE"))
		}
	}
	if roots < 50 {
		t.Errorf("it has %d roots", roots)
	}
}
