package db

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/edged/edged/internal/durable"
)

// A salvage makes one database of the intact records in a damaged one and in its second copy.
type salvage struct {
	d              *DB
	file           survey
	copy           copyState
	inFile, inCopy summary

	copyBehind  bool // it lacks commits, apart from any damage
	copyEnough  bool // it has every vital record as last committed
	fileCurrent bool // what can be read of the file is as last committed

	doubtful map[recordKey][]byte // guarded records that a lost commit may have changed
}

type recordKey struct {
	bucket Bucket
	key    string
}

func (s *salvage) repair(problem error) error {
	d := s.d
	// Only the file's count of commits can show how many a copy that is cut short has lost.
	s.copyBehind = d.second.markedBehind() || s.inCopy.commits < s.inFile.commits || s.copy.cutShort && s.inFile.commits == 0
	s.copyEnough = s.copy.whole() && !s.copyBehind
	if s.inFile.commits == 0 {
		s.fileCurrent = s.file.bothMeta
	} else {
		// With one meta page gone, only the copy can confirm that the other is the later.
		confirmed := s.file.bothMeta || s.inFile.commits == s.inCopy.commits && !s.copyBehind && !s.copy.lostLast
		s.fileCurrent = s.inFile.commits >= s.inCopy.commits && confirmed
	}
	d.log.Error("repairing the database", "error", problem, "set_aside", d.path(damagedFile))
	var found report
	err := d.install(s.records(true, &found))
	if errors.Is(err, durable.ErrFull) {
		// A node that starts without its history is of more use than one that does not start.
		err = d.install(s.records(false, &found))
	}
	if err == nil {
		d.log.Error("repaired the database", "result", found.String())
	}
	return err
}

// complete reports whether the file alone shows all of a bucket as last committed.
func (s *salvage) complete(b Bucket) bool {
	whole, found := s.file.whole[b]
	return s.fileCurrent && (whole || !found && !s.file.hidden && !s.misnamed())
}

// misnamed reports whether some bucket's name may be damaged, so that it seems to be absent.
func (s *salvage) misnamed() bool {
	known := declared()
	for b, whole := range s.file.whole {
		if !whole && !slices.Contains(known, b) {
			return true
		}
	}
	return false
}

// records yields the older source before the newer, so that the newer one wins.
func (s *salvage) records(plain bool, found *report) source {
	return func(put func(record) error) error {
		s.doubtful = map[recordKey][]byte{}
		sources := []source{s.fromFile(plain), s.fromCopy}
		if s.fileCurrent {
			slices.Reverse(sources)
		}
		if err := chain(sources...)(put); err != nil {
			return err
		}
		*found = s.report(plain)
		for _, k := range slices.SortedFunc(maps.Keys(s.doubtful), func(a, b recordKey) int { return cmp.Compare(a.key, b.key) }) {
			safe, advice := k.bucket.class().distrust([]byte(k.key), s.doubtful[k])
			found.add(advice)
			if err := put(record{k.bucket, []byte(k.key), safe}); err != nil {
				return err
			}
		}
		keys := s.inCopy.keys
		if keys == nil || s.fileCurrent && s.inFile.keys != nil {
			keys = s.inFile.keys
		}
		return listed(record{nodeBucket, keysKey, keys}, found.record())(put)
	}
}

func (s *salvage) note(r record, certain bool) {
	if !r.bucket.guarded() {
		return
	}
	if k := (recordKey{r.bucket, string(r.key)}); certain || r.value == nil {
		delete(s.doubtful, k)
	} else {
		s.doubtful[k] = bytes.Clone(r.value)
	}
}

func (s *salvage) fromFile(plain bool) source {
	return func(put func(record) error) error {
		_, err := readPages(s.d.path(dbFile), func(r record) error {
			if r.bucket.vital() && s.copyEnough || !r.bucket.vital() && (!plain || r.bucket.class().derived) {
				return nil
			}
			s.note(r, s.fileCurrent)
			return put(r)
		})
		return ignoreMissing(err)
	}
}

func (s *salvage) fromCopy(put func(record) error) error {
	n, complete := 0, map[Bucket]bool{}
	for _, b := range declared() {
		complete[b] = s.complete(b)
	}
	_, err := s.d.second.read(func(r record) error {
		n++
		// Where the file is complete, a record that it lacks was deleted.
		if !s.copyEnough && (complete[r.bucket] || s.fileCurrent && s.file.whole[r.bucket]) {
			return nil
		}
		s.note(r, n > s.copy.doubtful && !s.copyBehind)
		return put(r)
	})
	if errors.Is(err, errNewer) {
		return nil // the file has our version, so the copy's first line is damaged
	}
	return ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// report adds what this repair lost to any report that was not dismissed.
func (s *salvage) report(plain bool) report {
	earlier := s.inCopy.report
	if !s.copyEnough && s.fileCurrent && (s.inFile.report != nil || s.complete(nodeBucket)) {
		earlier = s.inFile.report
	}
	r := parseReport(earlier)
	if !plain {
		r.add("the disk had no room for more than the vital records")
	}
	for _, b := range declared() {
		var lost bool
		switch {
		case b == nodeBucket, b == plainSequences, b == vitalSequences, b.class().derived:
			// These are renewed or rebuilt.
		case !b.vital():
			lost = !plain || !s.complete(b) || !s.file.bothMeta
		case !s.copyEnough && !s.complete(b):
			lost = !b.guarded() || s.copy.lostGuarded || !s.copy.ended || s.copyBehind
		}
		if lost && !slices.Contains(r.Incomplete, b.name) {
			r.Incomplete = append(r.Incomplete, b.name)
		}
	}
	return r
}
