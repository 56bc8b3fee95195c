package durable

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// CI runs this on 32 bits too.
func TestModTimesOfAnyYearAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, want := range []time.Time{time.Unix(0, 0), time.Unix(-5, 0), time.Date(2040, 1, 2, 3, 4, 5, 6000, time.UTC)} {
		if err := new(FS).SetModTime(path, want); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(path); err != nil {
			t.Fatal(err)
		} else if got := ModTime(path, info); !got.Equal(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
