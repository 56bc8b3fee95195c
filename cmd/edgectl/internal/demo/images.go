package demo

import (
	"bytes"
	"errors"
	"fmt"
	"image/png"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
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
		grey, greyErr := sample(0, "delivery-note.png")
		colour, colourErr := sample(1, "inspection.png")
		return []pages.File{grey, colour}, errors.Join(greyErr, colourErr)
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

// mayBeLossy returns the first image that a lossy fidelity would change. If all
// are of kinds that always go exactly, it draws one.
func mayBeLossy(images []pages.File) (pages.File, error) {
	for _, image := range images {
		if _, parts, err := codec.Split(container.InMemory(image.Data), true, container.NewAllowance(codec.DefaultBudget)); err == nil && parts.Lossy {
			return image, nil
		}
	}
	return sample(0, "sample-page.png")
}

// sample draws a page, which is in colour if its number is odd.
func sample(number uint64, name string) (pages.File, error) {
	var file bytes.Buffer
	err := png.Encode(&file, pages.Draw(number, 2*panelWidth, 2*panelHeight, number%2 == 1).Std())
	return pages.File{Name: name, Data: file.Bytes()}, err
}
