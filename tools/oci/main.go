// Command oci writes an OCI image layout that holds edged's binaries and CA roots.
//
//	oci BINARIES GOARCH VERSION LAYOUT
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"os"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is "nonroot" in images without a distribution.
const user = 65532

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: oci BINARIES GOARCH VERSION LAYOUT")
	}
	binaries, arch, version, out := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	config := &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		Entrypoint:   []string{"/usr/bin/edged"},
		User:         "65532:65532",
		Env:          []string{"PATH=/usr/bin", "EDGED_DIR=/data"},
		Volumes:      map[string]struct{}{"/data": {}},
		ExposedPorts: map[string]struct{}{"7447/tcp": {}},
	}}
	if arch == "arm" {
		config.Variant = "v6"
	}
	files := archive(binaries)
	layer := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil },
		tarball.WithMediaType(types.OCILayer)))
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image = must(mutate.AppendLayers(must(mutate.ConfigFile(image, config)), layer))
	check(must(layout.Write(out, empty.Index)).AppendImage(image, layout.WithPlatform(*config.Platform()),
		layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": "edged:" + version})))
}

func archive(binaries string) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, dir := range []string{"usr/", "usr/bin/", "etc/", "etc/ssl/", "etc/ssl/certs/"} {
		check(w.WriteHeader(&tar.Header{Name: dir, Typeflag: tar.TypeDir, Mode: 0o755}))
	}
	check(w.WriteHeader(&tar.Header{Name: "data/", Typeflag: tar.TypeDir, Mode: 0o750, Uid: user, Gid: user}))
	for _, file := range []tar.Header{{Name: "usr/bin/edged", Mode: 0o755}, {Name: "usr/bin/edgectl", Mode: 0o755}, {Name: "NOTICES", Mode: 0o644}} {
		content := must(os.ReadFile(filepath.Join(binaries, path.Base(file.Name))))
		file.Size = int64(len(content))
		check(w.WriteHeader(&file))
		must(w.Write(content))
	}
	certificates := roots()
	check(w.WriteHeader(&tar.Header{Name: "etc/ssl/certs/ca-certificates.crt", Mode: 0o644, Size: int64(len(certificates))}))
	must(w.Write(certificates))
	check(w.Close())
	return b.Bytes()
}

// roots leaves out those that Mozilla trusts only in part, which a file cannot say.
func roots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
