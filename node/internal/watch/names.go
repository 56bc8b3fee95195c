package watch

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// temporarySuffixes end the names that programs write under before they rename.
var temporarySuffixes = []string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".swp", "~"}

// systemNames are the bins, thumbnails and indexes that are not hidden by a dot, in lower case.
var systemNames = []string{
	"lost+found", "lost.dir", // Linux and Android
	"$recycle.bin", "system volume information", "dfsrprivate", "desktop.ini", "thumbs.db", "ehthumbs.db", "ehthumbs_vista.db", // Windows
	"__macosx", "icon\r", "network trash folder", "temporary items", "thefindbycontentfolder", "thevolumesettingsfolder", // macOS
	"@eadir", "@tmp", "@sharesnap", "#recycle", "#snapshot", // Synology
	"@recycle", "@recently-snapshot", "@transcode", "@__thumb", // QNAP
	"trashbox", "recycle bin", "network recycle bin", // other makes of NAS
}

// streamSuffixes end the files that a share makes of another file's extra streams.
var streamSuffixes = []string{":zone.identifier", ":encryptable", ":afp_afpinfo", ":afp_resource", "@synoeastream", "@synoresource"}

// leftAlone says why a file or folder is not for sending, or returns "". It does not look at the folders above it.
func (f Folder) leftAlone(rel string) (reason string) {
	name := strings.ToLower(path.Base(rel))
	endsIn := func(suffix string) bool { return strings.HasSuffix(name, suffix) }
	switch {
	case strings.HasPrefix(name, "."), strings.HasPrefix(name, "~"), slices.ContainsFunc(temporarySuffixes, endsIn):
		return skipName
	case slices.Contains(systemNames, name), slices.ContainsFunc(streamSuffixes, endsIn),
		path.Base(rel) == "RECYCLER", path.Base(rel) == "RECYCLED", // Windows's older bins; in small letters they are ordinary words
		len(name) == len("found.000") && strings.TrimRight(name, "0123456789") == "found.": // what chkdsk has recovered
		return skipSystem
	case slices.ContainsFunc(f.Exclude, func(glob string) bool { return excludes(glob, rel) }):
		return skipExcluded
	}
	return ""
}

func (f Folder) leftAloneWithFolders(rel string) bool {
	return rel != "." && (f.leftAlone(rel) != "" || f.leftAloneWithFolders(path.Dir(rel)))
}

// excludes matches a glob in any case, since cards have none. As in .gitignore, a glob with a slash
// before its end is a path from the watched folder, and any other is a name at any depth.
func excludes(glob, rel string) bool {
	if glob = strings.TrimSuffix(glob, "/"); !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	glob = strings.TrimPrefix(path.Clean(glob), "/")
	return matches(strings.Split(strings.ToLower(glob), "/"), strings.Split(strings.ToLower(rel), "/"))
}

// matches lets "**" stand for any number of folders.
func matches(glob, parts []string) bool {
	switch {
	case len(glob) == 0:
		return len(parts) == 0
	case glob[0] == "**":
		return matches(glob[1:], parts) || len(parts) > 0 && matches(glob, parts[1:])
	case len(parts) == 0:
		return false
	}
	matched, _ := path.Match(strings.ReplaceAll(glob[0], "[!", "[^"), parts[0]) // checkGlobs has passed it
	return matched && matches(glob[1:], parts[1:])
}

const maxGlobs, maxGlob, maxDoubleStars = 64, 255, 3

func checkGlobs(globs []string) error {
	if len(globs) > maxGlobs {
		return fmt.Errorf("a watch can exclude by at most %d globs", maxGlobs)
	}
	for _, glob := range globs {
		if _, err := path.Match(glob, ""); err != nil || strings.Trim(glob, "./") == "" || len(glob) > maxGlob || strings.Count(glob, "**") > maxDoubleStars {
			return fmt.Errorf("%.80q is no glob to exclude by; write one such as '*.thm' or 'DCIM/MISC'", glob)
		}
	}
	return nil
}
