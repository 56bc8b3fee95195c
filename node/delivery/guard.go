package delivery

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"

	"github.com/edged/edged/codec"
)

// maxCrashes is how often the daemon may die while it codes one image.
const maxCrashes = 2

var errCrashedTwice = fmt.Errorf("%w: the daemon died twice while it worked on this image", codec.ErrTooLarge)

// guardAgainstCrash keeps an image that gets the daemon killed, as for its memory, from
// doing so at every start. A file in the folder "coding" grows by a byte each
// time that work on a large image starts, and goes when it ends. It is not
// synced, since a power cut is not the image's fault. If the disk refuses it,
// the work goes on unguarded.
func (x *Exchange) guardAgainstCrash(image []byte) (starting func(need int64) error, ended func()) {
	disk, marker := x.opt.DB.FS(), ""
	starting = func(int64) error {
		name := sha256.Sum256(image)
		marker = filepath.Join(x.opt.DB.Dir(), "coding", hex.EncodeToString(name[:16]))
		crashes, _ := os.ReadFile(marker)
		if len(crashes) >= maxCrashes {
			return errCrashedTwice
		}
		_ = disk.Mkdir(filepath.Dir(marker), 0o700)
		if file, err := disk.Create(marker, 0o600); err == nil {
			_, _ = file.Write(append(crashes, '.'))
			file.Close()
		}
		return nil
	}
	return starting, func() {
		if marker != "" {
			_ = disk.Remove(marker)
		}
	}
}
