package containertest

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/edged/edged/codec/container"
)

// Corpus runs a subtest for each file under dir, in the folder that
// EDGED_CORPUS names. It skips the test if there is no such folder.
func Corpus(t *testing.T, dir string, test func(t *testing.T, name string, file []byte)) {
	t.Helper()
	root := os.Getenv("EDGED_CORPUS")
	if root == "" {
		t.Skip("EDGED_CORPUS is not set")
	}
	files := os.DirFS(filepath.Join(root, dir))
	err := fs.WalkDir(files, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		file, err := fs.ReadFile(files, name)
		if err == nil {
			t.Run(name, func(t *testing.T) { test(t, name, file) })
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Routes checks the route of each file under the corpus folder dir that has one
// of the extensions. It must be split and joined exactly, unless declined maps
// its name to a part of Split's error.
func Routes(t *testing.T, f container.Format, dir string, declined map[string]string, extensions ...string) {
	t.Helper()
	seen := 0
	Corpus(t, dir, func(t *testing.T, name string, file []byte) {
		wanted := false
		for _, e := range extensions {
			wanted = wanted || path.Ext(name) == e
		}
		if !wanted {
			return
		}
		seen++
		reason, ok := declined[name]
		if !ok {
			Exact(t, f, file)
		} else if _, err := Split(f, file, false); err == nil || !strings.Contains(err.Error(), reason) {
			t.Fatalf("Split says %v, want %q", err, reason)
		}
	})
	if seen == 0 {
		t.Fatalf("%s holds no file that ends in %v", dir, extensions)
	}
}
