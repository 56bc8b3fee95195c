package ciphers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/edged/edged/internal/report"
)

// CheckNewKeyPath reports a path at which a file exists. A key is never replaced, for its cipher images would be lost.
func CheckNewKeyPath(path string) error {
	_, err := os.Lstat(path)
	if err == nil {
		return fmt.Errorf("%s exists, and a key never replaces a file: choose another name", path)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// CheckOutput reports a path that holds a key, one of the inputs, or anything but a file.
func CheckOutput(path string, inputs ...string) error {
	target, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if !target.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file: give the output a file's name", path)
	}
	for _, in := range inputs {
		if source, err := os.Stat(in); err == nil && os.SameFile(source, target) {
			return fmt.Errorf("the output would replace %s: choose another name", in)
		}
	}
	if _, err := ReadKey(path, ""); err == nil {
		return fmt.Errorf("%s is a key, which the output would replace: choose another name", path)
	}
	return nil
}

// WriteReport saves at path the page that build returns. It opens the file
// first, so that a bad path does not waste a long run, and leaves none on failure.
func WriteReport(path string, inputs []string, build func() (*report.Page, error)) error {
	if err := CheckOutput(path, inputs...); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644))
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // it only removes the temporary file
	page, err := build()
	if err != nil {
		return err
	}
	if err := page.Write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func writeFile(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, 0o600); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
