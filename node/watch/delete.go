package watch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
)

// asidePrefix hides a file from its writer while it is checked and deleted.
const asidePrefix = ".edged-aside."

// maxName leaves room in a file's name for asidePrefix, or for a number.
const maxName = 255 - len(asidePrefix)

// deleteSource deletes a delivered file, and then returns errOver. It moves the
// file aside first: else a camera could write a new picture between the
// comparison and the deletion.
func (f *folder) deleteSource(ctx context.Context, file *file) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if stamp, err := stampOf(f.path(file.rel)); err != nil {
		return err
	} else if stamp != file.stamp {
		return errOver
	}
	disk := f.opt.DB.FS()
	dir, name := filepath.Split(file.rel)
	aside := filepath.Join(dir, asidePrefix+tail(name))
	if err := disk.RenameNew(f.path(file.rel), f.path(aside)); err != nil {
		return fmt.Errorf("delivered, but not deleted: %w", err)
	}
	err := compare(f.path(aside), file)
	if err == nil {
		if err = disk.Remove(f.path(aside)); err == nil {
			return errOver
		}
	}
	_, backErr := f.putBack(aside, name) // if this fails, the next scan does it
	return errors.Join(err, backErr)
}

// compare returns errOver unless the file at path is what each peer signed for.
func compare(path string, file *file) error {
	src, err := openSource(path)
	if err != nil {
		return err
	}
	defer src.file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, src); err != nil {
		return err
	}
	for _, job := range file.jobs {
		if job.Status().SHA256 != [sha256.Size]byte(sum.Sum(nil)) {
			return errOver
		}
	}
	return nil
}

// putBack gives a file that was moved aside its name again, or a numbered one
// if a newer file has taken it, and returns its path.
func (f *folder) putBack(aside, name string) (rel string, err error) {
	rel = filepath.Join(filepath.Dir(aside), name)
	for n := 1; ; n++ {
		if err := f.opt.DB.FS().RenameNew(f.path(aside), f.path(rel)); !errors.Is(err, fs.ErrExist) {
			return rel, err
		}
		extension := filepath.Ext(name)
		rel = filepath.Join(filepath.Dir(aside), tail(fmt.Sprintf("%s~%d%s", strings.TrimSuffix(name, extension), n, extension)))
	}
}

// tail shortens a very long name, keeping its extension.
func tail(name string) string {
	if len(name) <= maxName {
		return name
	}
	return strings.ToValidUTF8(name[len(name)-maxName:], "")
}
