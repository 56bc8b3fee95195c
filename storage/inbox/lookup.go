package inbox

import (
	"encoding/json"
	"io/fs"

	"github.com/edged/edged/storage/db"
)

// At returns the last arrival that was stored at a Path, or fs.ErrNotExist.
// Another program may have changed or removed its file since.
func (in *Inbox) At(path string) (a Arrival, err error) {
	err = in.db.View(func(tx *db.Tx) error {
		value := tx.Get(arrivals, seqKey(tx.Number(paths, []byte(path))))
		if value == nil {
			return fs.ErrNotExist
		}
		return json.Unmarshal(value, &a)
	})
	return a, err
}
