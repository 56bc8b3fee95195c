package inbox

import (
	"encoding/json"
	"strings"

	"github.com/edged/edged/storage/db"
)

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
	if s.After >= s.Before || s.Limit <= 0 {
		return nil, nil
	}
	prefix := folderPrefix(s.Folder)
	quoted, _ := json.Marshal(prefix) // a string cannot fail
	numbers := db.Keys{Start: seqKey(s.After + 1), End: seqKey(s.Before), Backward: !s.Oldest}
	for a, err := range in.scanArrivals(arrivals, numbers, quoted[:len(quoted)-1]) {
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(a.Path, prefix) && !in.gone(a) {
			if found = append(found, a); len(found) == s.Limit {
				break
			}
		}
	}
	return found, nil
}

func folderPrefix(folder string) string { return strings.TrimPrefix(folder+"/", "/") }

// Folders returns the names of up to limit folders in a folder, in the order of
// their paths, beginning with from. Other programs may have emptied some.
func (in *Inbox) Folders(folder, from string, limit int) (names []string, err error) {
	prefix := folderPrefix(folder)
	left := db.WithPrefix([]byte(prefix))
	left.Start = []byte(prefix + folderPrefix(from))
	for found := true; found && len(names) < limit; {
		found = false
		for rec, err := range in.db.Records(paths, left) {
			if err != nil {
				return nil, err
			}
			if name, _, isFolder := strings.Cut(string(rec.Key[len(prefix):]), "/"); isFolder {
				names, found = append(names, name), true
				left.Start = db.WithPrefix([]byte(prefix + name + "/")).End // past all that is in it
				break
			}
		}
	}
	return names, nil
}
