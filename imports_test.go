package edged

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/edged/edged/"

// mayImport lists, for each top folder, the other top folders that it may import.
var mayImport = map[string][]string{
	"cmd":      {"sim", "lab", "node", "proto", "storage", "crypto", "codec", "internal"},
	"sim":      {"node", "proto", "storage", "crypto", "codec", "internal"},
	"lab":      {"node", "storage", "crypto", "codec", "internal"},
	"node":     {"proto", "storage", "crypto", "codec", "internal"},
	"storage":  {"crypto", "codec", "internal"},
	"crypto":   {"internal"},
	"codec":    {"internal"},
	"internal": {},
	"proto":    {},
	"examples": {"proto", "node"},
	"tools":    {"internal", "sim", "node", "codec"},
}

// mustNotLink lists import paths that a package may not reach, even through others.
// A template would make the linker keep every exported method, which takes megabytes.
var mustNotLink = map[string][]string{
	"cmd/edged":      {module + "sim", module + "lab", "testing", "gonum.org/v1/plot", "github.com/nats-io/nats-server", "text/template", "html/template"},
	"internal/trust": {module + "proto", module + "storage", "google.golang.org/grpc"},
}

func TestImportsRunOneWay(t *testing.T) {
	for pkg, imports := range importGraph(t) {
		from, _, _ := strings.Cut(pkg, "/")
		for _, path := range imports {
			local, ours := strings.CutPrefix(path, module)
			to, _, _ := strings.Cut(local, "/")
			if ours && to != from && !slices.Contains(mayImport[from], to) {
				t.Errorf("%s imports %s, but %s may import only %v", pkg, local, from, mayImport[from])
			}
		}
	}
}

// mostImportable is how many packages other programs may come to depend on.
const mostImportable = 25

func TestFewPackagesCanBeImported(t *testing.T) {
	var importable []string
	for dir := range importGraph(t) {
		pkg, _ := build.ImportDir(dir, 0) // as importGraph did
		if pkg.Name != "main" && len(pkg.GoFiles) > 0 && !slices.Contains(strings.Split(dir, "/"), "internal") {
			importable = append(importable, dir)
		}
	}
	if slices.Sort(importable); len(importable) > mostImportable {
		t.Errorf("%d packages can be imported: %v", len(importable), importable)
	}
}

// The container image has no time zones of its own.
func TestProgramsCarryTheTimeZones(t *testing.T) {
	graph := importGraph(t)
	for _, program := range []string{"cmd/edged", "cmd/edgectl"} {
		if !slices.Contains(graph[program], "time/tzdata") {
			t.Errorf("%s does not import time/tzdata", program)
		}
	}
}

func TestUnwantedPackagesAreNotLinked(t *testing.T) {
	graph := importGraph(t)
	for root, unwanted := range mustNotLink {
		if graph[root] == nil {
			t.Errorf("there is no package %s", root)
		}
		reached := []string{root}
		for i := 0; i < len(reached); i++ {
			for _, path := range graph[reached[i]] {
				if slices.ContainsFunc(unwanted, func(u string) bool { return strings.HasPrefix(path+"/", u+"/") }) {
					t.Errorf("%s links %s through %s", root, path, reached[i])
				}
				if local, ours := strings.CutPrefix(path, module); ours && !slices.Contains(reached, local) {
					reached = append(reached, local)
				}
			}
		}
	}
}

// importGraph maps each package's folder to what its non-test files import.
// It reads the files itself so that the test cache notices a change to them.
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	err := filepath.WalkDir(".", func(dir string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() || dir == "." {
			return err
		}
		if d.Name() == "testdata" || d.Name()[0] == '.' {
			return fs.SkipDir
		}
		if pkg, err := build.ImportDir(dir, 0); err == nil {
			graph[filepath.ToSlash(dir)] = pkg.Imports
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return graph
}
