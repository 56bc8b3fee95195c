package demo

import (
	"bytes"
	"fmt"
	"image/png"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/edged/edged/sim/pages"
)

// The demo holds its files in memory several times over.
const (
	maxImages    = 32
	maxImageSize = 64 << 20
)

// Images reads the files at paths. Without any, it draws two sample pages.
func Images(paths []string) (images []pages.File, err error) {
	if len(paths) == 0 {
		return samples()
	}
	if len(paths) > maxImages {
		return nil, fmt.Errorf("the demo shows at most %d images; try more with `edgectl sim --images FOLDER`", maxImages)
	}
	for _, path := range paths {
		data, err := read(path)
		if err != nil {
			return nil, fmt.Errorf("%w; name image files, or none to have sample pages drawn", err)
		}
		images = append(images, pages.File{Name: filepath.Base(path), Data: data})
	}
	return images, nil
}

func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxImageSize+1))
	if len(data) > maxImageSize {
		return nil, fmt.Errorf("%s is over the demo's limit of %s", path, humanize.IBytes(maxImageSize))
	}
	return data, err
}

func samples() (images []pages.File, err error) {
	for i, name := range []string{"delivery-note.png", "inspection.png"} {
		var file bytes.Buffer
		if err := png.Encode(&file, pages.Draw(uint64(i), 2*panelWidth, 2*panelHeight, i == 1).Std()); err != nil {
			return nil, err
		}
		images = append(images, pages.File{Name: name, Data: file.Bytes()})
	}
	return images, nil
}
