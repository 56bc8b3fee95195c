package db

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestRetiredKeysLeaveTheSecondCopy(t *testing.T) {
	dir := t.TempDir()
	d := open(t, dir, Options{})
	for range 3 {
		old := d.keyring().record().value
		_, err := d.Rotate()
		check(t, err)
		second, err := os.ReadFile(filepath.Join(dir, copyFile))
		check(t, err)
		if bytes.Contains(second, old) || !bytes.Contains(second, d.keyring().record().value) {
			t.Fatal("the second copy has the keys from before, or lacks those of now")
		}
	}
}
