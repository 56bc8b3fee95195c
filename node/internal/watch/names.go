package watch

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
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
	glob = strings.TrimSuffix(glob, "/")
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	return doublestar.MatchUnvalidated(strings.ToLower(strings.TrimPrefix(path.Clean(glob), "/")), strings.ToLower(rel))
}

const maxGlobs, maxGlob = 64, 255

func checkGlobs(globs []string) error {
	if len(globs) > maxGlobs {
		return fmt.Errorf("a watch can exclude by at most %d globs", maxGlobs)
	}
	for _, glob := range globs {
		if !doublestar.ValidatePattern(glob) || strings.Trim(glob, "./") == "" || len(glob) > maxGlob {
			return fmt.Errorf("%.80q is no glob to exclude by; write one such as '*.thm' or 'DCIM/MISC'", glob)
		}
	}
	return nil
}
