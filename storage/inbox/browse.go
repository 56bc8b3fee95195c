package inbox

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strings"
	"time"

	"github.com/edged/edged/storage/db"
)

// scanSize is how many records one transaction passes over at most, since a
// database cannot grow while one is open.
const scanSize = 4096

// A Selection asks for one page of the files that are still there.
type Selection struct {
	Folder        string // only those below it, at any depth; "" is the whole inbox
	After, Before uint64 // only numbers between these; a Before of 0 is no limit
	Oldest        bool   // begin with the oldest, not the newest
	Limit         int
}

// Select returns a page of arrivals. It holds no others in memory.
func (in *Inbox) Select(s Selection) (found []Arrival, err error) {
	if end := in.Last() + 1; s.Before == 0 || s.Before > end {
		s.Before = end
	}
	prefix := folderPrefix(s.Folder)
	// Looking for the folder in a record's text costs far less than decoding that.
	quoted, _ := json.Marshal(prefix) // a string cannot fail
	mark := quoted[:len(quoted)-1]
	for scanned := scanSize; scanned == scanSize && s.After < s.Before && err == nil; {
		scanned = 0
		err = in.db.View(func(tx *db.Tx) error {
			records, passed := tx.Below(arrivals, seqKey(s.Before)), &s.Before
			if s.Oldest {
				records, passed = tx.From(arrivals, seqKey(s.After+1)), &s.After
			}
			for key, value := range records {
				seq := binary.BigEndian.Uint64(key)
				if seq <= s.After || seq >= s.Before || len(found) >= s.Limit || scanned == scanSize {
					break
				}
				*passed, scanned = seq, scanned+1
				if !bytes.Contains(value, mark) {
					continue
				}
				var a Arrival
				if err := json.Unmarshal(value, &a); err != nil {
					return err
				}
				if strings.HasPrefix(a.Path, prefix) && !in.gone(a) {
					found = append(found, a)
				}
			}
			return nil
		})
	}
	return found, err
}

func folderPrefix(folder string) string { return strings.TrimPrefix(folder+"/", "/") }

// Folders returns the names of up to limit folders in a folder, in the order of
// their paths, beginning with from. Other programs may have emptied some.
func (in *Inbox) Folders(folder, from string, limit int) (names []string, err error) {
	prefix := folderPrefix(folder)
	next := prefix + folderPrefix(from)
	for more := true; more && err == nil; {
		err = in.db.View(func(tx *db.Tx) error {
			for range scanSize {
				var rest string
				more = false
				for key := range tx.From(paths, []byte(next)) {
					rest, more = strings.CutPrefix(string(key), prefix)
					break
				}
				if more = more && len(names) < limit; !more {
					break
				}
				if name, _, isFolder := strings.Cut(rest, "/"); isFolder {
					names, next = append(names, name), prefix+name+string(rune('/'+1))
				} else {
					next = prefix + name + "\x00"
				}
			}
			return nil
		})
	}
	return names, err
}

// FirstAt returns the number that parts the arrivals before a time from the
// others, which begin with it. If the clock was ever put back, it is one of several.
func (in *Inbox) FirstAt(t time.Time) (seq uint64, err error) {
	low, high := uint64(1), in.Last()+1
	err = in.db.View(func(tx *db.Tx) error {
		for low < high {
			middle, earlier := low+(high-low)/2, false
			for _, value := range tx.From(arrivals, seqKey(middle)) {
				var a Arrival
				if err := json.Unmarshal(value, &a); err != nil {
					return err
				}
				earlier = a.Time.Before(t)
				break
			}
			if earlier {
				low = middle + 1
			} else {
				high = middle
			}
		}
		return nil
	})
	return low, err
}
